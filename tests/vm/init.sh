#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process: run /script, hand back the results, power off.
# guest.py sets TIMEOUT_S, PATCH_EARLY and the WINDOW_ variables on the kernel's command line.

/bin/busybox --install -s /bin
export PATH=/lockprof:/workloads:/files:/bin HOME=/tmp

# Write /result and /out, as a tar archive, to the memory that the host reads afterwards, or
# else to the console.
finish() {
	mkdir /finishing 2>/dev/null || sleep inf
	kill -STOP -1
	dmesg >/result/kernel-log
	cd / || return
	if [ -z "${WINDOW_START_MB-}" ]; then
		dmesg -n 1
		printf '\ninit: files\n%s\ninit: end of files\n' "$(tar -cz result out | base64)"
		stty sane # waits until all is sent
	elif tar -cf /result.tar result out &&
		[ "$(stat -c %s /result.tar)" -le $((WINDOW_SIZE_MB << 20)) ]; then
		dd if=/result.tar bs=1M seek="$WINDOW_START_MB" conv=notrunc status=none >&9
	else
		echo "init: cannot hand back the results, whose limit is $WINDOW_SIZE_MB MB"
	fi
	poweroff -f -n
}

watchdog() {
	sleep "$TIMEOUT_S"
	touch /result/timed-out
	dmesg -n 8
	ps -T
	echo w >/proc/sysrq-trigger # stacks of blocked tasks
	echo l >/proc/sysrq-trigger # stacks of busy CPUs
	finish
}

# QEMU races when one CPU patches code that another runs. A tracepoint's code is patched for its
# first and its second user, so give each of lockprof's two that record nothing.
patch_early() {
	mount -t tracefs tracefs /sys/kernel/tracing
	mkdir /sys/kernel/tracing/instances/second
	for user in /sys/kernel/tracing /sys/kernel/tracing/instances/second; do
		echo 0 >$user/tracing_on
		echo sched_switch sched_waking sched_process_fork sched_process_exec \
			lock: filelock: raw_syscalls: >$user/set_event
	done
	umount /sys/kernel/tracing
}

# A failure here ends init, which the host sees as a panic.
set -e
mkdir -p /proc /sys /dev /tmp /out /result /files
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /tmp
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
ip link set lo up
[ ! -e /sys/devices/system/cpu/cpu1 ] || patch_early
for cpu in /sys/devices/system/cpu/cpu[1-9]*; do
	[ ! -e "$cpu" ] || echo 1 >"$cpu/online"
done
cd /files
[ -z "${WINDOW_START_MB-}" ] || exec 9<>/dev/mem # now, as a script may lock the kernel down
set +e

echo 'init: booted'
watchdog &
setsid sh /script </dev/null >>/result/stdout 2>>/result/stderr 9>&-
echo $? >/result/status
finish
