# shellcheck shell=bash
# The publishers and consumers of scripts/chaos, each a child of its shell.

LOAD_LINES=20000

# The identity of each running client, and the number of each publisher's load.
declare -A CLIENTS=() LOADS=()
LOADING=true
CONSUMER_FLAGS=()
CLIENT_KILLS=0
CLIENT_FAILURES=0

# client_spawn NAME ARGS...: each client prefers another node, and fails over to the rest.
client_spawn() {
    local url flags=() first=$((${1##*-} % ${#URLS[@]}))
    for url in "${URLS[@]:first}" "${URLS[@]::first}"; do
        flags+=(--url "$url")
    done
    # It ends with this script, even if that is killed.
    setpriv --pdeathsig KILL "$BINARY" "${@:2}" --queue "$QUEUE" "${flags[@]}" --wait \
        </dev/null >>"$SCRATCH/$1.log" 2>&1 &
    CLIENTS[$1]=$(process_identity $! || echo "$!:ended")
}

# client_start NAME: resumes where the last client of that name was.
client_start() {
    local load=$1.${LOADS[$1]:=1}
    case $1 in
        publisher-*)
            [[ -e $SCRATCH/sent/$load ]] || seq -f "$load.%.0f" "$LOAD_LINES" >"$SCRATCH/sent/$load"
            client_spawn "$1" publish "$SCRATCH/sent/$load" \
                --checkpoint-dir "$SCRATCH/state/$load" --confirm-timeout "$PATIENCE"
            ;;
        consumer-*)
            client_spawn "$1" consume --output "$SCRATCH/received/$1" \
                --checkpoint-dir "$SCRATCH/state/$1" "${CONSUMER_FLAGS[@]}"
            ;;
    esac
}

# client_end SIGNAL NAME
client_end() {
    process_signal "$1" "${CLIENTS[$2]}"
    client_reap "$2" || true
}

client_reap() {
    local pid=${CLIENTS[$1]%:*}
    unset "CLIENTS[$1]"
    # Bash would announce a death by SIGKILL.
    wait "$pid" 2>/dev/null
}

# crash_one_of NAME...
crash_one_of() {
    local victim
    victim=$(shuf -n 1 -e "$@")
    client_end KILL "$victim"
    CLIENT_KILLS=$((CLIENT_KILLS + 1))
    client_start "$victim"
}

# Restarts each client that has failed, and gives its next load to each publisher that is done.
tend_clients() {
    local name
    for name in "${!CLIENTS[@]}"; do
        if process_alive "${CLIENTS[$name]}"; then
            continue
        elif ! client_reap "$name"; then
            echo "$name failed, and is restarted: $(grep '^error' "$SCRATCH/$name.log" | tail -n 1)" >&2
            CLIENT_FAILURES=$((CLIENT_FAILURES + 1))
            client_start "$name"
        elif $LOADING; then
            LOADS[$name]=$((LOADS[$name] + 1))
            client_start "$name"
        fi
    done
}

# have_ended NAME...
have_ended() {
    local name
    for name; do
        [[ -z ${CLIENTS[$name]:-} ]] || return 1
    done
}
