"""The kernel's well-known locks by name, and waits for them that began before the trace."""

import functools
import json
import re
import signal
import time
from pathlib import Path

import pytest

import awkward
import guest
import harness
from awkward import build, own, waiter

WAITERS = 2


@pytest.mark.parametrize("name, function", [
    ("siglock", "change_handler"), ("futex bucket", "try_futex"), ("rq_lock", "renice")])
def test_spinlock_is_named(name, function):
    waits = [(entry["wait_ns"], lock["name"]) for lock in busy()["locks"]
             for entry in lock["waiters"] if function in own(entry["stack"])]
    assert name in {found for _, found in waits}, sorted(waits)


@pytest.mark.alone
@pytest.mark.parametrize("without", ["", "slabs"])
def test_lock_in_a_heap_object_has_its_slab_cache_where_the_kernel_tells_it(monkeypatch, without):
    monkeypatch.setenv("LOCKPROF_WITHOUT", without)
    workload = harness.BUILD / "workloads/kernel_mutex"
    report = json.loads(harness.lockprof("--json", "--", str(workload), "-d", "0.3")[0])
    is_told = not without and " bpf_get_kmem_cache\n" in Path("/proc/kallsyms").read_text()
    # A pipe has no cache of its own, and takes between 128 and 192 bytes.
    cache = r"kmalloc-(cg|rnd-\d+)-192 " if is_told else ""
    # The workload's own tracing may wait longer, while another test attaches its hooks.
    name = next(lock["name"] for lock in report["locks"] if "pipe_" in lock["name"])
    assert re.fullmatch(rf"{cache}mutex in \w*pipe_\w+", name)


@pytest.mark.parametrize("kernel", ["7.3-pv"])
def test_no_lock_is_named_after_a_merged_cache_on_other_kernels(kernel):
    """A file's locks hang on a small object, of a size that many caches have."""
    result = guest.run("""
        lockprof --json --budget 100% -o /out/report -- kernel_busy
        cat /sys/kernel/slab/file_lock_ctx/aliases""", kernel=kernel, files=[busy_program()])
    assert int(result.stdout) > 0, result.stderr
    assert {lock["name"] for lock in json.loads(result.files["report"])["locks"]
            if "posix_lock_inode" in lock["name"]} == {"spinlock in posix_lock_inode"}


def busy_program():
    return build("kernel_busy", *sorted(map(str, (harness.ROOT / "workloads/harness").glob("*.c"))))


@functools.cache
def busy():
    return awkward.trace(busy_program())[0]


def stuck_locks(report, is_rt=False):
    found = {own(waiter(lock))[0]: lock for lock in report["locks"]
             if lock["wait_total_ns"] > 0.1e9}
    assert set(found) == {"wait_for_inode", "wait_for_pipe"}
    inode, pipe = found["wait_for_inode"], found["wait_for_pipe"]
    assert [inode["type"], pipe["type"]] == (["rt-mutex"] * 2 if is_rt else ["rwsem", "mutex"])
    assert inode["name"] == "inode lock of ledger.db" and "pipe_write" in pipe["name"]
    assert own(awkward.holder(inode)) == ["hold_inode"]
    assert own(awkward.holder(pipe)) == ["hold_pipe"]
    assert report["deadlocks"] == []
    return inode, pipe


def assert_stuck_throughout(report, is_rt=False):
    for lock in stuck_locks(report, is_rt):
        assert lock["in_progress"] == WAITERS
        assert 0.7 < lock["wait_total_ns"] / (WAITERS * report["duration_ns"]) <= 1


def test_wait_that_outlasts_the_trace_has_its_lock_and_its_holder(tmp_path):
    with awkward.ready(build("kernel_stuck"), tmp_path / "ledger.db") as process:
        assert_stuck_throughout(awkward.attach(process.pid))


def test_wait_that_began_before_the_trace_ends_with_its_release(tmp_path):
    with awkward.ready(build("kernel_stuck"), tmp_path / "ledger.db") as process, \
            harness.tracing("--json", "-p", str(process.pid)) as terminal:
        time.sleep(0.2)
        process.send_signal(signal.SIGUSR1)
        report = json.loads(terminal.finish())
    for lock in stuck_locks(report):
        assert lock["in_progress"] == 0 and lock["sleeps"] >= WAITERS
        assert 0.2e9 <= lock["wait_total_ns"] / WAITERS <= report["duration_ns"]


@pytest.mark.left_to_test_vm
@pytest.mark.parametrize("kernel", ["6.1", "6.12-rt"])
def test_wait_that_outlasts_the_trace_on_other_kernels(kernel):
    """Each keeps a lock's waiters in its own way."""
    result = guest.run("""
        mkfifo /tmp/ready
        kernel_stuck /tmp/ledger.db >/tmp/ready &
        read -r _ </tmp/ready
        lockprof --json --budget 100% -d 1 -p $!""", kernel=kernel, files=[build("kernel_stuck")])
    assert result.status == 0, result.stderr
    assert_stuck_throughout(json.loads(result.stdout), kernel.endswith("-rt"))
