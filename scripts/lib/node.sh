# shellcheck shell=bash
# The life of the node in $DIR. It has two daemons, "epmd" and "node".

START_SECONDS=120
STOP_SECONDS=30
KILL_SECONDS=10

recorded() {
    cat "$DIR/$1" 2>/dev/null || true
}

# Sets NODE_ENV, the whole environment of the node and its tools: the caller's
# own RABBITMQ_* settings, or /etc/rabbitmq, must not leak in.
use_ports() {
    local name=leveret epmd=$1 schedulers=
    EPMD_PORT=$1 AMQP_PORT=$(($1 + 2)) MANAGEMENT_PORT=$(($1 + 3))
    if [[ -f $DIR/member ]]; then
        name=$(recorded member) epmd=$(recorded ../first-port) schedulers=" +S 1:1"
    fi
    NODE_ENV=(
        "PATH=$ERLANG_BIN:$PATH" "HOME=$DIR" LANG=C.UTF-8
        ERL_EPMD_ADDRESS=127.0.0.1 "ERL_EPMD_PORT=$epmd"
        # Unlike RabbitMQ's variables, this also reaches the short-lived VMs that it starts.
        "ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
        "ERL_CRASH_DUMP=$DIR/erl_crash.dump"
        "RABBITMQ_NODENAME=$name@localhost" "RABBITMQ_DIST_PORT=$(($1 + 1))"
        RABBITMQ_CTL_DIST_PORT_MIN=0 RABBITMQ_CTL_DIST_PORT_MAX=0
        "RABBITMQ_CONF_ENV_FILE=$DIR/rabbitmq-env.conf"
        "RABBITMQ_CONFIG_FILE=$DIR/rabbitmq.conf"
        "RABBITMQ_ADVANCED_CONFIG_FILE=$DIR/advanced.config"
        "RABBITMQ_ENABLED_PLUGINS_FILE=$DIR/plugins"
        "RABBITMQ_MNESIA_BASE=$DIR/data" "RABBITMQ_LOG_BASE=$DIR" RABBITMQ_LOGS=-
        # Nodes share the cores with each other and with the tests.
        RABBITMQ_SCHEDULER_BIND_TYPE=u
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+sbwt none +sbwtdcpu none +sbwtdio none$schedulers"
    )
}

# daemon_start NAME COMMAND...
daemon_start() {
    local identity
    identity=$(process_spawn "$DIR/$1.log" env -i -C "$DIR" "${NODE_ENV[@]}" "${@:2}")
    echo "$identity" >"$DIR/$1.id"
    if [[ -n $OWNER ]]; then
        process_spawn /dev/null "$LIB/watchdog" "$OWNER" "$identity" >"$DIR/$1.watchdog.id"
    fi
}

daemon_kill() {
    local identity
    identity=$(recorded "$1.id")
    process_signal KILL "$identity"
    wait_until "$KILL_SECONDS" process_gone "$identity" || die "$1 in $DIR survived SIGKILL"
    wait_until "$KILL_SECONDS" process_gone "$(recorded "$1.watchdog.id")" || true
    rm -f "$DIR/$1.id" "$DIR/$1.watchdog.id"
}

# listening_or_gone IDENTITY PORT
listening_or_gone() {
    ! process_alive "$1" || listens_on "${1%:*}" "$2"
}

# claim_ports FIRST_PORT: starts epmd, whose bind settles a race with another start.
claim_ports() {
    local epmd
    block_is_free "$1" || return 1
    use_ports "$1"
    daemon_start epmd "ERL_EPMD_PORT=$EPMD_PORT" "$ERLANG_BIN/epmd"
    epmd=$(recorded epmd.id)
    wait_until 10 listening_or_gone "$epmd" "$EPMD_PORT" && process_alive "$epmd" && return
    daemon_kill epmd
    return 1
}

claim_old_or_new_ports() {
    local first attempt
    first=$(recorded first-port)
    if [[ -n $first ]]; then
        wait_until 5 claim_ports "$first" ||
            die "one of ports $first-$((first + PORTS_PER_NODE - 1)), which $DIR used before, is taken"
        return
    fi
    for ((attempt = 0; attempt < 20; attempt++)); do
        first=$(random_block)
        if claim_ports "$first"; then
            echo "$first" >"$DIR/first-port"
            return
        fi
    done
    die "epmd could not listen on any port; see $DIR/epmd.log"
}

