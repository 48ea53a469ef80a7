# shellcheck shell=bash
# TCP ports. Sockets are looked up in /proc, so that finding a free port never
# connects to somebody else's server.

# For epmd, distribution, AMQP and the management plugin, in that order.
PORTS_PER_NODE=4

# Prints "ADDRESS PORT INODE" for each listening socket, the address in hex.
listeners() {
    local address inode
    cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | awk '$4 == "0A" { print $2, $10 }' |
        while read -r address inode; do
            echo "${address%:*} $((16#${address#*:})) $inode"
        done || true
}

# listeners_of PID
listeners_of() {
    local sockets address port inode
    sockets=$(readlink "/proc/$1/fd/"* 2>/dev/null) || true
    listeners | while read -r address port inode; do
        [[ $sockets != *"socket:[$inode]"* ]] || echo "$address $port"
    done
}

# listens_on PID PORT
listens_on() {
    grep -q " $2\$" <<<"$(listeners_of "$1")"
}

# Prints the ports on which PID listens other than on 127.0.0.1 or ::1.
exposed_ports() {
    listeners_of "$1" | awk '$1 !~ /^(0100007F|0+01000000)$/ { print $2 }' | xargs
}

# block_is_free FIRST_PORT
block_is_free() {
    listeners | awk -v first="$1" -v count="$PORTS_PER_NODE" \
        '$2 >= first && $2 < first + count { taken = 1 } END { exit taken }'
}

# Prints the first port of a random block outside the ephemeral range, where an
# outgoing connection could take a port while its node is down. Blocks are
# aligned, so whoever binds the first port has claimed them all.
random_block() {
    local low high first=10000 last=65535
    read -r low high <<<"$(cat /proc/sys/net/ipv4/ip_local_port_range)"
    if ((low - first > last - high)); then
        last=$((low - 1))
    else
        first=$((high + 1))
    fi
    first=$(((first + PORTS_PER_NODE - 1) / PORTS_PER_NODE))
    last=$(((last + 1) / PORTS_PER_NODE - 1))
    ((first <= last)) || die "no ports lie outside the ephemeral range $low-$high"
    echo $(($(shuf -n 1 -i "$first-$last") * PORTS_PER_NODE))
}
