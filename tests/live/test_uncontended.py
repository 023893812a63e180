"""Real programs whose threads wait only for work, busy and then idle, have no lock to show."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from answers import trace
from serving import await_true, trace_a_second

pytestmark = pytest.mark.alone

POOL = """
import concurrent.futures, sys, time
with concurrent.futures.ThreadPoolExecutor(6) as pool:
    while sys.stdin.buffer.read(1 << 16):
        list(pool.map(time.sleep, [0.002] * 6))
        time.sleep(0.005)
"""
PROGRAMS = {
    "xz": ["xz", "-T4", "-0", "--block-size=64K"],
    "zstd": ["zstd", "-T4", "-9", "-B512K"],
    "python": [sys.executable, "-c", POOL],
}
INPUT_BYTES = 4 << 20


def count_running(pid):
    return sum("\nState:\tR" in (task / "status").read_text()
               for task in Path(f"/proc/{pid}/task").iterdir())


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_lock_is_inferred_in_a_busy_pool(name, tmp_path):
    (tmp_path / "input").write_text(os.urandom(INPUT_BYTES // 2).hex())
    report = trace("sh", "-c", 'exec "$@" <"$0" >/dev/null', tmp_path / "input", *PROGRAMS[name],
                   options=["-n", "0"])
    assert not [lock["name"] for lock in report["locks"] if lock["inferred"]]
    assert sum(wait["contended"] for wait in report["idle_waits"]) >= 4


def test_processes_that_take_turns_to_wait_for_work_have_no_lock():
    report = trace(sys.executable, "-c", "import multiprocessing, time\n"
                   "with multiprocessing.Pool(5) as pool:\n"
                   "    for _ in range(100):\n"
                   "        pool.apply(int)\n"
                   "        time.sleep(0.01)\n")
    assert not [lock["name"] for lock in report["locks"] if lock["inferred"]]
    assert [wait for wait in report["idle_waits"] if wait.get("mappings") and wait["sleeps"] >= 90]


@pytest.mark.parametrize("name", PROGRAMS)
def test_an_idle_pool_trips_no_gate(name):
    with subprocess.Popen(PROGRAMS[name], stdin=subprocess.PIPE,
                          stdout=subprocess.DEVNULL) as process:
        process.stdin.write(os.urandom(INPUT_BYTES))
        process.stdin.flush()
        await_true(lambda: not count_running(process.pid), "the pool to finish")
        time.sleep(0.1)
        report = trace_a_second(process.pid, gate="100ms")
    assert sum(wait["wait_total_ns"] for wait in report["idle_waits"]) > report["duration_ns"] / 2
