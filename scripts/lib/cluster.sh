# shellcheck shell=bash
# Three nodes, in $DIR/1 to $DIR/3, that find each other through the epmd of $DIR.
# A member's own epmd only holds its ports.

MEMBERS=(1 2 3)

is_cluster() {
    [[ -f $DIR/${MEMBERS[0]}/member ]]
}

prepare_member() {
    local home=$DIR/$1 peer
    mkdir -p "$home"
    echo "node$1" >"$home/member"
    cp -pf "$DIR/.erlang.cookie" "$home"
    [[ ! -e $DIR/plugins ]] || cp "$DIR/plugins" "$home"
    {
        echo "cluster_formation.peer_discovery_backend = classic_config"
        for peer in "${MEMBERS[@]}"; do
            echo "cluster_formation.classic_config.nodes.$peer = node$peer@localhost"
        done
        recorded extra.conf
    } >"$home/extra.conf"
}

cluster_start() {
    local member start starts=() failed=false
    begin_start
    ! process_alive "$(recorded epmd.id)" || die "the cluster in $DIR has not been stopped"
    [[ ! -e $DIR/rabbitmq.conf ]] || die "$DIR holds a single node"

    trap cluster_stop EXIT
    claim_old_or_new_ports
    write_cookie
    # Together, since each waits for the others.
    for member in "${MEMBERS[@]}"; do
        prepare_member "$member"
        "$0" start "$VERSION" "$DIR/$member" >"$DIR/$member/url" &
        starts+=($!)
    done
    for start in "${starts[@]}"; do
        wait "$start" || failed=true
    done
    ! $failed || die "a node of the cluster in $DIR did not start"
    "$0" ctl "$DIR/${MEMBERS[0]}" --quiet await_online_nodes "${#MEMBERS[@]}" >&2 ||
        die "the nodes in $DIR did not form one cluster"

    for member in "${MEMBERS[@]}"; do
        recorded "$member/url"
    done
    trap - EXIT
}

cluster_stop() {
    local member
    for member in "${MEMBERS[@]}"; do
        "$0" stop "$DIR/$member" &
    done
    wait
    daemon_kill epmd
}
