# shellcheck shell=bash
# Debian packages. These functions exit with the reason when they fail.

# Prints nothing unless the package is fully installed.
apt_installed_version() {
    dpkg-query -W -f '${db:Status-Status} ${Version}\n' "$1" 2>/dev/null |
        sed -n 's/^installed //p' || true
}

apt_candidate_version() {
    LC_ALL=C apt-cache policy "$1" | sed -n 's/^ *Candidate: //p'
}

# apt_prepare PACKAGE: checks that apt can be used and refreshes its lists.
apt_prepare() {
    have apt-get || die "installing $1 needs apt-get"
    ((EUID == 0)) || die "installing $1 needs root"
    # One broken source fails the update, but the package may be in another.
    apt-get update -qq >&2 || true
}

apt_install() {
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=120 "$1" </dev/null >&2 || die "apt-get could not install $1"
}

# Debian starts a package's daemons on installation unless policy-rc.d says 101.
apt_install_without_starting() (
    policy=/usr/sbin/policy-rc.d
    if [[ -e $policy ]]; then
        verdict=0
        "$policy" "$1" start >&2 || verdict=$?
        ((verdict == 101)) || die "$policy would let $1 start system-wide; install it yourself"
    else
        trap 'rm -f "$policy"' EXIT
        printf '#!/bin/sh\nexit 101\n' >"$policy"
        chmod 755 "$policy"
    fi
    apt_install "$1"
)
