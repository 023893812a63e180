"""lockprof record on real processes, and report and diff on what it writes."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from harness import LOCKPROF, TIMEOUT_S, built, started, workload_command

NOBODY = 65534


@pytest.fixture
def folder():
    """One that an ordinary user can read but not write, with a copy of lockprof in it."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        shutil.copy(built(LOCKPROF), name)
        yield Path(name)


@pytest.fixture(autouse=True)
def as_if_through_sudo(monkeypatch):
    monkeypatch.setenv("SUDO_UID", str(NOBODY))
    monkeypatch.setenv("SUDO_GID", str(NOBODY))


def run(*command, status=0, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            timeout=TIMEOUT_S, umask=0o022, **options)
    assert result.returncode == status, result.stderr
    return result


def as_user(folder, *args, status=0):
    return run(folder / "lockprof", *args, status=status, cwd=folder, user=NOBODY, group=NOBODY,
               extra_groups=[])


def report(folder, *args):
    return json.loads(as_user(folder, "report", "--json", *args).stdout)


def build(folder, *flags):
    run("gcc", "-g", "-pthread", *flags, Path(__file__).parent / "programs" / "spike.c", "-o",
        folder / "spike")
    return folder / "spike"


def locks(document):
    return {lock["name"]: lock for lock in document["locks"]}


def wait_s(document, name):
    return locks(document).get(name, {"wait_total_ns": 0})["wait_total_ns"] / 1e9


def test_a_recording_agrees_with_a_live_report_of_the_same_run(folder):
    program = build(folder)
    run(LOCKPROF, "-o", folder / "live.json", "--",
        LOCKPROF, "record", "-i", "0.2", "-o", folder / "run", "--", program, 1, 0, 1)
    program.unlink()
    live = locks(json.loads((folder / "live.json").read_text()))
    recorded = locks(report(folder, "run"))
    for name, function in ("burst_lock", "burst"), ("steady_lock", "steady"):
        for key in "address", "pid", "type", "contended":
            assert recorded[name][key] == live[name][key]
        for key in "wait_total_ns", "wait_max_ns":
            assert recorded[name][key] == pytest.approx(live[name][key], rel=0.05)
        for role in "waiters", "holders":
            stacks = [[frame for frame in side[name][role][0]["stack"] if not frame["kernel"]]
                      for side in (recorded, live)]
            assert stacks[0] == stacks[1]
            assert function in [frame["function"] for frame in stacks[0]]


def test_a_spike_is_in_its_slice_and_can_be_isolated(folder):
    run(LOCKPROF, "record", "-o", folder / "run", "--", build(folder), 10, 6, 7)
    series = run("sqlite3", folder / "run",
                 "SELECT slice FROM waits JOIN locks ON locks.id = lock WHERE name = 'burst_lock' "
                 "GROUP BY slice ORDER BY sum(wait_ns) DESC").stdout.split()
    assert series[0] == "7" and set(series) <= {"6", "7", "8"}
    spike = report(folder, "run", "--from", "6", "--to", "7")
    assert report(folder, "run")["locks"][0]["name"] == "steady_lock"
    assert spike["locks"][0]["name"] == "burst_lock"
    assert spike["duration_ns"] == pytest.approx(1e9, rel=0.2)
    assert wait_s(spike, "burst_lock") == pytest.approx(1, rel=0.3)
    assert wait_s(report(folder, "run", "--to", "6"), "burst_lock") < 0.2
    assert wait_s(report(folder, "run", "--from", "8"), "burst_lock") == 0
    begins_s = run("sqlite3", folder / "run",
                   "SELECT begin_ns / 1e9 FROM long_waits JOIN locks ON locks.id = lock "
                   "WHERE name = 'burst_lock'").stdout.split()
    assert begins_s and all(6 <= float(begin_s) < 7.5 for begin_s in begins_s)


