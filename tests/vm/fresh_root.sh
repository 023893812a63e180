#!/usr/bin/env bash
# Usage: [MIRROR=URL] [RELEASE=trixie] tests/vm/fresh_root.sh [--test]
# As root. In a new Debian root: git clone, `make demo`, with --test `make test`, and `make deb`.
# Then, in a second root that never had a compiler or the checkout, install the package and use it.
set -euo pipefail

fail() {
	echo "fresh_root.sh: $1" >&2
	exit 1
}

[[ $# == 0 || $* == --test ]] || fail "the only option is --test"
((EUID == 0)) || fail "this needs root; run it with sudo"
top=$(realpath "$(dirname "$0")/../..")
"$top/.ci/packages" fresh
work=$(mktemp -d -p /var/tmp lockprof-root.XXXXXX)
trap 'rm -rf --one-file-system "$work"' EXIT

step() {
	echo "== $SECONDS s: $1"
}

# enter ROOT SCRIPT, in a mount namespace of its own, so no mount outlives it. The root is pivoted
# to, as the kernel gives no user namespace to a process in a chroot.
enter() {
	mount --bind "$1" "$1"
	cd "$1"
	for folder in proc sys dev; do
		mount --rbind "/$folder" "$folder"
	done
	pivot_root . mnt
	hash -r
	umount --lazy /mnt
	exec env -i PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive \
		bash -euo pipefail -c "$2"
}
export -f enter

inside() {
	unshare --mount --propagation private bash -ec 'enter "$@"' enter "$work/$1" "$2"
}

# The report must name the lock, the waiter and the holder that the workload itself names.
check_report() {
	local facts fact
	facts=$(grep -m 1 '^truth: lock=' "$1" | grep -oP '\b(lock|waiter|holder)=\K\w+') ||
		fail "the workload did not run"
	for fact in $facts; do
		(($(grep -v '^truth: ' "$1" | grep -cw "$fact"))) || fail "the report lacks $fact"
	done
}

step debootstrap
debootstrap --variant=minbase "${RELEASE:-bookworm}" "$work/builder" ${MIRROR:+"$MIRROR"} >"$work/log" ||
	fail "debootstrap failed: $(tail -n 3 "$work/log")"
cp /etc/hosts "$work/builder/etc/"
printf '#!/bin/sh\nexit 101\n' >"$work/builder/usr/sbin/policy-rc.d" # start no service
chmod +x "$work/builder/usr/sbin/policy-rc.d"
echo force-unsafe-io >"$work/builder/etc/dpkg/dpkg.cfg.d/unsafe-io"
cp -a "$work/builder" "$work/server"

step "git clone"
git -C "$top" bundle create --quiet "$work/builder/root/lockprof.bundle" HEAD
inside builder 'apt-get -qq update
	apt-get -qq install --no-install-recommends git make >/dev/null
	git -c advice.detachedHead=false clone --quiet /root/lockprof.bundle /root/lockprof'

step "make demo"
inside builder 'cd /root/lockprof && make demo' | tee "$work/demo"
check_report "$work/demo"

if (($#)); then
	step "make test"
	inside builder 'cd /root/lockprof && make test'
fi

step "make deb"
inside builder 'cd /root/lockprof && make deb'
cp "$work"/builder/root/lockprof/build/*.deb "$work/server/tmp/"

step "the installed package"
inside server 'apt-get -qq update
	apt-get -qq install --no-install-recommends /tmp/*.deb >/dev/null
	cd /var/tmp
	lockprof doctor
	lockprof -n 3 -- /usr/libexec/lockprof/workloads/fsync_holder -d 2
	dpkg --purge lockprof
	test ! -e /usr/libexec/lockprof' | tee "$work/installed"
check_report "$work/installed"
step passed
