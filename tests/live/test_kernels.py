"""The whole system, and Debian's own kernels, in a QEMU guest."""

import functools
import json
import re

import pytest

import guest
import harness
import validate

pytestmark = pytest.mark.guest

WINDOW_S = 2
SLEEPERS = {"poll_backend", "retry_backoff", "throttle_upload"}

WHOLE_SYSTEM = f"""
    known_sleeps -d 600 -t 2 >/dev/null & sleeper=$!
    sleep 0.5
    lockprof --offcpu --folded -d {WINDOW_S} >/out/off.folded
    kill $sleeper
    sleepy_mutex -d 600 >/dev/null & user=$!
    kernel_mutex -d 600 >/dev/null & kernel=$!
    echo $user >/out/user.pid
    lockprof --json --budget 100% -d {WINDOW_S} >/out/system.json
    kill $user $kernel
"""
# With lockprof stopped, no stack is learned, and each wait sends a copy.
READER_BEHIND = """
    lockprof -o /dev/null --budget 100% -- \
        sh -c 'kill -STOP $PPID; grep IWI /proc/interrupts >/out/interrupts
        sleepy_mutex -d 2 >/out/behind.truth; grep IWI /proc/interrupts >>/out/interrupts
        kill -CONT $PPID'
"""
SAMPLED = """
    lockprof --json --budget 0.01% -o /out/sampled.json -- sleepy_mutex -d 2 >/out/sampled.truth
"""
# A client of a server that is stopped, and a writer to a pipe that is not read.
FOLLOWED = """
    ip link set lo up; mkfifo /tmp/unread
    nc -l -p 5000 -e sleep 600 & server=$!
    sleep 600 </tmp/unread & reader=$!
    yes >/tmp/unread & writer=$!
    until netstat -ltn | grep -q :5000; do sleep 0.1; done
    wget -q -O /dev/null http://127.0.0.1:5000/ & client=$!
    until grep -q sleep /proc/$server/comm; do sleep 0.1; done
    kill -STOP $server
    echo $client $server $writer $reader >/out/followed.pids
    lockprof --json -d 3 -p $client >/out/client.json
    lockprof --json -d 3 -p $writer >/out/writer.json
    kill -9 $client $server $writer $reader
"""
# Each write takes the pipe's mutex once.
PIPE_WRITES = 300
KERNEL_HOLDS = f"""
    mkfifo /tmp/pipe; exec 3<>/tmp/pipe
    for way in fentry kprobes; do
        LOCKPROF_WITHOUT=$(echo fentry,kprobes | sed -E "s/,?$way,?//") lockprof --holds --json \\
            -o /out/$way.json -- dd if=/dev/zero of=/tmp/pipe bs=1 count={PIPE_WRITES}
    done
"""
# One boot for each kernel: its CPUs, the workloads to trace, and whether to trace the system too.
BOOTS = {
    "6.1": (2, ["kernel_mutex", "kernel_rwsem", "kernel_holder"],
            WHOLE_SYSTEM + READER_BEHIND + KERNEL_HOLDS + SAMPLED + FOLLOWED),
    "6.12": (4, ["kernel_mutex", "kernel_spinlock", "kernel_rwlock"], WHOLE_SYSTEM + FOLLOWED),
    "6.12-rt": (2, ["kernel_mutex"], ""),
}
RUNS = [(kernel, workload) for kernel, (_, workloads, _) in BOOTS.items() for workload in workloads]
SYSTEMS = [kernel for kernel, (_, _, script) in BOOTS.items() if script]


@functools.cache
def boot(kernel):
    """A failure is kept too, so that the guest is not booted again for each test."""
    cpus, workloads, script = BOOTS[kernel]
    lines = [f"lockprof --json --budget 100% -o /out/{name}.json -- {name} -d {WINDOW_S}"
             f" >/out/{name}.truth"
             for name in workloads]
    try:
        return guest.run("\n".join(["set -e", *lines, script]), kernel=kernel, cpus=cpus,
                         timeout_s=600)
    except guest.GuestError as error:
        return error


def output(kernel, name):
    result = boot(kernel)
    assert isinstance(result, guest.Result), str(result)
    assert result.status == 0, result.stderr
    return result.files[name].decode()


def traced(kernel, workload):
    """Returns the run, and the lock that the workload names."""
    text = output(kernel, f"{workload}.json")
    truths = harness.parse_truth(output(kernel, f"{workload}.truth"))
    run = harness.Run(workload, text, truths, "", json.loads(text))
    lock = validate.find_lock(run, truths[0])
    assert lock, [(other["name"], other["layer"]) for other in run.report["locks"]]
    return run, lock


@pytest.mark.parametrize("kernel, workload", RUNS)
def test_workload_lands_in_its_layer_and_type_with_its_user_function(kernel, workload):
    run, lock = traced(kernel, workload)
    truth = run.truths[0]
    # PREEMPT_RT builds its mutexes on rt-mutexes.
    assert lock["type"] == ("rt-mutex" if kernel.endswith("-rt") else truth["type"])
    assert lock["layer"] == truth["layer"]
    assert truth["lock"] in ("*", lock["name"])
    assert run.function(validate.largest(lock["waiters"], "wait_ns")["stack"]) == truth["waiter"]
    assert 0 < lock["wait_total_ns"] <= 1.03 * int(truth["wait_ns"])
    assert run.report["deadlocks"] == []


