"""lockprof's reports against what the bundled workloads measured themselves."""

import functools
import json
import os
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import pytest

import harness
import validate

CASES = validate.cases(harness.workload_names())
LOCK_CASES = [case for case in CASES if case not in validate.OPTIONS]
KERNEL_CASES = [case for case in CASES if case.startswith("kernel_")]
# Those in which libc has frames of its own to show, or to hide by a tail call.
STRIPPED_CASES = ["sleepy_mutex", "slow_holder", "idle_pool", "rwlock", "once", "malloc_arena",
                  "stdio_lock", "herd", "user_spinlock -m spread", "kernel_mutex",
                  "deadlock -t 2", *validate.cases(["mutex_kinds"])]

# Their threads sleep nearly all the time, so other tests may run beside them.
SLEEPERS = {"accept_mutex", "chain", "convoy", "dead_owner", "deadlock", "file_lock",
            "long_wait", "mutex_kinds", "once", "rwlock", "rwlock_writer", "sleepy_mutex",
            "starvation"}

# Each case is traced once, however many tests read its report.
traced = functools.cache(validate.run_case)


@functools.cache
def traced_without_debug_symbols(case):
    with mock.patch.dict(os.environ, LOCKPROF_DEBUG_DIRS=""):
        return validate.run_case(case)


def each(cases, *before, suffix=""):
    """The parameters of a test that runs on each of the cases."""
    return [pytest.param(*before, case, id=case + suffix,
                         marks=[] if case.split()[0] in SLEEPERS else pytest.mark.alone)
            for case in cases]


def assert_right(checks):
    assert all(check.ok for check in checks), "\n" + "\n".join(map(str, checks))


@pytest.mark.parametrize("case", each(CASES))
def test_report_agrees_with_the_workloads_own_truth(case):
    assert_right(validate.check_run(traced(case)))


@pytest.mark.parametrize("case", each(STRIPPED_CASES))
def test_report_agrees_without_libcs_debug_symbols(case):
    assert_right(validate.check_run(traced_without_debug_symbols(case)))


def test_libc_has_source_lines_only_with_its_debug_symbols():
    def files(run):
        return {frame["file"] for waiter in run.report["locks"][0]["waiters"]
                for frame in waiter["stack"] if (frame["module"] or "").startswith("libc.so")}

    assert any(files(traced("sleepy_mutex"))), "is libc6-dbg installed?"
    assert files(traced_without_debug_symbols("sleepy_mutex")) == {None}


@pytest.mark.parametrize("trace, case", [
    *each([case for case in LOCK_CASES if case != "no_contention"], traced),
    *each(STRIPPED_CASES, traced_without_debug_symbols, suffix=", stripped libc")])
def test_99_percent_of_wait_time_has_a_whole_stack(trace, case):
    run = trace(case)
    # Only the workload's own locks: a wait in an interrupt or in exit() has no user stack.
    locks = [validate.find_lock(run, truth) for truth in run.facts("lock")]
    locks = locks or [lock for lock in run.report["locks"] if lock["layer"] == "user"]
    if run.facts("only_lock") or run.facts("verdict"):
        locks += run.report["idle_waits"] + run.report["blocked"]
    assert locks and all(locks)
    whole_ns = sum(waiter["wait_ns"] for lock in locks for waiter in lock["waiters"]
                   if harness.is_whole(waiter["stack"]))
    assert whole_ns >= 0.99 * sum(lock["wait_total_ns"] for lock in locks)


@pytest.mark.parametrize("case", each(LOCK_CASES))
def test_blame_is_conserved_for_every_lock(case):
    assert_right(validate.check_all_booked_blame(traced(case)))


def test_waiter_stack_has_every_caller_with_file_and_line():
    lock = traced("sleepy_mutex").report["locks"][0]
    stack = validate.largest(lock["waiters"], "wait_ns")["stack"]
    own = [frame for frame in stack if frame["module"] == "sleepy_mutex"]
    assert harness.functions(own) == ["journal_append", "order_commit", "handle_order",
                                      "order_worker"]
    assert {Path(frame["file"]).name for frame in own} == {"sleepy_mutex.c"}
    source = (harness.ROOT / "workloads/sleepy_mutex.c").read_text().splitlines()
    callees = ["pthread_mutex_lock", *harness.functions(own)]
    for frame, callee in zip(own, callees):
        assert f"{callee}(" in source[frame["line"] - 1]


