#!/bin/sh
# build.sh ROOT REQUIREMENTS UV_FOLDER: fills ROOT with Debian 12, systemd, cloud-init and Salt. It needs root.
set -eu
root=$1 requirements=$2 tools=$3
here=$(dirname "$0") work=$(dirname "$root")
export DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8 PATH="$PATH:/usr/sbin:/sbin"
umask 022
cd "$work"

unpack_debootstrap() {
    if ! command -v apt-get >/dev/null || ! command -v wget >/dev/null; then
        echo "debootstrap is missing: install debootstrap, wget and debian-archive-keyring." >&2
        exit 1
    fi
    "$here/../../unpack-debian.sh" unpacked download debootstrap debian-archive-keyring
    export DEBOOTSTRAP_DIR="$work/unpacked/usr/share/debootstrap" PATH="$work/unpacked/usr/sbin:$PATH"
    keyring=$work/unpacked$keyring
}

fetch_salt() {
    set -- "$tools/uv" pip install --quiet --python "$tools/python" --python-version 3.11 --no-deps --link-mode copy
    "$@" --target libraries --requirement "$requirements"
    # salt-pip needs what relenv, the maker of the Python in Salt's packages, changes in pip.
    "$@" --target libraries pip==25.2
    "$@" --target relenv relenv==0.22.31
    "$tools/pip" download --quiet --disable-pip-version-check --no-deps --no-binary salt "$(grep '^salt==' "$requirements")"
    mkdir source
    tar -xzf salt-*.tar.gz -C source --strip-components 1 --no-same-owner --wildcards '*/pkg/*' '*/conf/*'
}

keyring=/usr/share/keyrings/debian-archive-keyring.gpg
if ! command -v debootstrap >/dev/null || [ ! -e "$keyring" ]; then unpack_debootstrap; fi
fetch_salt &
fetching=$!
debootstrap --variant=minbase --keyring="$keyring" bookworm "$root"

echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/no-sync"
printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
chmod +x "$root/usr/sbin/policy-rc.d"
chroot "$root" apt-get install --yes --no-install-recommends systemd systemd-sysv dbus cloud-init curl openssl procps sudo
wait "$fetching"

mkdir -p "$root/opt/saltstack" "$root/build"
mv libraries "$root/opt/saltstack"
mv relenv source "$root/build"
cp "$here/salt-packages.sh" "$root/build"
chroot "$root" env -i PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive sh /build/salt-packages.sh \
    "$(sed -n 's/^salt==//p' "$requirements")"

# The first three would change this machine's kernel. The others would show its devices, or only take time.
chroot "$root" systemctl mask systemd-sysctl.service systemd-binfmt.service systemd-modules-load.service \
    proc-sys-fs-binfmt_misc.automount proc-sys-fs-binfmt_misc.mount modprobe@.service systemd-pstore.service \
    systemd-random-seed.service systemd-remount-fs.service systemd-journald-audit.socket dev-hugepages.mount \
    sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount sys-fs-fuse-connections.mount \
    e2scrub_reap.service getty.target timers.target
cp "$here/cloud.cfg" "$root/etc/cloud/cloud.cfg.d/99-container.cfg"
rm -r "$root/build" "$root/usr/sbin/policy-rc.d" "$root"/var/cache/apt/archives/*.deb "$root/usr/share/doc" "$root/usr/share/locale"
: >"$root/etc/machine-id"
