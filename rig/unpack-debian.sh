#!/bin/sh
# unpack-debian.sh FOLDER APT_WORDS...: unpacks into FOLDER the packages that apt-get fetches for those words.
# With a private copy of the package lists, this needs no root, installs nothing and starts no service.
# FOREIGN names a second processor whose packages may be fetched.
set -eu
folder=$(realpath -m "$1") work=$(mktemp -d)
shift
trap 'rm -rf "$work"' EXIT

fetch() {
    apt-get -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o Debug::NoLocking=1 \
        -o APT::Sandbox::User="$(id -un)" ${FOREIGN:+-o "APT::Architectures=$(dpkg --print-architecture),$FOREIGN"} "$@"
}

mkdir -p "$folder" "$work/lists/partial" "$work/archives/partial"
cd "$work/archives"
fetch update
fetch "$@"
for package in ./*.deb; do dpkg -x "$package" "$folder"; done
