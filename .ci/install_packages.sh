#!/bin/sh
# Usage: install_packages.sh PACKAGE...
# Installs those of the Debian packages that are missing. With none missing it needs no root and no network.
set -eu

if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get. Install its equivalents of these, then run make without 'deps': $*" >&2
    exit 1
fi

as_root() {
    if [ "$(id -u)" -eq 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "Packages are missing, and there is no sudo. As root, run: apt-get install$missing" >&2
        exit 1
    fi
}

missing=
for package; do
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing$missing"
case $missing in *:arm64*) as_root dpkg --add-architecture arm64 ;; esac
as_root apt-get update -qq
# shellcheck disable=SC2086 # a list of names, to be split
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
