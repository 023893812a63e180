"""The targets and limits that work in the kernel: -G, -u, --comm, -C, -D, -m and --max-events."""

import contextlib
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

import harness
import sandbox
import validate

OWN_UID = 3_000_000 + os.getpid()  # no one else's
OWN_NAME = sandbox.cgroup_name()


def endless(workload, *args):
    return harness.workload_command(workload, *args, seconds=10 * harness.TIMEOUT_S)


def trace(*args):
    return json.loads(harness.lockprof("--json", *map(str, args))[0])


def user_locks(report):
    return {(lock["name"], lock["pid"]) for lock in report["locks"] if lock["layer"] == "user"}


def assert_has_holder(report, function):
    holder = validate.largest(report["locks"][0]["holders"], "blame_ns")
    assert function in harness.functions(holder["stack"])


@contextlib.contextmanager
def running(command, threads=4):
    with harness.started(command) as process:
        harness.await_threads(process, threads)
        yield process


@pytest.fixture
def bystander():
    with running(endless("mutex_kinds")) as process:
        yield process


@pytest.fixture
def cgroup():
    """A cgroup of our own with one inside it: the name of the outer, and its folder."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    folder = Path(next(mount[1] for mount in mounts if mount[2] == "cgroup2")) / OWN_NAME
    (folder / "inner").mkdir(parents=True)
    yield f"/{OWN_NAME}", folder
    for each in (folder / "inner", folder):
        while "populated 1" in (each / "cgroup.events").read_text():
            time.sleep(0.01)
        each.rmdir()


def test_cgroup_takes_in_nested_cgroups_and_nothing_else(cgroup, bystander):
    name, folder = cgroup
    with running(endless("sleepy_mutex")) as process:
        (folder / "inner/cgroup.procs").write_text(str(process.pid))
        for spelling in (name, folder):
            report = trace("-G", spelling, "-d", 0.3, "--by", "cgroup")
            assert user_locks(report) == {("journal_lock", process.pid)}
            assert [group["key"] for group in report["groups"]] == [f"{name}/inner"]
    assert_has_holder(report, "journal_append")


def test_process_counts_while_it_is_in_the_cgroup(cgroup):
    name, folder = cgroup
    with running(endless("sleepy_mutex")) as process:
        with harness.tracing("--json", "-G", name) as terminal:
            time.sleep(0.5)
            (folder / "cgroup.procs").write_text(str(process.pid))
            joined = time.monotonic()
            time.sleep(0.5)
            (folder.parent / "cgroup.procs").write_text(str(process.pid))
            inside_s = time.monotonic() - joined
            time.sleep(1)
            terminal.press_ctrl_c()
            report = json.loads(terminal.finish())
    # At most all four threads wait; two or more do, so the whole trace would give over 4 s.
    assert 0 < report["locks"][0]["wait_total_ns"] < 4 * (inside_s + 0.3) * 1e9


def test_missing_cgroup_is_one_line():
    with harness.started([harness.LOCKPROF, "-G", "/no/such/group"]) as process:
        _, stderr = process.communicate(timeout=harness.TIMEOUT_S)
    assert process.returncode == 1
    (line,) = stderr.splitlines()
    assert "/no/such/group" in line and "/proc/PID/cgroup" in line


def test_uid_selects_that_users_threads(bystander):
    program, *args = endless("sleepy_mutex")
    # By descriptor, since another user may not reach the build folder.
    script = (f'exec 3<"$0"; exec setpriv --reuid={OWN_UID} /proc/self/fd/3 "$@"')
    with running(["sh", "-c", script, program, *args]) as process:
        assert user_locks(trace("-u", OWN_UID, "-d", 0.3)) == {("journal_lock", process.pid)}


def test_comm_finds_a_program_that_starts_later(tmp_path, bystander):
    program, *args = harness.workload_command("sleepy_mutex", seconds=0.3)
    copy = shutil.copy(program, tmp_path / OWN_NAME)
    with harness.tracing("--json", "--comm", OWN_NAME) as terminal:
        with harness.started([copy, *args]) as process:
            (truth,) = harness.parse_truth(process.communicate()[0])
        terminal.press_ctrl_c()
        report = json.loads(terminal.finish())
    assert user_locks(report) == {("journal_lock", process.pid)}
    assert report["locks"][0]["wait_total_ns"] == pytest.approx(int(truth["wait_ns"]), rel=0.03)


def test_comm_of_one_thread_counts_it_alone_and_still_finds_its_holders():
    script = ("import threading, time\n"
              "def work(name):\n"
              "    open('/proc/thread-self/comm', 'w').write(name)\n"
              "    while True: pass\n"
              f"for name in ('other', '{OWN_NAME}'):\n"
              "    threading.Thread(target=work, args=[name]).start()\n")
    with running(["/usr/bin/python3", "-c", script], threads=2):
        report = trace("--comm", OWN_NAME, "-d", 0.5, "--by", "thread")
    (group,) = report["groups"]
    assert OWN_NAME in group["key"]
    assert validate.blame_ns(report["locks"][0]["holders"]) > 0


def test_comm_of_one_thread_finds_a_holder_that_starts_late_in_a_recording(tmp_path):
    """By then the recording has once forgotten what it has seen."""
    script = ("import sys, threading\n"
              "def work(name):\n"
              "    open('/proc/thread-self/comm', 'w').write(name)\n"
              "    while True: pass\n"
              f"threading.Thread(target=work, args=['{OWN_NAME}']).start()\n"
              "threading.Event().wait(5)\n"
              "threading.Thread(target=work, args=['late']).start()\n"
              "threading.Event().wait()\n")
    recording = str(tmp_path / "run.lockprof")
    with running(["/usr/bin/python3", "-c", script], threads=1):
        subprocess.run([harness.LOCKPROF, "record", "-o", recording, "--comm", OWN_NAME, "-d", "6",
                        *harness.HOOKED], check=True, timeout=harness.TIMEOUT_S)
    report = json.loads(subprocess.check_output([harness.LOCKPROF, "report", "--json", recording]))
    lock = report["locks"][0]
    assert validate.blame_ns(lock["holders"]) > 0.5 * lock["wait_total_ns"]


def test_cpu_counts_the_waits_that_begin_there():
    here, elsewhere = sorted(os.sched_getaffinity(0))[:2]
    with running(["taskset", "-c", str(here), *endless("sleepy_mutex")]) as process:
        assert user_locks(trace("-p", process.pid, "-C", here, "-d", 0.2))
        assert not user_locks(trace("-p", process.pid, "-C", elsewhere, "-d", 0.2))


def test_delay_leaves_out_the_start_and_still_follows_descendants():
    early = " ".join(harness.workload_command("mutex_kinds", seconds=0.1))
    late = " ".join(endless("sleepy_mutex"))
    report = trace("-D", 1, "-d", 0.3, "--", "sh", "-c",
                   f"{early}; {late} & trap 'kill $!; exit 0' TERM; wait")
    assert [name for name, _ in user_locks(report)] == ["journal_lock"]
    assert report["locks"][0]["wait_total_ns"] <= 4 * report["duration_ns"]
    assert_has_holder(report, "journal_append")


def test_max_events_ends_the_trace_at_that_many_waits():
    with running(endless("sleepy_mutex")) as process:
        report = trace("-p", process.pid, "--max-events", 50)
    waits = report["locks"] + report["idle_waits"]
    counted = sum(lock["contended"] for lock in waits)
    assert 50 <= counted <= 50 + sum(lock["in_progress"] for lock in waits) + 2


@pytest.mark.alone
def test_min_wait_drops_short_waits_and_keeps_the_holders_of_the_rest():
    report = harness.launch("ledger", options=["-m", "4ms"], seconds=0.5).report
    assert all(lock["wait_avg_ns"] >= 4e6 for lock in report["locks"] if lock["contended"])
    assert_has_holder(report, "ledger_archive")


def test_slices_add_up_to_the_whole():
    """Most of this workload's waiting is in acquisitions that span several slices."""
    output, stdout, _ = harness.lockprof("--json", "-i", "30ms", "--",
                                         *harness.workload_command("starvation", seconds=0.6))
    slices = [json.loads(line) for line in output.splitlines()]
    locks = [lock for part in slices for lock in part["locks"] if lock["layer"] == "user"]
    (truth,) = harness.parse_truth(stdout)
    assert len(slices) > 3
    assert sum(lock["wait_total_ns"] for lock in locks) == pytest.approx(int(truth["wait_ns"]),
                                                                         rel=0.03)
    assert sum(lock["contended"] for lock in locks) == pytest.approx(int(truth["contended"]), abs=2)
