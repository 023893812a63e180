"""Every workload and mode on each of Debian's kernels. `make test-vm` runs this."""

import json
import subprocess
from unittest import mock

import pytest

import arm64
import guest
import harness
import validate
from boots import Boot

# An emulated CPU takes some 30 times as long to enter and leave a wait, which a workload's clock
# counts and lockprof does not, and it stands still whenever the host runs something else.
EMULATION = {
    "WAIT_TOLERANCE": 0.15, "SLEEP_TOLERANCE": 0.10,
    "LONGEST_WAIT_TOLERANCE": 0.15, "NEGLIGIBLE_SHARE": 0.05, "PERF_TIME_TOLERANCE": 0.5,
    # It is also as much slower to classify a place, and until then some holders are unknown.
    # A yielding lock's holder is found by timing alone, so its share is not checked here.
    "UNATTRIBUTED_SHARES": {**validate.UNATTRIBUTED_SHARES, "futex": 0.5, "yield_spin": 1},
    "BLAME_POINTS": 15, "ACTIVITY_POINTS": 25, "REASON_POINTS": 10,
}
UNTRUE_IN_A_GUEST = {
    "fsync_holder": ["holder", "holder_in", "diagnosis"],  # with no disk, fsync does not block
    "short_holds": ["diagnosis"],  # no hold is short
}
SECONDS = 1.5
# A pool's holders are sampled by censuses, of which an emulated CPU can afford two a second.
SECONDS_OF_POOLS = 6
WITH_SIGNED_RETURNS = "6.12-16k-arm64"
CASES = validate.cases(harness.workload_names())
# A spinlock's first spinner fires no tracepoint. The rest run on two, as a small host has.
ON_FOUR_CPUS = ["kernel_spinlock", "kernel_rwlock"]

SET_UP = """
    PATH=/files:$PATH
    mkfifo /tmp/ready
    attached() {
        name=$1; shift
        "$@" -d 600 >/tmp/ready &
        while read -r line && [ "$line" != ready ]; do
            echo "$line"
        done </tmp/ready >"/out/$name.truth"
        step "$name" lockprof --json --budget 100% -d 2 -p $!
        kill $!
        wait
    }
"""
MODES = """
    step oncpu lockprof --oncpu --json -- slow_holder -d 1
    step wakers lockprof --offcpu --wakers --json -- time_split -d 1
    sleepy_mutex -d 600 >/dev/null &
    echo $! >/out/pid
    step running lockprof --json --budget 100% -d 1 -p $!
    step record lockprof record --budget 100% -o /out/run.lockprof -i 0.5 -d 1.5 -p $!
    step report lockprof report --json /out/run.lockprof
    kill $!
"""
# The limit is on the cgroup above lockprof's. The second is the one that the first run asks for.
LOW_MEMORY = """
    cd /sys/fs/cgroup
    echo +memory >cgroup.subtree_control
    mkdir -p small/inner
    confined() { sh -c 'echo $$ >small/inner/cgroup.procs; exec "$@"' sh "$@"; }
    echo 16M >small/memory.max
    step starved confined lockprof -- echo ran
    awk '{ print $(NF - 1) "M" }' /out/starved.err >small/memory.max
    step frugal confined lockprof --json -- sleepy_mutex -d 0.5
"""


def command(case):
    workload = case.split()[0]
    if workload in validate.ATTACHED:
        return f"attached '{case}' {case}"
    options = " ".join(validate.OPTIONS.get(workload, []))
    seconds = SECONDS_OF_POOLS if workload == "pool" else SECONDS
    return f"step '{case}' lockprof --json --budget 100% {options} -- {case} -d {seconds}"


@pytest.fixture(scope="module", params=[*guest.KERNELS, "6.1-arm64", WITH_SIGNED_RETURNS])
def boot(request):
    """Runs only what the chosen tests need. A test without a case is one of the modes."""
    chosen = {item.callspec.params.get("case") for item in request.session.items
              if item.module is request.module and item.callspec.params["boot"] == request.param}
    cases = [case for case in CASES if case in chosen]
    files = []
    if arm64.is_its(request.param):
        arm64.make(harness.BUILD)
    if request.param == WITH_SIGNED_RETURNS:
        files = arm64.signed_workloads(harness.BUILD, harness.workload_names())
    return Boot("workloads", request.param, "\n".join([
        SET_UP, *(command(case) for case in cases if case in ON_FOUR_CPUS),
        "echo 0 | tee /sys/devices/system/cpu/cpu[23]/online",
        *(command(case) for case in cases if case not in ON_FOUR_CPUS),
        *([MODES, LOW_MEMORY] if None in chosen else [])]),
        cpus=4, timeout_s=2400, files=files)