@pytest.mark.alone
def test_diff_puts_the_fixed_lock_first(folder):
    run(LOCKPROF, "record", "-o", folder / "old", "--", build(folder), 0.6, 0, 0.6)
    run(LOCKPROF, "record", "-o", folder / "new", "--", build(folder, "-DFIXED"), 1.2, 0, 1.2)
    addresses = {locks(report(folder, name))["steady_lock"]["address"] for name in ("old", "new")}
    assert len(addresses) == 2
    changes = json.loads(as_user(folder, "diff", "old", "new", "--json").stdout)
    fixed, steady = changes["locks"][0], locks(changes)["steady_lock"]
    assert fixed["name"] == "burst_lock"
    assert fixed["after_ns_per_s"] < fixed["before_ns_per_s"] / 20
    for kept in steady, steady["waiters"][0], steady["holders"][0]:
        assert kept["after_ns_per_s"] == pytest.approx(kept["before_ns_per_s"], rel=0.5)
    better = as_user(folder, "diff", "old", "new", "--fail-over", "0.4").stdout.split("Better\n")[1]
    assert better.splitlines()[1].endswith("burst_lock")
    assert "burst_lock" in as_user(folder, "diff", "new", "old", "--fail-over", "0.4",
                                   status=3).stderr


def test_a_recording_reads_while_it_runs_and_after_a_kill(folder):
    path = folder / "run"
    with started(workload_command("sleepy_mutex", seconds=TIMEOUT_S)) as workload, started(
            [built(LOCKPROF), "record", "-o", str(path), "-i", "0.1", "-p",
             str(workload.pid)]) as recorder:
        seen_ns = 0
        while seen_ns < 3e8:
            assert recorder.poll() is None, recorder.stderr.read()
            time.sleep(0.05)
            seen_ns = report(folder, "run")["duration_ns"] if path.exists() else 0
        second = run(LOCKPROF, "record", "-o", path, "--", "true", status=1)
        assert "another lockprof is recording" in second.stderr
        recorder.send_signal(signal.SIGKILL)
        recorder.wait()
    document = report(folder, "run")
    assert document["duration_ns"] >= seen_ns and document["locks"][0]["wait_total_ns"] > 1e8
    assert any("incomplete" in warning for warning in document["warnings"])
    assert sorted(os.listdir(folder)) == ["lockprof", "run", "run-shm", "run-wal"]
    run(LOCKPROF, "record", "--offcpu", "-o", path, "--", "sleep", "0.1")
    assert sorted(os.listdir(folder)) == ["lockprof", "run"]
    assert report(folder, "run")["mode"] == "offcpu"


def test_watch_counts_and_deletes_a_log_with_its_recording(folder):
    old = folder / "watch-20010101T000000.000Z.lockprof"
    for suffix, size_bytes in ("", 4096), ("-wal", 1 << 20), ("-shm", 4096):
        Path(f"{old}{suffix}").write_bytes(bytes(size_bytes))
    run(LOCKPROF, "watch", "--listen", "0", "--dir", folder, "--max-disk", "1M", "--", "true")
    new, = folder.glob("watch-*")
    assert new.suffix == ".lockprof" and new != old


def test_a_full_disk_leaves_one_readable_file(folder):
    (folder / "disk").mkdir()
    script = ('mount -t tmpfs -o size=220k tmpfs disk || exit; "$@"; status=$?; '
              'cp -a disk/. saved; exit $status')
    result = run("unshare", "--mount", "sh", "-c", script, "sh", LOCKPROF, "record", "-i", "20ms",
                 "-o", "disk/run", "--", *workload_command("sleepy_mutex", seconds=30),
                 status=1, cwd=folder)
    assert "No space left" in result.stderr and "can be read up to slice" in result.stderr
    assert os.listdir(folder / "saved") == ["run"]
    document = report(folder, "saved/run")
    assert document["locks"] and any("incomplete" in warning for warning in document["warnings"])
    assert run("sqlite3", folder / "saved/run", "PRAGMA integrity_check").stdout == "ok\n"


def test_a_file_is_replaced_only_by_a_run_that_starts(folder):
    path = folder / "run"
    path.write_text("precious")
    path.chmod(0o604)
    (folder / "link").symlink_to("run")
    run(LOCKPROF, "record", "-o", path, "--", folder / "absent", status=127)
    assert path.read_text() == "precious"
    run(LOCKPROF, "record", "--offcpu", "-o", folder / "link", "--",
        "sh", "-c", "sleep 0.2; exit 7", status=7)
    assert sorted(os.listdir(folder)) == ["link", "lockprof", "run"]
    assert (folder / "link").is_symlink() and path.stat().st_mode & 0o777 == 0o600
    document = report(folder, "run")
    assert not any("incomplete" in warning for warning in document["warnings"])
    assert sum(row["time_ns"] for row in document["stacks"] if row["reason"] == "sleep") >= 1.9e8
