"""File locks, System V semaphores and SQLite. The file_lock workload has the plain cases."""

import contextlib
import json
import sys
from pathlib import Path

import pytest

from answers import trace
from harness import lockprof, read_until_ready, started

SCENES = [sys.executable, str(Path(__file__).parent / "programs" / "file_locks.py")]


@contextlib.contextmanager
def staged(*arguments):
    with started([*SCENES, *map(str, arguments)]) as process:
        read_until_ready(process)
        yield process


def attach(*processes):
    pids = ",".join(str(process.pid) for process in processes)
    return json.loads(lockprof("--json", "-p", pids, "-d", "0.5")[0])


def play(*arguments):
    """The report, and the facts that the scene has printed."""
    text, output, _ = lockprof("--json", "--", *SCENES, *map(str, arguments))
    return json.loads(text), json.loads(output)


def share_of(lock, pid):
    """A process's part of all the waiting."""
    return sum(row["blame_ns"] for row in lock["holders"]
               if row["pid"] == pid) / lock["wait_total_ns"]


@pytest.mark.parametrize("kind", ["flock", "posix_lock", "ofd_lock"])
def test_holder_that_is_not_traced_and_never_releases_is_named(kind, tmp_path):
    path = tmp_path / ("a_long_name_" * 8)
    with staged("hold", kind, path) as holder, staged("queue", kind, path) as first, \
            staged("queue", kind, path) as second:
        report = attach(first, second)
    lock = report["locks"][0]
    assert (lock["type"], lock["name"]) == (kind, str(path))
    assert lock["wait_total_ns"] == pytest.approx(2 * report["duration_ns"], rel=0.05)
    assert 0.95 < share_of(lock, holder.pid) <= 1
    assert not report["deadlocks"]


def test_flock_whose_locker_has_exited_is_held_by_the_heir_of_its_descriptor(tmp_path):
    path = tmp_path / "lock"
    with started(["sh", "-c", f"exec 9>{path}; flock 9; echo ready; exec sleep 60"]) as shell:
        read_until_ready(shell)
        with staged("queue", "flock", path) as waiter:
            report = attach(waiter)
    assert 0.95 < share_of(report["locks"][0], shell.pid) <= 1
    assert report["locks"][0]["holders"][0]["comm"] == "sleep"
    assert not report["deadlocks"]


@pytest.mark.alone
def test_wait_goes_on_after_a_signal_whose_handler_waits_for_another_lock(tmp_path):
    report, facts = play("interrupted", tmp_path / "lock", tmp_path / "other")
    lock = report["locks"][0]
    assert lock["name"] == str(tmp_path / "lock")
    assert lock["wait_max_ns"] == pytest.approx(facts["wait_ns"], rel=0.1)


@pytest.mark.alone
def test_wait_does_not_run_on_into_the_next_sleep(tmp_path):
    """Some kernels leave out one switch to a thread in thousands. Such a wait had no stack."""
    lock = play("relay", tmp_path / "lock")[0]["locks"][0]
    assert lock["type"] == "flock" and lock["contended"] > 1000
    assert all(row["stack"] for row in lock["waiters"])


def test_wait_that_is_given_up_is_charged_to_the_holder(tmp_path):
    path = tmp_path / "lock"
    with staged("hold", "flock", path) as holder:
        lock = trace("flock", "-w", "0.3", "-E", "0", path, "true")["locks"][0]
    assert (lock["type"], lock["name"]) == ("flock", str(path))
    assert 0.95 < share_of(lock, holder.pid) <= 1


def test_waiter_that_gives_up_and_wakes_the_next_is_no_holder(tmp_path):
    report, facts = play("quitter", tmp_path / "lock")
    assert 0.9 < share_of(report["locks"][0], facts["holder"]) <= 1
    assert share_of(report["locks"][0], facts["quitter"]) == 0


def test_each_range_of_a_file_has_its_own_holder(tmp_path):
    report, facts = play("ranges", tmp_path / "table")
    lock = report["locks"][0]
    total_s = facts["short_s"] + facts["long_s"]
    assert lock["wait_total_ns"] == pytest.approx(total_s * 1e9, rel=0.05)
    for name in ("short", "long"):
        assert share_of(lock, facts[name]) == pytest.approx(facts[f"{name}_s"] / total_s, abs=0.05)


def test_cycle_of_flocks_is_a_deadlock(tmp_path):
    one, other = tmp_path / "one", tmp_path / "other"
    with staged("cross", one, other) as first, staged("cross", other, one) as second:
        deadlock, = attach(first, second)["deadlocks"]
    assert {thread["tid"]: thread["held_by"] for thread in deadlock["threads"]} == {
        first.pid: second.pid, second.pid: first.pid}


def test_sleep_with_another_lock_after_a_refusal_is_no_wait(tmp_path):
    with staged("hold", "flock", tmp_path / "0"), staged("hold", "flock", tmp_path / "2"):
        report, facts = play("second_choice", tmp_path)
    (polled,) = [lock for lock in report["locks"] if lock["type"] == "flock"]
    assert polled["name"] == str(tmp_path / "2")
    assert polled["wait_total_ns"] == pytest.approx(facts["polled_s"] * 1e9, rel=0.15)


def test_sleep_that_begins_after_the_release_is_the_pollers_own_delay(tmp_path):
    report, facts = play("just_too_early", tmp_path / "lock")
    lock = report["locks"][0]
    assert lock["wait_total_ns"] == pytest.approx(facts["slept_s"] * 1e9, rel=0.15)
    assert 0.99 < lock["wakeup_ns"] / lock["wait_total_ns"] <= 1


@pytest.mark.parametrize("undo", ["plain", "undo"])
def test_semaphore_that_only_signals_is_idle(undo):
    report, _ = play("signal", undo)
    assert "sysv_sem" not in {lock["type"] for lock in report["locks"]}
    assert "sysv_sem" in {wait["type"] for wait in report["idle_waits"]}


def test_semaphore_with_one_waiter_and_a_holder_that_never_waits_is_a_lock():
    report, facts = play("semaphore")
    lock = report["locks"][0]
    assert (lock["type"], lock["name"]) == ("sysv_sem", f"semaphore 1 of set {facts['set']}")
    assert 0.9 < share_of(lock, facts["holder"]) <= 1


@pytest.mark.alone
@pytest.mark.parametrize("journal", ["delete", "wal"])
@pytest.mark.parametrize("writers", ["processes", "threads"])
def test_sqlite_busy_handler_has_its_database_and_its_holder(writers, journal, tmp_path):
    path = tmp_path / "orders.db"
    report, facts = play("sqlite", path, journal, writers)
    lock = report["locks"][0]
    assert (lock["type"], lock["name"]) == ("sqlite_busy", str(path))
    assert lock["wait_total_ns"] == pytest.approx(facts["waited_s"] * 1e9, rel=0.1)
    blame_ns = {tid: sum(row["blame_ns"] for row in lock["holders"] if row["tid"] == tid)
                for tid in {row["tid"] for row in lock["holders"]}}
    assert blame_ns[facts["holder"]] > 0.9 * sum(blame_ns.values())
    assert blame_ns[facts["holder"]] > 0.7 * lock["wait_total_ns"]
