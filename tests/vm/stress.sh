# shellcheck shell=dash
# The guest's side of stress.py, which gives it `step`, STRESS_S and STRESSORS.

# One sampler of locks is all that an emulated CPU has time for.
unsampled="env LOCKPROF_WITHOUT=sampling lockprof"
tiny="env LOCKPROF_RING_KB=16 $unsampled --max-entries 16"
nobody=65534
cpus=/sys/devices/system/cpu

programs() {
	tail -n 1000 /proc/kallsyms | grep -c ' bpf_prog_.*_on_'
}

trace() {
	name=$1
	shift
	# shellcheck disable=SC2016
	step "$name" sh -c 'echo $$ >"/tmp/$0.pid"; exec "$@" --json' "$name" "$@" &
	tracers="$tracers $!"
	names="$names $name"
}

# Starting this thread is the last step of a tracer's start.
await_tracers() {
	for name in $names; do
		until grep -qsx collector "/proc/$(cat "/tmp/$name.pid" 2>/dev/null)"/task/*/comm; do
			[ ! -e "/out/$name.status" ] || { cat "/out/$name.err" >&2 && exit 1; }
			sleep 2
		done
	done
}

plug_cpus() {
	while [ ! -e /tmp/calm ]; do
		for change in 2:0 2:1 1:0 1:1; do
			echo "${change#*:}" >"$cpus/cpu${change%:*}/online" && echo "$change"
			sleep 2
		done
	done
}

# More tracers come and go, and each is killed at some moment of its first 20 s.
visit() {
	for pause in $(seq 1000 | awk '{ print 20 - $1 * 7 % 20 }'); do
		[ ! -e /tmp/calm ] || break
		lockprof -p "$witness" -d 2 >/dev/null 2>>/out/visits.err &
		sleep "$pause"
		kill -KILL $! 2>/dev/null
		wait $!
		echo $?
	done
}

long_wait -d 86400 >/dev/null &
witness=$!
known_sleeps -d 86400 -t 8 >/dev/null &
sleepers=$!
sleep 1

trace locks lockprof --max-entries 2000 --budget 100%
# shellcheck disable=SC2086
{
	# These two are compared, so they trace the same: in a whole system, each would see the other.
	trace tiny_locks $tiny --exact --uid $nobody
	trace roomy_locks $unsampled --exact --uid $nobody
	trace tiny_sleeps $tiny --offcpu -p $sleepers
}
trace sampled lockprof --max-entries 2000 --budget 1%
trace wall lockprof --max-entries 2000 --offcpu --oncpu -F 19 --wakers
await_tracers
programs >/out/programs_during

plug_cpus >/out/plugs &
helpers=$!
visit >/out/visits &
helpers="$helpers $!"
# stress-ng refuses to run its exec stressor as root.
# shellcheck disable=SC2086
step stress ./setpriv --reuid=$nobody --regid=$nobody --clear-groups \
	/files/stress-ng --temp-path /tmp --metrics-brief --timeout "$STRESS_S" $STRESSORS
touch /tmp/calm

# shellcheck disable=SC2046,SC2086
{
	kill $(cat /tmp/*.pid)
	wait $tracers $helpers
}
cut -d ' ' -f 3 /proc/$witness/stat /proc/$sleepers/stat >/out/states
# The kernel frees programs after an RCU grace period.
for _ in $(seq 30); do
	programs >/out/programs_after || break
	sleep 1
done
exit 0
