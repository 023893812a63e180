"""Families of locks, locks behind a wrapper, and --children."""

import json
import shlex
import subprocess
import time

import pytest

import harness
from awkward import build

WORKLOAD = shlex.join(harness.workload_command("sleepy_mutex", seconds=60))


def offline(*args):
    return subprocess.run([harness.LOCKPROF, *map(str, args)], capture_output=True, text=True,
                          check=True).stdout


def record(path, *args):
    subprocess.run([harness.LOCKPROF, "record", "-o", path, *args], capture_output=True,
                   check=True, timeout=harness.TIMEOUT_S)
    return offline("report", path), json.loads(offline("report", "--json", path))


def await_workload(pid_file):
    deadline = time.monotonic() + harness.TIMEOUT_S
    while not (pid_file.exists() and pid_file.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return int(pid_file.read_text())


def test_shards_outrank_a_lock_that_is_hotter_than_each(tmp_path):
    text, report = record(tmp_path / "run", "--", build("shards"), "spread")
    family = report["families"][0]
    members = [lock["wait_total_ns"] for lock in report["locks"] if lock["family"] == family["id"]]
    assert (report["locks"][0]["name"], report["locks"][0]["family"]) == ("decoy_lock", None)
    assert (family["lock_count"], len(members)) == (16, 16)
    assert (family["wait_total_ns"], family["hottest_ns"]) == (sum(members), max(members))
    assert "#1 mutex in acquire" in text and "(16 locks, hottest " in text


def test_two_locks_behind_a_wrapper_are_named_by_their_callers(tmp_path):
    _, report = record(tmp_path / "run", "--", build("shards"), "wrapper")
    assert [(lock["name"], lock["family"]) for lock in report["locks"][:2]] == [
        ("mutex in use_users", None), ("mutex in use_orders", None)]


def test_one_global_in_many_processes_is_one_row_with_their_own_total():
    once = shlex.join(harness.workload_command("sleepy_mutex", seconds=0.1))
    output, stdout, _ = harness.lockprof("--json", "--", "sh", "-c", "; ".join([once] * 8))
    family = json.loads(output)["families"][0]
    truth_ns = sum(int(truth["wait_ns"]) for truth in harness.parse_truth(stdout)
                   if truth.get("lock") == "journal_lock")
    assert (family["name"], family["lock_count"]) == ("journal_lock", 8)
    assert family["wait_total_ns"] == pytest.approx(truth_ns, rel=0.05)


def test_children_adds_descendants_present_and_future_and_no_others(tmp_path):
    go = tmp_path / "go"
    # A grandchild that runs already, and an orphan that starts later.
    script = (f"({WORKLOAD} & echo $! > {tmp_path}/early; wait) & "
              f"until [ -e {go} ]; do sleep 0.02; done; "
              f"({WORKLOAD} & echo $! > {tmp_path}/late); wait")
    with harness.started(["sh", "-c", WORKLOAD]), harness.started(["sh", "-c", script]) as parent:
        early = await_workload(tmp_path / "early")
        with harness.tracing("--json", "-p", str(parent.pid), "--children") as terminal:
            go.touch()
            late = await_workload(tmp_path / "late")
            time.sleep(0.5)
            terminal.press_ctrl_c()
            report = json.loads(terminal.finish())
    found = [lock for lock in report["locks"] if lock["name"] == "journal_lock"]
    assert sorted(lock["pid"] for lock in found) == sorted([early, late])
    for lock in found:
        assert "journal_append" in harness.functions(lock["holders"][0]["stack"])
    assert report["untraced_children"] == 0


def test_a_recording_without_the_children_says_so_near_the_top(tmp_path):
    script = f"({WORKLOAD} & echo $! > {tmp_path}/pid; wait); true"
    with harness.started(["sh", "-c", script]) as parent:
        await_workload(tmp_path / "pid")
        text, report = record(tmp_path / "run", "-p", str(parent.pid), "--no-children", "-d",
                              "0.2")
    assert report["untraced_children"] == 2
    assert "2 child processes" in text.splitlines()[1] and "Next: lockprof --children" in text


@pytest.mark.parametrize("args", [["--children"], ["--children", "-p", "1", "-t", "1"],
                                  ["report", "--children", "-p", "1", "absent"]])
def test_children_needs_a_live_process(args):
    result = subprocess.run([harness.LOCKPROF, *args], capture_output=True, text=True,
                            timeout=harness.TIMEOUT_S)
    assert result.returncode == 2 and "--children" in result.stderr
