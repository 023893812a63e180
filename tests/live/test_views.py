"""Filters, --by, CSV, intervals and --fail-over, on real traces."""

import csv
import io
import json
import shlex
import subprocess
import sys

import pytest

import harness
from harness import LOCKPROF, TIMEOUT_S


def launch(workload, options, **more):
    return harness.launch(workload, options=shlex.split(options), seconds=0.5, **more)


@pytest.mark.parametrize("args, remedy", [
    ("--layer kernel", "user, kernel-mutex, spinlock"),
    ("--layer ,", "user, kernel-mutex, spinlock"),
    ("-Y '!mutx'", "pthread_mutex, "),
    ("-L '!'", "give names"),
    ("-S a,!", "give names"),
    ("--offcpu --state X", "S, D, R"),
    ("--state D", "--offcpu"),
    ("--offcpu -L a", "about locks"),
    ("--offcpu --by holder", "choose caller"),
    ("--by stack", "lock, caller, holder"),
    ("--by caller --folded", "--csv"),
    ("--by holder -k wait_max", "leave out -k"),
    ("-m 5", "with a unit"),
    ("-m 0us", "above 0"),
    *[(f"-C '{text}'", "0,2-5") for text in ("", "3-1", "1-", "-1", "0,,1", "1-2-3", "99999")],
    ("-u no-such-user", "no such user"),
    ("-u 0 -u 1", "only one"),
    ("--comm a --comm b", "only one"),
    ("-G ''", "cgroup's path"),
    ("-i 1ms", "10ms or more"),
    ("--max-events 0", "whole number"),
    ("--fail-over soon", "500ms"),
])
def test_wrong_usage_names_the_valid_values(args, remedy):
    result = subprocess.run([harness.built(LOCKPROF), *shlex.split(args), "--", "echo", "ran"],
                            capture_output=True, text=True, timeout=TIMEOUT_S)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert remedy in result.stderr


def test_a_filter_on_waiters_keeps_their_holders():
    run = launch("ledger", "--layer user -S ledger_post")
    [lock] = run.report["locks"]
    assert {run.function(waiter["stack"]) for waiter in lock["waiters"]} == {"ledger_post"}
    assert "ledger_archive" in {run.function(holder["stack"]) for holder in lock["holders"]}


TIME_OUT_THRICE_THEN_ACQUIRE = """
import threading, time
time.sleep(0.2)  # until lockprof has learned where this interpreter keeps its frames
lock = threading.Lock()
lock.acquire()
for _ in range(3):
    assert not lock.acquire(timeout=0.01)
threading.Timer(0.1, lock.release).start()
lock.acquire()
"""


def test_failed_keeps_only_the_waits_that_timed_out():
    output, _, _ = harness.lockprof("--json", "--failed", "--idle", "-Y", "!python_gil", "--",
                                    sys.executable, "-c", TIME_OUT_THRICE_THEN_ACQUIRE)
    counts = [(lock["failed"], lock["contended"]) for lock in json.loads(output)["locks"]]
    assert (3, 3) in counts


def test_groups_by_holder_add_up_to_the_wait():
    report = launch("ledger", "--by holder").report
    blame = {group["key"]: group["wait_total_ns"] for group in report["groups"]}
    assert blame["ledger_archive"] > 0 and blame["ledger_audit"] > 0
    assert sum(blame.values()) == sum(layer["wait_total_ns"] for layer in report["layers"].values())


def test_csv_has_a_row_for_each_process():
    run = launch("shared_mutex", "--by process -Y pthread_mutex", form="--csv")
    rows = list(csv.DictReader(io.StringIO(run.output), strict=True))
    assert len({row["key"] for row in rows}) == len(rows) == 3
    assert all(row["key"].startswith("shared_mutex (pid ") and int(row["wait_total_ns"]) > 0
               and None not in row and row["main_lock"] for row in rows)


def test_intervals_are_lines_of_json_and_the_gate_sees_their_sum():
    command = harness.workload_command("sleepy_mutex", "-t", "4", seconds=1)
    output, _, stderr = harness.lockprof("--json", "-i", "0.1", "--fail-over", "1.5", "--",
                                         *command, status=3)
    reports = [json.loads(line) for line in output.splitlines()]
    assert len(reports) > 2
    for before, after in zip(reports, reports[1:]):
        assert after["start_ns"] == before["start_ns"] + before["duration_ns"]
    assert "--fail-over 1.5 s: threads waited" in stderr


def test_a_format_without_intervals_gets_the_whole():
    run = launch("sleepy_mutex", "-i 0.1 -Y pthread_mutex --fail-over 1m", form="--csv")
    [row] = csv.DictReader(io.StringIO(run.output))
    [truth] = run.facts("lock")
    assert int(row["wait_total_ns"]) > int(truth["wait_ns"]) / 2


def test_an_interval_is_shown_at_once_and_a_closed_pipe_ends_the_trace():
    with harness.started(harness.workload_command("sleepy_mutex", seconds=2 * TIMEOUT_S)) as target:
        with harness.started([LOCKPROF, "-q", "-p", str(target.pid), "-i", "0.1"]) as tracer:
            assert f"sleepy_mutex (pid {target.pid})" in tracer.stdout.readline()
            tracer.stdout.close()
            assert tracer.wait(TIMEOUT_S) == 0
