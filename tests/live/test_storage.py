"""The kernel's locks of files and file systems: journals, folios and file positions."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

import awkward
import harness
import validate
from awkward import build, holder, own, waiter

FILE_BYTES = 1000 * 4096


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    """A file system whose device is the file `image` beside it. Only the tests see it mounted."""
    folder = tmp_path_factory.mktemp("disk")
    image, mount = folder / "image", folder / "mount"
    mount.mkdir()
    subprocess.run(["mkfs.ext4", "-q", "-b", "4096", "-E", "lazy_itable_init=0", image, "64M"],
                   check=True)
    subprocess.run(["mount", "-o", "loop", image, mount], check=True)
    yield mount
    subprocess.run(["umount", "--lazy", mount], check=True)


@pytest.fixture
def table(disk):
    with open(disk / "table.db", "wb") as file:
        file.write(b"x" * FILE_BYTES)
        file.flush()
        os.fsync(file.fileno())
    return disk / "table.db"


def journal_of(disk):
    """ext4 names a journal by its device and its inode, which mkfs makes the eighth."""
    source = subprocess.check_output(["findmnt", "-no", "SOURCE", disk], text=True)
    return f"{Path(source.strip()).name}-8"


def await_sleep_in(pid, function):
    deadline = time.monotonic() + harness.TIMEOUT_S
    while function not in Path(f"/proc/{pid}/stack").read_text():
        assert time.monotonic() < deadline, f"{pid} never slept in {function}"
        time.sleep(0.002)


def trace_stall(table, *uses):
    """Attaches to uses that are stuck on a stalled disk, and lets it go on 0.3 s later.

    The stall lasts only as long as a process does, so no kill can leave it in place.
    """
    program, processes = build("storage"), []
    with contextlib.ExitStack() as stack:
        # A use must not get stuck earlier, behind the writeback of what was dirty before.
        subprocess.run(["sync", "--file-system", table], check=True)
        with awkward.ready(build("stall_file"), table.parent.parent / "image"):
            for use, function in uses:
                processes.append(stack.enter_context(harness.started([program, use, str(table)])))
                await_sleep_in(processes[-1].pid, function)
            pids = ",".join(str(process.pid) for process in processes)
            terminal = stack.enter_context(harness.tracing("--json", "-p", pids))
            time.sleep(0.3)
        return json.loads(terminal.finish())


def assert_waited_throughout(report, lock):
    assert 0.3e9 <= lock["wait_max_ns"] <= lock["wait_total_ns"] <= report["duration_ns"]
    assert lock["in_progress"] == 0


def test_journal_is_named_by_its_device_and_held_by_its_commit_thread(disk, table):
    report, told = awkward.trace(build("storage"), "commit_often", table)
    lock = report["locks"][0]
    assert (lock["name"], lock["type"], lock["layer"]) == \
        (f"journal of {journal_of(disk)}", "journal", "kernel-mutex")
    assert own(waiter(lock))[:2] == ["commit", "commit_often"]
    assert "jbd2_log_wait_commit" in harness.functions(waiter(lock))
    assert "kjournald2" in harness.functions(holder(lock))
    assert lock["diagnosis"]["kind"] == "blocked-holder"
    assert 90 <= lock["contended"] <= told["sleeps"]
    assert 0.5 * told["elapsed_ns"] < lock["wait_total_ns"] <= told["elapsed_ns"]


def test_holder_that_waits_for_the_journal_is_blocked_on_io(disk):
    command = harness.workload_command("fsync_holder", seconds=0.5)
    report = json.loads(harness.lockprof("--json", "--", "env", "-C", str(disk), *command)[0])
    assert awkward.lock(report, f"journal of {journal_of(disk)}")["contended"]
    states = {row["state"] for row in report["locks"][0]["holder_activity"]
              if "jbd2_log_wait_commit" in harness.functions(row["stack"])}
    assert "io" in states and "lock" not in states


@pytest.mark.alone
def test_journal_wait_that_began_before_the_trace_ends_with_the_commit(disk, table):
    report = trace_stall(table, ("commit", "jbd2_log_wait_commit"))
    lock = report["locks"][0]
    assert lock["name"] == f"journal of {journal_of(disk)}"
    assert own(waiter(lock))[0] == "commit" and "kjournald2" in harness.functions(holder(lock))
    assert_waited_throughout(report, lock)


@pytest.mark.alone
def test_folio_wait_that_began_before_the_trace_is_blamed_on_its_holder(table):
    report = trace_stall(table, ("hold_page", "folio_wait_writeback"),
                         ("write_page", "filemap_get_folio"))
    lock = report["locks"][0]
    assert (lock["name"], lock["type"]) == ("folio lock of table.db", "folio_lock")
    assert own(waiter(lock))[0] == "write_page" and "hold_page" in own(holder(lock))
    assert validate.largest(lock["holder_activity"], "blame_ns")["state"] == "io"
    assert_waited_throughout(report, lock)


def test_every_sleep_for_a_folio_is_counted():
    """Most of them are so short that the wake comes before the waiter has left its CPU."""
    run = harness.launch("kernel_folio")
    sleeps = int(run.truths[0]["slept"])
    lock = awkward.lock(run.report, "folio lock of memfd:counters")
    assert sleeps > 10 and 0.9 * sleeps - 2 <= lock["sleeps"] <= sleeps + 2


@pytest.mark.parametrize("use", ["read_cold", "fault_cold", "write_back"])
def test_waiting_for_a_folios_io_is_no_lock(table, use):
    report, told = awkward.trace(build("storage"), use, table)
    assert told["sleeps"] > 20
    # Only the table is under test. A fault on the program's own pages may meet a real folio lock.
    assert {lock["name"] for lock in report["locks"]
            if lock["type"] == "folio_lock"} <= {"folio lock of storage"}


def test_position_lock_is_named_by_its_file(tmp_path):
    writer = "dd if=/dev/zero bs=256k count=200 status=none"
    script = f"exec >{tmp_path}/access.log; {writer} & {writer} & {writer}; wait"
    report, _ = awkward.trace("sh", "-c", script)
    lock = awkward.lock(report, "position lock of access.log")
    assert lock["type"] == "mutex"
    assert any("fdget_pos" in name for name in harness.functions(waiter(lock)))
