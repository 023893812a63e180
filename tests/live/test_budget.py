"""--budget. One that nothing can meet forces rests, however fast the machine is."""

import json
import os
import resource

import pytest

import harness
from answers import caller_share
from harness import lockprof, workload_command

pytestmark = pytest.mark.alone

TINY = ["--budget", "0.01%"]
SECONDS = 4


def own_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def test_totals_from_stretches_match_the_workloads_own():
    run = harness.launch("sleepy_mutex", options=TINY, seconds=SECONDS)
    report, truth, lock = run.report, run.truths[0], run.report["locks"][0]
    assert 0.01 < report["cost"]["traced_share"] < 0.5
    assert lock["name"] == truth["lock"] and lock["estimated"]
    assert lock["wait_total_ns"] == pytest.approx(int(truth["wait_ns"]), rel=0.1)
    assert lock["diagnosis"]["kind"] == truth["diagnosis"]
    assert sum(row["blame_ns"] for row in lock["holders"]) > 0.7 * lock["wait_total_ns"]
    assert caller_share(lock["holders"], "blame_ns", truth["holder"]) > 0.9
    assert sum(report["thread_time"].values()) == pytest.approx(5 * SECONDS * 1e9, rel=0.1)


def test_time_off_the_cpu_fills_every_slice():
    with harness.started(workload_command("sleepy_mutex", seconds=60)) as process:
        harness.await_threads(process, 4)
        output = lockprof("--json", "--offcpu", *TINY, "-p", str(process.pid), "-d3", "-i1")[0]
    reports = [json.loads(line) for line in output.splitlines()]
    assert len(reports) == 3
    for report in reports:
        assert report["cost"]["traced_share"] < 0.9
        assert sum(row["time_ns"] for row in report["stacks"]) == pytest.approx(5e9, rel=0.1)


@pytest.mark.parametrize("scene, finding", [("join", "deadlocks"), ("read-twice", "stuck")])
def test_a_hang_shows_through_the_rests(incidents, scene, finding):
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
        assert "of the time was traced" in record.communicate()[1]
    with harness.started([harness.LOCKPROF, "report", path]) as reader:
        text = " ".join(reader.communicate()[0].split())
    assert "% traced)" in text and " 1 ~" in text and "Tracing took about" in text


def test_an_ample_budget_changes_nothing_and_the_cost_is_given():
    with harness.started(workload_command("sleepy_mutex", seconds=60)) as process:
        before_s = own_cpu_s()
        report = json.loads(lockprof("--json", "--budget", "50", "-p", str(process.pid), "-d1")[0])
        with_start_up_s = own_cpu_s() - before_s
    assert report["cost"]["traced_share"] == 1 and not report["locks"][0]["estimated"]
    assert 0 < report["cost"]["cpu_share"] < with_start_up_s


@pytest.mark.parametrize("prefix", [[], ["taskset", "-c", str(min(os.sched_getaffinity(0)))]],
                         ids=["all CPUs", "one CPU"])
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
