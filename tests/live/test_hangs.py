"""Deadlocks that are no plain cycle of mutexes, stuck locks, and the gates on both."""

import contextlib
import json
import os
import signal

import pytest

import harness
from harness import functions, lockprof, workload_command


@contextlib.contextmanager
def hung(*command):
    """Gives the options that trace it."""
    with harness.started(command) as process:
        harness.read_until_ready(process)
        yield ["-p", str(process.pid), "--children", "-d", "0.4"]


def test_a_join_under_the_lock_that_the_thread_needs_is_a_deadlock(incidents):
    with hung(incidents, "join") as target:
        report = json.loads(lockprof("--json", "--fail-on-deadlock", *target, status=3)[0])
        text = lockprof(*target)[0]
    (deadlock,) = report["deadlocks"]
    joiner, worker = sorted(deadlock["threads"], key=lambda thread: thread["tid"] != thread["pid"])
    assert deadlock["kind"] == "cycle"
    assert (joiner["held_by"], worker["held_by"]) == (worker["tid"], joiner["tid"])
    assert "join_under_lock" in functions(joiner["stack"])
    assert "retire" in functions(worker["stack"])
    assert f"waits for thread {worker['tid']} to end" in text


def test_a_lock_that_was_held_at_a_fork_is_said_to_be(incidents):
    with hung(incidents, "fork") as target:
        (deadlock,) = json.loads(lockprof("--json", *target)[0])["deadlocks"]
        text = lockprof(*target)[0]
    assert deadlock["kind"] == "held-at-fork"
    assert "held a lock at the fork" in text and "exited" not in text


def test_a_waiter_that_is_being_handed_its_mutex_is_in_no_deadlock(incidents):
    with hung(incidents, "hand-on") as target:
        report = json.loads(lockprof("--json", *target)[0])
    lock = report["locks"][0]
    assert (lock["name"], lock["type"], lock["in_progress"]) == ("pool_lock", "pthread_mutex_pi", 1)
    assert report["deadlocks"] == []


def test_a_lock_with_no_owner_is_stuck_and_the_gate_for_deadlocks_says_it_cannot_tell(incidents):
    with hung(incidents, "read-twice") as target:
        output, _, doubt = lockprof("--json", "--fail-on-deadlock", *target, "-d", "2")
        text, _, reason = lockprof("--fail-on-stuck", *target, status=3)
    report = json.loads(output)
    (stuck,) = report["stuck"]
    lock = report["locks"][0]
    assert (lock["id"], lock["name"], lock["diagnosis"]) == (stuck["lock"], "index_lock", None)
    assert stuck["unreleased_ns"] == pytest.approx(report["duration_ns"], rel=0.05)
    assert sorted(name for thread in stuck["threads"] for name in functions(thread["stack"])
                  if name in ("read_twice", "update")) == ["read_twice", "update"]
    assert report["deadlocks"] == [] and report["verdict"]["kind"] == "locks"
    assert "could not check" in doubt and "--fail-on-stuck" in doubt
    assert "STUCK: index_lock" in text and "index_lock has had no release" in reason


def test_a_recording_has_the_stuck_lock(incidents, tmp_path):
    with hung(incidents, "read-twice") as target:
        with harness.started([harness.LOCKPROF, "record", "-i", "0.1", "-o", tmp_path / "r",
                              *target]) as recorder:
            assert recorder.wait(harness.TIMEOUT_S) == 0
    with harness.started([harness.LOCKPROF, "report", tmp_path / "r", "--fail-on-stuck"]) as reader:
        assert "STUCK: index_lock" in reader.communicate()[0] and reader.returncode == 3


@pytest.mark.parametrize("workload", ["sleepy_mutex", "idle_pool"])
def test_a_lock_that_is_released_and_a_wait_for_work_are_not_stuck(workload):
    assert harness.launch(workload, options=["--fail-on-stuck"]).report["stuck"] == []


@pytest.mark.parametrize("form", ["--json", "--html", "--folded", "-q"])
def test_a_command_that_deadlocks_and_then_ends_trips_the_gate_in_every_format(form):
    lockprof(form, "--fail-on-deadlock", "--", *workload_command("deadlock"), status=3)


def test_a_signals_handler_is_not_shown_as_called_by_what_it_interrupted(incidents):
    with hung(incidents, "signal") as target:
        text = lockprof("-v", *target)[0]
    assert "< on_signal < [signal]" in text


def test_waits_that_the_exit_cuts_off_have_not_failed(incidents):
    report = json.loads(lockprof("--json", "--", incidents, "exit")[0])
    lock = report["locks"][0]
    assert (lock["name"], lock["failed"], lock["in_progress"]) == ("pool_lock", 0, 1)


def test_a_stopped_target_is_said_to_be():
    with harness.started(["sleep", "60"]) as process:
        os.kill(process.pid, signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        output, _, doubt = lockprof("--json", "--fail-on-deadlock", "-p", str(process.pid),
                                    "-d", "0.2")
    verdict = json.loads(output)["verdict"]
    assert verdict["kind"] == "unseen" and "is stopped" in verdict["text"]
    assert "could not check" in doubt and "is stopped" in doubt
