"""Kills, stops, reused pids and scarce resources."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import awkward
import harness
from harness import LOCKPROF, TIMEOUT_S, workload_command

BPFTOOL = shutil.which("bpftool") or "/usr/sbin/bpftool"
KILLS = 6


def run(*command, **options):
    return subprocess.run([*map(str, command)], text=True, timeout=TIMEOUT_S, **{
        "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options})


def eventually(is_true):
    deadline = time.monotonic() + TIMEOUT_S
    while not is_true():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def user_locks(report):
    return {(lock["name"], lock["pid"]) for lock in report["locks"] if lock["layer"] == "user"}


@pytest.fixture
def sleepy():
    with harness.started(workload_command("sleepy_mutex", seconds=TIMEOUT_S)) as process:
        harness.await_threads(process, 4)
        yield process


def objects_held_by(pid):
    infos = "".join(path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir())
    return set(re.findall(r"^(prog|map|link)_id:\s+(\d+)", infos, re.M))


def loaded_objects():
    return {(kind, number) for kind in ("prog", "map", "link")
            for number in re.findall(r"^(\d+): ", run(BPFTOOL, kind, "show").stdout, re.M)}


def living(session):
    """The name and state of each process in a session."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            head, _, tail = path.read_text().rpartition(") ")
            state, _, _, its_session = tail.split()[:4]
            if int(its_session) == session and state != "Z":
                found.append((head.partition("(")[2], state))
    return found


