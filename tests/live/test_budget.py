"""The budget, and the sampler that keeps it. too_busy.c is too dear to hook on any machine."""

import json
import os
import resource
import signal
import time

import pytest

import gains
import harness
from answers import caller_share
from harness import lockprof, workload_command

# Nothing can meet this one, so it leaves only the shortest bursts.
TINY = ["--budget", "0.01%"]
SECONDS = 3


def own_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@pytest.fixture(scope="module")
def too_busy(tmp_path_factory):
    return harness.compile_with_harness("too_busy", tmp_path_factory.mktemp("too_busy"))


def trace_ledger(command, *options):
    output, stdout, _ = lockprof("--json", harness.DEFAULT_BUDGET, *options, "--", *command)
    report = json.loads(output)
    (lock,) = [lock for lock in report["locks"] if lock["name"] == "ledger_lock"]
    assert report["cost"]["traced_share"] < 0.5 and lock["estimated"]
    return report, lock, harness.parse_truth(stdout)


def check_ledger(lock, truth):
    assert lock["wait_total_ns"] == pytest.approx(int(truth["wait_ns"]), rel=0.1)
    assert 0 < lock["wait_error_ns"] < 0.15 * lock["wait_total_ns"]
    assert caller_share(lock["waiters"], "wait_ns", "post_entry") > 0.97
    assert caller_share(lock["holders"], "blame_ns", "post_entry") > 0.97


@pytest.mark.parametrize("mode", ["steady", "periodic", "saturated"])
@pytest.mark.alone
def test_sampled_total_is_the_programs_own_and_has_its_callers(too_busy, mode):
    report, lock, (truth,) = trace_ledger([too_busy, "-m", mode, "-d", str(SECONDS)])
    check_ledger(lock, truth)
    assert sum(report["thread_time"].values()) == pytest.approx(7 * SECONDS * 1e9, rel=0.05)
    if mode == "steady":
        assert lock["diagnosis"]["kind"] == "blocked-holder"


@pytest.mark.alone
def test_sampled_total_is_right_under_a_cpu_quota(too_busy):
    with gains.quota(0.5) as prefix:
        _, lock, (truth,) = trace_ledger([*prefix, too_busy, "-d", str(SECONDS)], *TINY)
    assert lock["wait_total_ns"] == pytest.approx(int(truth["wait_ns"]), rel=0.1)
    assert abs(lock["wait_total_ns"] - int(truth["wait_ns"])) < 2 * lock["wait_error_ns"]


@pytest.mark.alone
def test_a_wait_goes_on_while_a_quota_stops_its_thread_on_the_way_back(too_busy):
    with gains.quota(0.5) as prefix:
        output, stdout, _ = lockprof("--json", "--exact", "--", *prefix, too_busy, "-d", "2")
    (lock,) = [lock for lock in json.loads(output)["locks"] if lock["name"] == "ledger_lock"]
    (truth,) = harness.parse_truth(stdout)
    assert lock["wait_total_ns"] == pytest.approx(int(truth["wait_ns"]), rel=0.03)
    assert lock["wait_max_ns"] == pytest.approx(int(truth["wait_max_ns"]), rel=0.1)


@pytest.mark.alone
def test_a_lock_that_yields_has_its_holder_from_the_bursts():
    command = workload_command("home_made_lock", "-m", "yield", seconds=2 * SECONDS)
    report = json.loads(lockprof("--json", harness.DEFAULT_BUDGET, "--", *command)[0])
    lock = report["locks"][0]
    assert report["cost"]["traced_share"] < 0.5 and lock["type"] == "yield_spin"
    assert "rebuild_index" in harness.functions(lock["holders"][0]["stack"])
    assert lock["unattributed_ns"] < 0.25 * lock["wait_total_ns"]
    assert lock["diagnosis"]["kind"] == "blocked-holder"


@pytest.mark.alone
def test_every_stall_has_its_length_and_its_holder(too_busy):
    report, lock, truths = trace_ledger([too_busy, "-m", "stalls", "-d", "3.2"], "--worst", "4")
    true_ns = sorted((int(truth["stall_ns"]) for truth in truths[:-1]), reverse=True)
    found_ns = [wait["wait_ns"] for wait in report["worst_waits"]]
    assert found_ns == pytest.approx(true_ns[:4], rel=0.05)
    for wait in report["worst_waits"]:
        assert "read_balance" in harness.functions(wait["stack"])
        assert "close_books" in harness.functions(wait["holders"][0]["stack"])
    assert lock["contended"] == len(true_ns) and lock["diagnosis"]["kind"] == "blocked-holder"


