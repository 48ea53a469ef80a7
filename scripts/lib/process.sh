# shellcheck shell=bash
# Background processes that outlive the script. Each is known by an identity,
# PID:START_TIME, so that a reused pid is never signalled.

# Fails if the process has ended, even if it is still a zombie.
process_identity() {
    local stat fields
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
    read -ra fields <<<"${stat##*) }"
    [[ ${fields[0]} != [ZX] ]] && echo "$1:${fields[19]}"
}

process_alive() {
    [[ -n $1 && $(process_identity "${1%:*}") == "$1" ]]
}

# A killed process turns zombie before its other threads let go of its sockets.
process_gone() {
    ! process_alive "$1" || return 1
    local threads=("/proc/${1%:*}/task/"*)
    [[ -z $1 ]] || ((${#threads[@]} == 1)) || process_identity "${1%:*}" >/dev/null
}

# process_signal SIGNAL IDENTITY
process_signal() {
    if process_alive "$2"; then
        kill "-$1" "${2%:*}" 2>/dev/null || true
    fi
}

# process_spawn LOG COMMAND...: prints the identity, or nothing if it ended at once.
process_spawn() {
    (
        exec </dev/null >>"$1" 2>&1
        # A caller that reads a pipe to its end would wait for as long as we held it.
        for path in "/proc/$BASHPID/fd/"*; do
            fd=${path##*/}
            ((fd <= 2)) || exec {fd}>&-
        done
        exec setsid "${@:2}"
    ) &
    process_identity $! || true
}