def test_stack_that_is_cut_keeps_its_leaf_end_and_says_so():
    run = harness.launch("sleepy_mutex", options=["--max-stack", "3"], seconds=0.3)
    names = harness.functions(validate.largest(run.report["locks"][0]["waiters"],
                                               "wait_ns")["stack"])
    assert "journal_append" in names and "order_worker" not in names
    assert names[-1] == "[truncated]"


@pytest.mark.alone
def test_holder_that_unlocks_by_a_tail_call_is_restored_above_its_callers():
    lock = traced("slow_holder").report["locks"][0]
    stack = validate.largest(lock["holders"], "blame_ns")["stack"]
    own = [frame["function"] for frame in stack if frame["module"] == "slow_holder"]
    assert own == ["cache_flush", "flush_timer", "maintenance_worker"]


@pytest.mark.parametrize("trace", [traced, traced_without_debug_symbols], ids=["dbg", "stripped"])
@pytest.mark.alone
def test_idle_waits_are_longer_than_the_top_lock_but_not_ranked(trace):
    run = trace("idle_pool")
    idle_types = {truth["type"] for truth in run.facts("idle")}
    assert not idle_types & {lock["type"] for lock in run.report["locks"]}
    idle_ns = sum(idle["wait_total_ns"] for idle in run.report["idle_waits"])
    assert idle_ns > run.report["locks"][0]["wait_total_ns"]


@pytest.mark.parametrize("case", each(KERNEL_CASES))
def test_kernel_wait_has_kernel_frames_and_then_user_frames(case):
    run = traced(case)
    lock = validate.find_lock(run, run.facts("lock")[0])
    in_kernel = [frame["kernel"] for frame in validate.largest(lock["waiters"], "wait_ns")["stack"]]
    assert in_kernel[0] and not in_kernel[-1]
    assert in_kernel == sorted(in_kernel, reverse=True)


@pytest.mark.alone
def test_80_percent_of_the_pipes_wait_has_a_holder():
    run = traced("kernel_mutex")
    lock = validate.find_lock(run, run.facts("lock")[0])
    with_stack = [holder for holder in lock["holders"] if holder["stack"]]
    assert validate.blame_ns(with_stack) >= 0.8 * lock["wait_total_ns"]


@pytest.mark.parametrize("case", each(KERNEL_CASES))
def test_largest_holder_of_a_kernel_lock_is_the_workload_and_has_evidence(case):
    run = traced(case)
    truth = run.facts("lock")[0]
    holder = truth.get("holder", truth["waiter"])
    holders = validate.find_lock(run, truth)["holders"]
    assert run.function(validate.largest(holders, "blame_ns")["stack"]) == holder
    assert {row["evidence"] for row in holders} <= (
        {"waker"} if truth["type"] == "folio_lock" else {"release", "owner", "previous-winner"})


def test_slow_holder_before_a_queue_of_quick_ones_gets_90_percent_of_the_blame():
    run = traced("convoy")
    holders = run.report["locks"][0]["holders"]
    slow = [h for h in holders if run.function(h["stack"]) == run.facts("lock")[0]["holder"]]
    assert slow
    assert validate.blame_ns(slow) >= 0.9 * validate.blame_ns(holders)


@pytest.mark.alone
def test_process_shared_mutex_is_one_row():
    locks = traced("shared_mutex").report["locks"]
    assert [len(lock["mappings"]) for lock in locks if lock["layer"] == "user"] == [3]


def test_starved_acquisition_is_one_wait_of_many_sleeps():
    run = traced("starvation")
    lock, truth = run.report["locks"][0], run.facts("lock")[0]
    assert lock["sleeps"] == pytest.approx(int(truth["sleeps"]), rel=0.1)
    assert lock["sleeps"] > 5 * lock["contended"]
    assert lock["wait_p99_ns"] == pytest.approx(int(truth["wait_max_ns"]), rel=0.2)


