# shellcheck shell=bash
# Runs checks and keeps their results. A failure does not stop the later checks.

RESULTS=
FAILED=0
SKIPPED=0
RUNNING=

note() {
    RESULTS+=$(printf '%-8s %s' "$1" "$2")$'\n'
}

fail() {
    note FAILED "$1"
    FAILED=$((FAILED + 1))
}

# skip WHAT REASON
skip() {
    note SKIPPED "$1 ($2)"
    SKIPPED=$((SKIPPED + 1))
}

# Runs a command as a job, because bash holds signals back while one is in the
# foreground, and because a job can be ended along with its children.
interruptible() {
    local status=0
    set -m
    "$@" </dev/null &
    RUNNING=$!
    set +m
    wait "$RUNNING" || status=$?
    RUNNING=
    return "$status"
}

end_running_command() {
    [[ -z $RUNNING ]] || kill -TERM -- "-$RUNNING" 2>/dev/null || true
}

# check NAME COMMAND...
check() {
    printf '\n==> %s\n' "$1"
    local began=$SECONDS
    if interruptible "${@:2}"; then
        note ok "$1 ($((SECONDS - began)) s)"
    else
        fail "$1"
    fi
}

# provide WHAT COMMAND...: runs an installer. If that fails, WHAT is skipped,
# with the installer's last line as the reason.
provide() {
    local log=$SCRATCH/install.log
    printf '==> preparing for %s\n' "$1"
    interruptible "${@:2}" >"$log" 2>&1 && return
    tail -n 20 "$log" >&2
    skip "$1" "$(tail -n 1 "$log")"
    return 1
}

# Prints the results, and succeeds if the run as a whole did.
summarize() {
    printf '\n%s' "$RESULTS"
    if [[ ${CI:-} == true ]] && ((SKIPPED > 0)); then
        echo "With CI=true, nothing may be skipped."
        return 1
    fi
    ((FAILED == 0))
}