@pytest.mark.parametrize("kernel, workload",
                         [run for run in RUNS if run[1].startswith("kernel_")])
def test_waits_are_as_many_as_the_workload_counted(kernel, workload):
    run, lock = traced(kernel, workload)
    assert [str(check) for check in validate.check_count(run.truths[0], lock) if not check.ok] == []


@pytest.mark.parametrize("kernel, workload", RUNS)
def test_blame_is_conserved_and_the_largest_holder_is_the_workload(kernel, workload):
    run, lock = traced(kernel, workload)
    assert [str(check) for check in validate.check_all_booked_blame(run) if not check.ok] == []
    holder = validate.largest(lock["holders"], "blame_ns")
    assert run.function(holder["stack"]) == run.truths[0].get("holder", run.truths[0]["waiter"])
    assert holder["evidence"] in ("release", "owner", "previous-winner")


@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_80_percent_of_the_pipes_wait_has_a_holder(kernel):
    _, lock = traced(kernel, "kernel_mutex")
    with_stack = [holder for holder in lock["holders"] if holder["stack"]]
    assert validate.blame_ns(with_stack) >= 0.8 * lock["wait_total_ns"]


def test_the_sampler_works_on_the_oldest_kernel():
    run, lock = traced("6.1", "sampled")
    assert run.report["cost"]["traced_share"] < 0.5
    assert lock["wait_total_ns"] == pytest.approx(int(run.truths[0]["wait_ns"]), rel=0.1)
    waiter = validate.largest(lock["waiters"], "wait_ns")
    assert "journal_append" in harness.functions(waiter["stack"])


@pytest.mark.parametrize("kernel", SYSTEMS)
def test_folded_off_cpu_time_of_the_whole_system(kernel):
    lines = output(kernel, "off.folded").splitlines()
    assert all(re.fullmatch(r"[^;]+(;[^;]+)+ \d+", line) for line in lines)
    stacks = [(stack.split(";"), int(us)) for stack, us in (line.rsplit(" ", 1) for line in lines)]
    asleep = [(frames, us) for frames, us in stacks if SLEEPERS.intersection(frames)]
    # Both threads sleep all the time, but for their few instructions on an emulated CPU.
    assert sum(us for _, us in asleep) == pytest.approx(2 * WINDOW_S * 1e6, rel=0.1)
    assert all(frames[0] == "known_sleeps" and "sync_worker" in frames for frames, _ in asleep)
    assert max(asleep, key=lambda stack: stack[1])[0][-1].endswith("_[k]")
    assert "kthreadd" in {frames[0] for frames, _ in stacks}
    assert not any(frames[0].startswith("swapper") for frames, _ in stacks)
    assert not any(frame.startswith(("bpf_prog_", "bpf_trace_run"))
                   for frames, _ in stacks for frame in frames)


@pytest.mark.parametrize("kernel", SYSTEMS)
def test_locks_of_the_whole_system_come_from_every_process(kernel):
    report = json.loads(output(kernel, "system.json"))
    top = {layer: next(lock for lock in report["locks"] if lock["layer"] == layer)
           for layer in ("user", "kernel-mutex")}
    assert top["user"]["name"] == "journal_lock"
    assert top["user"]["pid"] == int(output(kernel, "user.pid"))
    for layer, waiter in (("user", "journal_append"), ("kernel-mutex", "relay_message")):
        stack = validate.largest(top[layer]["waiters"], "wait_ns")["stack"]
        assert waiter in harness.functions(stack) and harness.is_whole(stack)
    assert all((lock["wait_max_ns"] or 0) <= report["duration_ns"]
               for lock in report["locks"] + report["idle_waits"])


def test_reader_that_is_behind_is_not_woken_again_for_each_wait():
    """A wake-up is an interrupt for IRQ work, whose own locks would be waits to report in turn."""
    before, after = (sum(map(int, re.findall(r"\d+", line)))
                     for line in output("6.1", "interrupts").splitlines())
    (truth,) = harness.parse_truth(output("6.1", "behind.truth"))
    assert int(truth["calls"]) > 200
    assert after - before < 100


@pytest.mark.parametrize("way", ["fentry", "kprobes"])
def test_each_hold_of_a_kernel_mutex_is_counted_with_its_stack(way):
    report = json.loads(output("6.1", f"{way}.json"))
    (lock,) = [lock for lock in report["locks"] if lock["name"] == "mutex in pipe_write"]
    writes = [site for site in lock["holds"]["sites"]
              if "pipe_write" in harness.functions(site["stack"])]
    assert (lock["layer"], lock["type"]) == ("kernel-mutex", "mutex")
    assert sum(site["count"] for site in writes) == PIPE_WRITES
    assert 0 < lock["holds"]["total_ns"] < report["duration_ns"]
    assert not lock["holds"]["unreleased"]


@pytest.mark.parametrize("kernel", SYSTEMS)
def test_a_connection_and_a_pipe_lead_to_their_other_ends(kernel):
    paths = [json.loads(output(kernel, name))["cause"]["path"]
             for name in ("client.json", "writer.json")]
    assert [str(step["pid"]) for path in paths for step in path] == output(
        kernel, "followed.pids").split()