@pytest.mark.alone
def test_folded_off_cpu_time_is_within_2_percent_of_the_measured_sleeps():
    run = harness.launch("known_sleeps", options=["--offcpu"], form="--folded")
    lines = [line.rsplit(" ", 1) for line in run.output.splitlines()]
    for truth in run.facts("sleeper"):
        found_us = sum(int(us) for stack, us in lines if truth["sleeper"] in stack.split(";"))
        assert found_us * 1000 == pytest.approx(int(truth["wait_ns"]), rel=0.02), truth["sleeper"]


def test_fail_on_deadlock_exits_with_3_and_still_reports():
    run = harness.attach("deadlock", options=["--fail-on-deadlock"], seconds=0.3, status=3)
    assert [deadlock["kind"] for deadlock in run.report["deadlocks"]] == ["cycle"]


@pytest.mark.parametrize("mode", ["plain", "pi"])
def test_deadlock_that_forms_during_the_trace_is_found(mode):
    command = harness.workload_command("deadlock", "-m", mode, seconds=harness.TIMEOUT_S)
    output, stdout, stderr = harness.lockprof("--json", "-d", "1", "--fail-on-deadlock", "--",
                                              *command, status=3)
    run = harness.Run("deadlock", output, harness.parse_truth(stdout), stderr, json.loads(output))
    (cycle,) = run.report["deadlocks"]
    assert ({(thread["tid"], thread["held_by"], validate.lock_name(run, thread["waits_for"]))
             for thread in cycle["threads"]}
            == {(int(truth["stuck"]), int(truth["held_by"]), truth["waits_for"])
                for truth in run.facts("stuck")})


def test_text_report_shows_a_cycle_with_each_threads_stack():
    with harness.started(harness.workload_command("deadlock", seconds=harness.TIMEOUT_S)) as hung:
        truths = harness.parse_truth(harness.read_until_ready(hung))
        text, _, _ = harness.lockprof("-p", str(hung.pid), "-d", "0.3")
    for truth in truths[1:]:
        assert truth["stuck"] in text and truth["waits_for"] in text
    assert text.count("transfer_worker") >= 2


def test_wait_across_the_whole_window_is_counted_and_is_no_deadlock():
    report = harness.attach("long_wait", options=["--fail-on-deadlock"], seconds=0.5).report
    lock = report["locks"][0]
    assert report["deadlocks"] == []
    assert (lock["name"], lock["in_progress"]) == ("table_lock", 1)
    assert lock["wait_total_ns"] == pytest.approx(report["duration_ns"], rel=0.03)


@pytest.mark.alone
def test_the_two_mutexes_of_sysbench_rank_first_and_second():
    assert shutil.which("sysbench"), "sysbench is not installed: run `sudo make test`"
    command = ["sysbench", "threads", "--threads=8", "--thread-locks=2", "--time=60", "run"]
    with harness.started(command) as sysbench:
        harness.await_threads(sysbench, 8)
        output, _, _ = harness.lockprof("--json", "-p", str(sysbench.pid), "-d", "1")
    first, second = json.loads(output)["locks"][:2]
    assert first["type"] == second["type"] == "pthread_mutex"
    # sysbench keeps them side by side in an array, and a pthread_mutex_t has 40 bytes.
    assert abs(int(first["address"], 16) - int(second["address"], 16)) == 40


@pytest.mark.parametrize("args", ["-d 0", "-d nan", "-d 1x", "-d", "-t 0", "-t 2.5", "-t 999",
                                  "-m nonesuch", "-x", "--nonesuch", "extra"])
def test_workload_refuses_bad_usage_in_one_line(args):
    result = subprocess.run(harness.workload_command("mutex_kinds", *args.split()),
                            capture_output=True, text=True, timeout=harness.TIMEOUT_S)
    assert (result.returncode, result.stdout) == (2, "")
    assert len(result.stderr.splitlines()) == 1
    assert args.split()[0] in result.stderr