@pytest.mark.alone
def test_time_for_which_lockprof_is_stopped_has_its_waiting():
    with harness.started(workload_command("sleepy_mutex", seconds=60)) as process, \
            harness.tracing("--json", *TINY, "-i1", "-d3", "-p", str(process.pid)) as terminal:
        time.sleep(1.2)
        terminal.process.send_signal(signal.SIGSTOP)
        time.sleep(1.3)
        terminal.process.send_signal(signal.SIGCONT)
        reports = [json.loads(line) for line in terminal.finish().splitlines()]
    first, *later = [report["locks"][0]["wait_total_ns"] / report["duration_ns"]
                     for report in reports]
    assert max(report["duration_ns"] for report in reports) > 1.3e9
    assert later == pytest.approx([first] * len(later), rel=0.15)


@pytest.mark.alone
def test_time_off_the_cpu_fills_every_slice():
    with harness.started(workload_command("sleepy_mutex", seconds=60)) as process:
        harness.await_threads(process, 4)
        output = lockprof("--json", "--offcpu", *TINY, "-p", str(process.pid), "-d2", "-i1")[0]
    reports = [json.loads(line) for line in output.splitlines()]
    assert len(reports) == 2
    for report in reports:
        assert report["cost"]["traced_share"] < 0.9
        assert sum(row["time_ns"] for row in report["stacks"]) == pytest.approx(5e9, rel=0.1)


@pytest.mark.parametrize("scene, finding", [("join", "deadlocks"), ("read-twice", "stuck")])
def test_a_hang_shows_with_the_hooks_detached(incidents, scene, finding):
    with harness.started(workload_command("sleepy_mutex", seconds=60)) as busy, \
            harness.started([incidents, scene]) as hung:
        harness.read_until_ready(hung)
        report = json.loads(lockprof("--json", "--fail-on-stuck", *TINY, "-d2",
                                     "-p", f"{busy.pid},{hung.pid}", status=3)[0])
    assert report["cost"]["traced_share"] < 0.5
    (hang,) = report[finding]
    assert len(hang["threads"]) == 2


def test_a_report_and_its_recording_say_what_was_traced(tmp_path):
    path = tmp_path / "trace.lockprof"
    with harness.started([harness.LOCKPROF, "record", "-o", path, *TINY, "--",
                          *workload_command("sleepy_mutex", seconds=2)]) as record:
        assert "threads were sampled" in " ".join(record.communicate()[1].split())
    with harness.started([harness.LOCKPROF, "report", path]) as reader:
        text = " ".join(reader.communicate()[0].split())
    assert "% hooked)" in text and " 1 ~" in text and "either way" in text
    assert "Tracing took about" in text


def test_an_ample_budget_changes_nothing_and_the_cost_is_given():
    with harness.started(workload_command("sleepy_mutex", seconds=60)) as process:
        before_s = own_cpu_s()
        report = json.loads(lockprof("--json", "--budget", "50", "-p", str(process.pid), "-d1")[0])
        with_start_up_s = own_cpu_s() - before_s
    assert report["cost"]["traced_share"] == 1 and not report["locks"][0]["estimated"]
    assert report["locks"][0]["wait_error_ns"] == 0
    assert 0 < report["cost"]["cpu_share"] < with_start_up_s


@pytest.mark.parametrize("prefix", [[], ["taskset", "-c", str(min(os.sched_getaffinity(0)))]],
                         ids=["all CPUs", "one CPU"])
@pytest.mark.alone
def test_a_rare_spike_and_a_late_lock_get_their_holders(tmp_path, prefix):
    """Neither holder has been blamed before, so little of what it does is kept.

    On one CPU, the holder that computes is also preempted more often than its history holds.
    """
    program = harness.compile_with_harness("late_spike", tmp_path)
    report = json.loads(lockprof("--json", "--", *prefix, program, "-d", "2")[0])
    for name, holder, state in ("rare_lock", "compact", "running"), ("late_lock", "flush", "sleep"):
        (lock,) = [lock for lock in report["locks"] if lock["name"] == name]
        assert caller_share(lock["holders"], "blame_ns", holder) > 0.9
        assert sum(row["blame_ns"] for row in lock["holder_activity"] if row["state"] == state
                   and holder in harness.functions(row["stack"])) > lock["wait_total_ns"] / 2