def leave_out_cpu_time(run):
    """A CPU that stands still takes no samples, though the guest counts that time as its work."""
    run.report["stacks"] = [row for row in run.report["stacks"] if row["reason"] != "cpu"]
    run.truths = [truth for truth in run.truths if truth["reason"] != "cpu"]
    rest = sum(float(truth["percent"]) for truth in run.truths)
    for truth in run.truths:
        truth["percent"] = 100 * float(truth["percent"]) / rest


def run_of(boot, step, workload):
    report = boot.report(step)
    truths = harness.parse_truth(boot.text(
        f"{step}.truth" if workload in validate.ATTACHED else f"{step}.err"))
    assert truths
    for truth in truths:
        is_kernels = truth.get("layer", "user") != "user"
        if boot.is_rt and is_kernels and truth["type"] != "folio_lock":
            # PREEMPT_RT builds all these locks on rt-mutexes.
            truth.update(layer="kernel-mutex", type="rt-mutex")
        # Samples miss time (see leave_out_cpu_time), and a wait with no fsync is mostly the call.
        if truth.get("timing") == "spin" or workload == "fsync_holder":
            truth["timing"] = "upper-bound"
        for key in UNTRUE_IN_A_GUEST.get(workload, []):
            truth.pop(key, None)
    run = harness.Run(workload, "", truths, "", report)
    if run.facts("reason"):
        leave_out_cpu_time(run)
    return run


@pytest.mark.parametrize("case", CASES)
def test_report_agrees_with_the_workloads_own_truth(boot, case):
    with mock.patch.multiple(validate, **EMULATION):
        checks = validate.check_run(run_of(boot, case, case.split()[0]))
    assert all(check.ok for check in checks), "\n" + "\n".join(map(str, checks))


def test_samples_find_the_computing_holder(boot):
    run = run_of(boot, "oncpu", "slow_holder")
    stack = validate.largest(run.report["stacks"], "time_ns")["stack"]
    assert run.facts("lock")[0]["holder"] in harness.functions(stack) and harness.is_whole(stack)


@pytest.mark.parametrize("function, waker", [("ask_backend", "backend"),
                                             ("update_index", "backend"),
                                             ("back_off", "[interrupt]")])
def test_waker_is_the_other_thread_or_the_timer(boot, function, waker):
    rows = [row for row in boot.report("wakers")["stacks"]
            if function in harness.functions(row["stack"]) and row["waker"]]
    if boot.is_rt and waker == "[interrupt]":
        waker = "ktimers"  # PREEMPT_RT runs timers in a thread for each CPU
    assert validate.largest(rows, "time_ns")["waker"]["comm"].split("/")[0] == waker


@pytest.mark.parametrize("step", ["running", "report"])
def test_running_process_has_its_lock_waiter_and_holder(boot, step):
    report = boot.report(step)
    lock = report["locks"][0]
    assert (lock["name"], lock["pid"]) == ("journal_lock", int(boot.text("pid")))
    for rows, key in (("waiters", "wait_ns"), ("holders", "blame_ns")):
        stack = validate.largest(lock[rows], key)["stack"]
        assert "journal_append" in harness.functions(stack) and harness.is_whole(stack)
    # It has four threads, of which up to three wait while one holds the lock.
    assert 1 < lock["wait_total_ns"] / report["duration_ns"] <= 4


def test_recording_reads_the_same_on_the_host(boot):
    boot.output("record")
    here = subprocess.check_output([harness.LOCKPROF, "report", "--json",
                                    boot.folder / "run.lockprof"])
    assert json.loads(here) == boot.report("report")


def test_low_memory_limit_is_one_line_with_a_remedy_that_works(boot):
    assert boot.output("starved", status=1) == ""
    (line,) = boot.text("starved.err").splitlines()
    assert "only 16 MB" in line and "memory.max" in line
    assert boot.report("frugal")["locks"][0]["name"] == "journal_lock"
