# shellcheck shell=bash
# The RabbitMQ releases: where each lives and how it is installed.

CONDA_PACKAGE=rabbitmq-server=4.2.5
CONDA_DIR=$CACHE/rabbitmq-4.2
# Written last, so that an interrupted installation does not count.
CONDA_STAMP=$CONDA_DIR/.installed

# Sets VERSION, ERLANG_BIN and RABBITMQ_BIN. The commands on Debian's PATH are
# no use here: they switch to the rabbitmq user.
# shellcheck disable=SC2034 # Used by node.sh.
select_release() {
    VERSION=$1
    case $VERSION in
        4.2) ERLANG_BIN=$CONDA_DIR/bin RABBITMQ_BIN=$CONDA_DIR/lib/rabbitmq/sbin ;;
        3.10) ERLANG_BIN=/usr/bin RABBITMQ_BIN=/usr/lib/rabbitmq/bin ;;
        *) die "unknown version '$VERSION': choose 4.2 or 3.10" ;;
    esac
}

release_available() {
    [[ -x $RABBITMQ_BIN/rabbitmq-server && -x $ERLANG_BIN/erl ]] || return 1
    case $VERSION in
        4.2) [[ -f $CONDA_STAMP && $(<"$CONDA_STAMP") == "$CONDA_PACKAGE" ]] ;;
        3.10) [[ $(apt_installed_version rabbitmq-server) == 3.10.* ]] ;;
    esac
}

release_install() {
    release_available && return
    [[ $OSTYPE == linux* ]] || die "private nodes need Linux"

    mkdir -p "$CACHE"
    exec 9>"$CACHE/rabbitmq-$VERSION.lock"
    flock 9
    # Another caller may have done the work while this one waited.
    release_available && return

    case $VERSION in
        4.2) install_from_conda ;;
        3.10) install_from_debian ;;
    esac
    release_available || die "RabbitMQ $VERSION is still missing after its installation"
}

install_from_conda() {
    have micromamba || die "installing RabbitMQ $VERSION needs micromamba"
    # A conda environment cannot be moved, so it is built in place.
    rm -rf "$CONDA_DIR"
    micromamba create -y -q -p "$CONDA_DIR" --override-channels -c conda-forge \
        "$CONDA_PACKAGE" </dev/null >&2 || die "micromamba could not install $CONDA_PACKAGE"
    echo "$CONDA_PACKAGE" >"$CONDA_STAMP"
}

install_from_debian() {
    local installed candidate had_erlang
    installed=$(apt_installed_version rabbitmq-server)
    [[ -z $installed ]] || die "rabbitmq-server $installed is installed, but is not a usable 3.10"
    apt_prepare rabbitmq-server
    candidate=$(apt_candidate_version rabbitmq-server)
    [[ $candidate == 3.10.* ]] || die "apt offers rabbitmq-server ${candidate:-(none)}, not 3.10"

    had_erlang=$(apt_installed_version erlang-base)
    apt_install_without_starting rabbitmq-server
    # Otherwise the next boot would start them.
    update-rc.d rabbitmq-server disable >&2 || echo "warning: rabbitmq-server may start at boot" >&2
    if [[ -z $had_erlang && -d /run/systemd/system ]]; then
        systemctl disable epmd.socket epmd.service >&2 || echo "warning: epmd may start at boot" >&2
    fi
}
