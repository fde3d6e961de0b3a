#!/bin/sh
# Installs the Debian or Ubuntu packages that are missing for `venv` or for the test `servers`.
# Where it cannot, it names them and lets the next step report what that rules out.
set -eu
PATH="$PATH:/usr/sbin:/usr/local/sbin"

missing=""
need() {
    command -v "$1" >/dev/null || missing="$missing $2"
}

if [ "$1" = venv ]; then
    missing=" python3-venv"
else
    if [ "${RIG_CONTAINERS:-}" = 0 ] || ! { docker info && docker compose version; } >/dev/null 2>&1
    then
        need dovecot dovecot-imapd
        need java default-jre-headless
        need mvn maven
    fi
    need go golang-go
    need cc build-essential
    need npm npm
fi
[ -n "$missing" ] || exit 0

sudo=""
[ "$(id -u)" = 0 ] || sudo=sudo
if command -v apt-get >/dev/null && command -v "${sudo:-env}" >/dev/null; then
    echo "Installing with apt-get:$missing"
    # shellcheck disable=SC2086 # $sudo may be empty, and $missing is a list.
    $sudo apt-get update -qq &&
        $sudo env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq --no-install-recommends $missing &&
        exit 0
fi
echo "Please install these packages, or your system's equivalents:$missing" >&2