write_cookie() {
    if [[ ! -e $DIR/.erlang.cookie ]]; then
        (umask 277 && od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >"$DIR/.erlang.cookie")
    fi
}

write_config() {
    [[ -e $DIR/plugins ]] || echo '[].' >"$DIR/plugins"
    write_cookie
    {
        echo "listeners.tcp.1 = 127.0.0.1:$AMQP_PORT"
        # RabbitMQ refuses these keys when the plugin is off.
        if grep -qw rabbitmq_management "$DIR/plugins"; then
            echo "management.tcp.ip = 127.0.0.1"
            echo "management.tcp.port = $MANAGEMENT_PORT"
        fi
        recorded extra.conf
        echo
    } >"$DIR/rabbitmq.conf"
}

# ready_or_gone IDENTITY
ready_or_gone() {
    process_alive "$1" || return 0
    listens_on "${1%:*}" "$AMQP_PORT" && timeout 5 "$LIB/amqp-login" "$AMQP_PORT" 2>/dev/null
}

fail_with_log() {
    tail -n 40 "$DIR/node.log" >&2 || true
    die "RabbitMQ $VERSION in $DIR $1"
}

# Checks what a start needs, sets OWNER, and locks $DIR until this process ends.
begin_start() {
    local previous
    release_available || die "RabbitMQ $VERSION is not installed; run: $0 install $VERSION"
    OWNER=
    if [[ -n ${LEVERET_OWNER_PID:-} ]]; then
        [[ $LEVERET_OWNER_PID =~ ^[0-9]+$ ]] || die "LEVERET_OWNER_PID is not a number"
        OWNER=$(process_identity "$LEVERET_OWNER_PID") ||
            die "LEVERET_OWNER_PID=$LEVERET_OWNER_PID is not a running process"
    fi

    mkdir -p "$DIR"
    exec 9>"$DIR/start.lock"
    flock -n 9 || die "the node in $DIR is already starting"
    ! process_alive "$(recorded node.id)" || die "the node in $DIR is already running"
    previous=$(recorded version)
    [[ ${previous:-$VERSION} == "$VERSION" ]] || die "$DIR holds the data of RabbitMQ $previous"
    echo "$VERSION" >"$DIR/version"
}

node_start() {
    local node exposed
    begin_start
    ! is_cluster || die "$DIR holds a cluster"

    trap 'daemon_kill node; daemon_kill epmd' EXIT
    daemon_kill epmd
    claim_old_or_new_ports
    write_config
    # With RABBITMQ_ALLOW_INPUT the launcher execs the VM, so the pid is the VM's own.
    daemon_start node RABBITMQ_ALLOW_INPUT=1 "$RABBITMQ_BIN/rabbitmq-server" -noinput
    node=$(recorded node.id)

    wait_until "$START_SECONDS" ready_or_gone "$node" ||
        fail_with_log "accepted no login within $START_SECONDS s"
    process_alive "$node" || fail_with_log "ended while starting"
    exposed=$(exposed_ports "${node%:*}")
    [[ -z $exposed ]] || die "bind these ports to 127.0.0.1 in $DIR/extra.conf: $exposed"

    echo "amqp://guest:guest@127.0.0.1:$AMQP_PORT"
    trap - EXIT
}

node_stop() {
    local node
    node=$(recorded node.id)
    process_signal TERM "$node"
    wait_until "$STOP_SECONDS" process_gone "$node" ||
        echo "the node in $DIR did not stop within $STOP_SECONDS s; killing it" >&2
    daemon_kill node
    daemon_kill epmd
}

require_node() {
    process_alive "$(recorded node.id)" || die "no node is running in $DIR"
}

# node_signal SIGNAL
node_signal() {
    require_node
    process_signal "$1" "$(recorded node.id)"
}

node_ctl() {
    require_node
    select_release "$(recorded version)"
    use_ports "$(recorded first-port)"
    exec env -i "${NODE_ENV[@]}" "$RABBITMQ_BIN/rabbitmqctl" "$@"
}
