"""Targets in containers, and lockprof in one."""

import contextlib
import functools
import json
import os
import shlex
import subprocess
import time

import pytest

import awkward
import harness
from awkward import build, lock, own, waiter

# The program is opened first, as the new /tmp may hide it. Then it exists only in the container.
ENTER = 'exec 3<"$0"; mount -t tmpfs none /tmp; cp /dev/fd/3 /tmp/inside; exec /tmp/inside "$@"'
CONTAINER = ["unshare", "--user", "--map-root-user", "--pid", "--mount", "--kill-child",
             "sh", "-c", ENTER]


def cycles(report):
    return sorted(sorted((thread["tid"], thread["held_by"]) for thread in deadlock["threads"])
                  for deadlock in report["deadlocks"] if deadlock["kind"] == "cycle")


def pairs(*couples):
    return sorted([(min(couple), max(couple)), (max(couple), min(couple))] for couple in couples)


@functools.cache
def twins():
    """Two containers, whose ids are the same inside. The second has a corrupt perf map."""
    with contextlib.ExitStack() as stack:
        pids, couples = [], []
        for map_prefix in ("", "zz \xff\n12 \n"):
            outer = stack.enter_context(awkward.ready(*CONTAINER, build("stuck"), map_prefix))
            (pid,) = awkward.children(outer.pid)
            pids.append(pid)
            threads = set(map(int, os.listdir(f"/proc/{pid}/task"))) - {pid}
            couples += [awkward.children(pid), list(threads)]
        for tid in sum(couples, []):
            awkward.await_state(tid, "S")
        return awkward.attach(*pids, *couples[0], *couples[2]), pids, couples


def test_container_is_read_through_its_own_files_and_reported_by_our_ids():
    report, pids, _ = twins()
    found = awkward.locks(report, "jit_lock")
    assert sorted(entry["pid"] for entry in found) == sorted(pids)
    for entry in found:
        assert own(waiter(entry)) == ["stall", "called_back", "Shop.buy", "interpret", "main"]
    assert sum("perf-1.map is corrupt" in warning for warning in report["warnings"]) == 1


def test_owners_are_translated_within_each_container():
    report, _, couples = twins()
    assert cycles(report) == pairs(*couples)
    assert len(report["deadlocks"]) == 4


def test_command_that_starts_a_container_and_is_gone_by_the_report():
    script = """coproc { exec "$@"; }; read -r _ <&"${COPROC[0]}"
                sleep 0.5; kill -KILL $!; sleep 0.1"""
    report, _ = awkward.trace("bash", "-c", script, "bash", *CONTAINER, build("stuck"))
    found = lock(report, "jit_lock")
    assert found["pid"] > 1
    assert own(waiter(found)) == ["stall", "called_back", "Shop.buy", "interpret", "main"]


def run_inside(script, *flags):
    with harness.started(["unshare", "--pid", "--mount", "--kill-child", *flags, "sh", "-c",
                          script]) as process:
        stdout, stderr = process.communicate(timeout=harness.TIMEOUT_S)
    return process.returncode, stdout, stderr


def test_lockprof_in_a_pid_namespace_uses_its_ids(tmp_path):
    os.mkfifo(tmp_path / "ready")
    status, stdout, stderr = run_inside(f"""
        exec 3<{shlex.quote(build("stuck"))} 4<{shlex.quote(str(harness.LOCKPROF))} \
            5<>{shlex.quote(str(tmp_path / "ready"))}
        mount -t tmpfs none /tmp; cp /dev/fd/3 /tmp/stuck; cp /dev/fd/4 /tmp/lockprof
        /tmp/stuck >&5 & read -r _ <&5
        children=$(cat /proc/$!/task/$!/children)
        echo $! $children $(ls /proc/$!/task | grep -vx $!)
        /tmp/lockprof --json -d 0.2 -p $(echo $! $children | tr ' ' ,)""", "--mount-proc")
    assert status == 0, stderr
    ids, text = stdout.split("\n", 1)
    pid, *others = map(int, ids.split())
    report = json.loads(text)
    assert lock(report, "jit_lock")["pid"] == pid
    assert "Shop.buy" in own(waiter(lock(report, "jit_lock")))
    assert cycles(report) == pairs(others[:2], others[2:])


@pytest.mark.parametrize("target", ["-- true", "-p 1"])
def test_proc_of_another_pid_namespace_is_refused(target):
    status, stdout, stderr = run_inside(f"{shlex.quote(str(harness.LOCKPROF))} -d 0.1 {target}")
    assert (status, stdout, stderr.count("\n")) == (1, "", 1)
    assert "another PID namespace" in stderr and "mount" in stderr


def trace_with_shifted_clocks(shift_s, pid, *options):
    return json.loads(subprocess.check_output(
        ["unshare", "--time", "--fork", "--kill-child", f"--monotonic={shift_s}",
         f"--boottime={shift_s}", harness.LOCKPROF, "--json", "-d", "0.5", "-p", str(pid),
         *options], timeout=harness.TIMEOUT_S))


def test_in_a_time_namespace_that_is_ahead_a_busy_lock_is_not_stuck():
    with harness.started(harness.workload_command("sleepy_mutex", seconds=10)) as process:
        harness.await_threads(process, 2)
        report = trace_with_shifted_clocks(100000, process.pid, "--fail-on-stuck")
    assert report["duration_ns"] == pytest.approx(0.5e9, rel=0.05)
    assert 0 < lock(report, "journal_lock")["wait_max_ns"] < report["duration_ns"]


def test_in_a_time_namespace_that_is_behind_waits_and_perf_maps_are_read():
    """Its clocks start near 0, so that by them the target began before the boot."""
    with awkward.ready(*CONTAINER, build("stuck"), "") as outer:
        (pid,) = awkward.children(outer.pid)
        time.sleep(1)
        report = trace_with_shifted_clocks(-int(time.monotonic()), pid)
    found = lock(report, "jit_lock")
    assert report["duration_ns"] == pytest.approx(0.5e9, rel=0.05)
    assert found["wait_total_ns"] == pytest.approx(0.5e9, rel=0.05)
    assert "Shop.buy" in own(waiter(found))
