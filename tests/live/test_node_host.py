"""The frames, the thread pool and the event loop of the Node that is installed."""

import contextlib
import json
import os
import threading
import time

import pytest

from answers import holder, waiter
from harness import ROOT, functions, lockprof, read_until_ready, started

pytestmark = pytest.mark.alone
KIOSK = ROOT / "tests/live/programs/kiosk.js"


@pytest.fixture
def node():
    return ["node"]


@pytest.fixture
def fifo(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    return str(tmp_path / "fifo")


@contextlib.contextmanager
def kiosk(node, *args):
    """Gives the process, and a list that grows by its lines."""
    with started([*node, str(KIOSK), *args]) as process:
        read_until_ready(process)
        lines = []
        reader = threading.Thread(target=lambda: lines.extend(process.stdout))
        reader.start()
        try:
            time.sleep(0.5)
            yield process, lines
        finally:
            process.kill()
            reader.join()


def trace(process, *options, seconds=3):
    return json.loads(lockprof("--json", "-d", str(seconds), "-p", str(process.pid), *options)[0])


def trace_with_truth(node, *args, seconds=3):
    """Also returns how much of the program's own waits lay within the trace."""
    with kiosk(node, *args) as (process, lines):
        report = trace(process, seconds=seconds)
        time.sleep(0.5)
        waits = [[float(word) * 1e9 for word in line.split()[1:]] for line in list(lines)]
    begin = report["begin_unix_ns"] - time.time_ns() + time.monotonic_ns()
    end = begin + report["duration_ns"]
    return report, sum(max(0, min(to, end) - max(since, begin)) for since, to in waits)


def line_of(function):
    lines = KIOSK.read_text().splitlines()
    return next(i for i, line in enumerate(lines, 1) if f"function {function}(" in line)


def own_frames(stack):
    return [(f["function"], f["line"]) for f in stack if f["file"] == str(KIOSK)]


def test_a_thread_that_slept_before_the_trace_has_its_functions(node, fifo):
    with kiosk(node, "stuck", fifo, "0") as (process, _):
        rows = trace(process, "--offcpu", "-n", "0", seconds=0.5)["stacks"]
    stack = next(row["stack"] for row in rows if row["tid"] == process.pid)
    assert own_frames(stack) == [("sleep", line_of("sleep"))]
    assert [f["plumbing"] for f in stack if f["function"] == "processImmediate"] == [True]


def test_a_full_pool_is_first(node, fifo):
    """The queue is empty for less than the gap between censuses. So one trace's total is off by
    chance, with a standard deviation of 7.5%, and it takes several to show a fault."""
    total_ns = total_truth_ns = 0
    for _ in range(6):
        report, truth_ns = trace_with_truth(node, "pool", fifo)
        lock = report["locks"][0]
        assert (lock["name"], lock["type"]) == ("libuv thread pool", "executor")
        assert waiter(lock, "uv_fs_stat") == "uv_fs_stat"
        assert holder(lock, "open") == "open"
        total_ns += lock["wait_total_ns"]
        total_truth_ns += truth_ns
    assert total_ns == pytest.approx(total_truth_ns, rel=0.1)


def test_a_callback_that_keeps_the_loop_is_blamed_for_late_timers(node):
    with kiosk(node, "loop") as (process, _):
        report = trace(process, seconds=4)
    loop = report["blocked"][0]
    assert loop["name"] == "event loop"
    assert waiter(loop, "onBlink") == "onBlink"
    blamed_ns = sum(row["blame_ns"] for row in loop["ended_by"]
                    if "printReceipts" in functions(row["stack"]))
    assert blamed_ns > loop["wait_total_ns"] / 2


def test_an_idle_server_gets_an_all_clear(node):
    with kiosk(node, "idle") as (process, _):
        report = trace(process, seconds=1.5)
    assert report["verdict"]["text"].startswith("Locks are not the problem")
    assert {place["judgement"] for place in report["sleeps"]} == {"idle"}
