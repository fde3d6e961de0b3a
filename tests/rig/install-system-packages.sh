#!/bin/sh
# Installs the Debian or Ubuntu packages that are missing for `venv` or for the test `servers`.
# Where it cannot, it names them and lets the next step report what that rules out.
set -eu
PATH="$PATH:/sbin:/usr/sbin:/usr/local/sbin"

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
    # Cyrus is only unpacked (see cyrus.py), so its libraries are asked for one by one.
    for library in ical.so.3:libical3 jansson.so.4:libjansson4 pcreposix.so.3:libpcre3 \
        pq.so.5:libpq5 wrap.so.0:libwrap0 xapian.so.30:libxapian30 xml2.so.2:libxml2 \
        sqlite3.so.0:libsqlite3-0 sasl2.so.2:libsasl2-2
    do
        ldconfig -p 2>/dev/null | grep -q "lib${library%:*} " || missing="$missing ${library#*:}"
    done
    ls /usr/lib/*/sasl2/libplain.so >/dev/null 2>&1 || missing="$missing libsasl2-modules"
    need go golang-go
    need cc build-essential
    need npm npm
    [ "$1" != bench ] || need mu maildir-utils
    need gnome-keyring-daemon gnome-keyring
    need dbus-daemon dbus-daemon
    need dbus-send dbus-bin
    need secret-tool libsecret-tools
    need zsh zsh
    need fish fish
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