def kill_after(delay_s, command):
    """Returns the BPF objects that lockprof had. It is stopped first, so that none is missed."""
    with harness.started(command) as process:
        time.sleep(delay_s)
        os.kill(process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        held = objects_held_by(process.pid)
        process.kill()
        process.wait()
    return held, process.pid


@pytest.mark.parametrize("target", ["process", "command"])
def test_sigkill_at_any_moment_leaves_nothing_loaded_and_nothing_stopped(sleepy, target):
    command = [str(LOCKPROF), *(["-d", "0.1", "-p", str(sleepy.pid)] if target == "process" else
                                ["--", *workload_command("sleepy_mutex", seconds=0.1)])]
    began = time.monotonic()
    assert run(*command).returncode == 0
    whole_s = time.monotonic() - began
    kills = [kill_after(whole_s * (i + 0.5) / KILLS, command) for i in range(KILLS)]
    held = set().union(*(objects for objects, _ in kills))
    assert held
    eventually(lambda: not held & loaded_objects())
    eventually(lambda: not any(living(session) for _, session in kills))
    assert living(sleepy.pid) in ([("sleepy_mutex", "S")], [("sleepy_mutex", "R")])


def pause(process, seconds):
    process.send_signal(signal.SIGSTOP)
    awkward.await_state(process.pid, "T")
    time.sleep(seconds)
    process.send_signal(signal.SIGCONT)


def test_a_stopped_target_waits_for_no_lock_and_is_off_the_cpu(sleepy):
    pid = str(sleepy.pid)
    with harness.tracing("--json", "-p", pid) as locks, \
            harness.tracing("--json", "--offcpu", "--state", "T", "-p", pid) as times:
        pause(sleepy, 0.5)
        time.sleep(0.1)
        sleepy.kill()
        report, stopped = json.loads(locks.finish()), json.loads(times.finish())
    lock = awkward.lock(report, "journal_lock")
    assert report["deadlocks"] == []
    assert 0 < lock["wait_total_ns"] <= 4 * (report["duration_ns"] - 0.45e9)
    assert 5 * 0.45e9 <= sum(row["time_ns"] for row in stopped["stacks"])


def test_what_a_stopped_lockprof_misses_is_counted(monkeypatch):
    """Each new process has sums of its own, which overflow the tables and then the ring."""
    monkeypatch.setenv("LOCKPROF_RING_KB", "4")
    script = ("kill -STOP $PPID; for i in $(seq 40); do "
              f"{shlex.join(workload_command('sleepy_mutex', '-t', '16', seconds=0.2))} & done; "
              "wait; kill -CONT $PPID")
    output, stdout, _ = harness.lockprof("--json", "--", "sh", "-c", script)
    report = json.loads(output)
    truth_ns = sum(int(truth["wait_ns"]) for truth in harness.parse_truth(stdout))
    joins_ns = 40 * report["duration_ns"]
    found_ns = (sum(lock["wait_total_ns"] for lock in report["locks"] + report["idle_waits"])
                + report["lost"]["wait_ns"])
    assert report["lost"]["stacks"] and report["lost"]["wait_ns"] > 0.1 * truth_ns
    assert 0.9 * truth_ns <= found_ns <= 1.1 * truth_ns + joins_ns


@pytest.mark.parametrize("size", ["", "2", "12", "4k", "2097152"])
def test_a_ring_of_a_wrong_size_is_refused(size):
    result = run("env", f"LOCKPROF_RING_KB={size}", LOCKPROF, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (2, "")
    assert re.fullmatch("lockprof: LOCKPROF_RING_KB: .*power of two.*\n", result.stderr)


def as_pid(pid, workload, seconds):
    return shlex.join([awkward.build("as_pid"), str(pid),
                       *workload_command(workload, seconds=seconds)]) + " >&2"


def in_pid_namespace(script, folder):
    result = run("unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", script,
                 cwd=folder)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_two_programs_that_have_one_pid_in_turn_keep_their_own_names(tmp_path):
    both = f"{as_pid(500, 'sleepy_mutex', 0.2)} && {as_pid(500, 'mutex_kinds', 0.2)}"
    report = in_pid_namespace(shlex.join([str(LOCKPROF), "--json", "--", "sh", "-c", both]),
                              tmp_path)
    assert user_locks(report) == {("journal_lock", 500), ("config_lock", 500)}


@pytest.mark.parametrize("option", ["-p", "-t"])
def test_a_stranger_that_gets_a_dead_targets_pid_is_not_traced(option, tmp_path):
    lockprof = shlex.quote(str(LOCKPROF))
    report = in_pid_namespace(f"""
        {as_pid(500, 'sleepy_mutex', TIMEOUT_S)} & first=$!
        sleep {TIMEOUT_S} & second=$!
        until [ -e /proc/500 ]; do sleep 0.01; done
        {lockprof} record --offcpu -o run -i 50ms {option} 500,$second >&2 &
        until [ -e run ]; do sleep 0.01; done
        kill 500; wait $first || true
        {as_pid(500, 'mutex_kinds', 0.2)}
        kill $second; wait
        {lockprof} report --json run""", tmp_path)
    modules = {frame["module"] for row in report["stacks"] for frame in row["stack"]}
    assert {row["comm"] for row in report["stacks"]} == {"sleepy_mutex", "sleep"}
    assert "sleepy_mutex" in modules and "mutex_kinds" not in modules


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("faults") / "run"
    assert run(LOCKPROF, "record", "-o", path, "--",
               *workload_command("sleepy_mutex", seconds=0.1)).returncode == 0
    return path


@pytest.mark.parametrize("form", ["-v", "--json", "--csv", "--folded", "--svg", "--html", "--pprof",
                                  "--dot", "--callgrind", "--timeline"])
def test_each_format_is_quiet_at_a_closed_pipe_and_fails_at_a_full_disk(recording, form):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, open("/dev/full", "w") as disk:
        closed, full = (run(LOCKPROF, "report", "-q", form, recording, stdout=file)
                        for file in (pipe, disk))
    assert (closed.returncode, full.returncode) == (0, 1)
    assert "pipe" not in closed.stderr and full.stderr.count("No space left") == 1


def with_descriptors(limit, *args):
    return run("prlimit", f"--nofile={limit}", LOCKPROF, "--json", *args)


def least_descriptors():
    return int(with_descriptors(32, "--", "true").stderr.split()[-1])


@pytest.mark.parametrize("limit", [4, 7, 8, 28, 56])
def test_too_few_descriptors_are_one_line_with_the_remedy(limit):
    result = with_descriptors(limit, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(r"lockprof: .*ulimit -[an].*\n", result.stderr)


def test_as_many_descriptors_as_it_asks_for_are_enough(sleepy):
    result = with_descriptors(least_descriptors(), "-d", "0.1", "-p", sleepy.pid)
    lock = awkward.lock(json.loads(result.stdout), "journal_lock")
    assert "journal_append" in awkward.own(awkward.waiter(lock)) and "ulimit" not in result.stderr


def test_running_out_of_descriptors_later_is_a_warning(tmp_path):
    limit = least_descriptors()
    for i in range(limit):
        shutil.copy("/bin/sleep", tmp_path / f"sleep{i}")
    result = with_descriptors(limit, "--offcpu", "--", "sh", "-c",
                              'for program in "$0"/*; do "$program" 0.3 & done; wait', tmp_path)
    assert result.returncode == 0
    assert any("ulimit -n" in warning for warning in json.loads(result.stdout)["warnings"])


@pytest.mark.alone
def test_no_allowance_of_locked_memory_is_needed(sleepy):
    result = run("prlimit", "--memlock=0", "setpriv", "--bounding-set=-ipc_lock,-sys_resource",
                 LOCKPROF, "--json", "-d", "0.1", "-p", sleepy.pid)
    assert result.returncode == 0, result.stderr
    assert user_locks(json.loads(result.stdout)) == {("journal_lock", sleepy.pid)}
