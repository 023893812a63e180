#!/usr/bin/env bash
# Fails in one line, before anything is installed or built, where the live tests cannot run.
set -eu

readonly CAP_SYS_ADMIN=21
capabilities=$(sed -n 's/^CapEff:\s*/0x/p' /proc/self/status)

if ((EUID)); then
	cause="need root: run sudo make test"
elif ((!(capabilities >> CAP_SYS_ADMIN & 1))); then
	cause="need CAP_SYS_ADMIN, as in a privileged container"
elif [[ ! -e /sys/kernel/btf/vmlinux ]]; then
	cause="need a kernel with BTF"
else
	exit 0
fi
echo "The live tests load BPF programs, and $cause. make test-quick runs the tests that do not." >&2
exit 1
