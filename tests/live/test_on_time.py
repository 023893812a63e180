"""The window and its slices end when they should, however far behind the reader is.

The reader is held up by a full pipe, so that the backlog does not depend on the machine's speed.
"""

import contextlib
import fcntl
import json
import os
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest

import harness
import validate
from harness import LOCKPROF, TIMEOUT_S

pytestmark = pytest.mark.alone

INTERVAL_S = 0.4
STALL_S = 3 * INTERVAL_S


@pytest.fixture(scope="module")
def call_paths(tmp_path_factory):
    return harness.compile_with_harness("call_paths", tmp_path_factory.mktemp("programs"))


@contextlib.contextmanager
def running(*command):
    with harness.started(command) as process:
        harness.read_until_ready(process)
        yield process


class Stalled:
    """A lockprof that cannot write its first slice until finish()."""

    def __init__(self, process, output):
        self.process, self.output = process, output

    def await_stall(self):
        deadline = time.monotonic() + TIMEOUT_S
        while "pipe_write" not in Path(f"/proc/{self.process.pid}/wchan").read_text():
            assert self.process.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)

    def await_truth(self):
        return harness.parse_truth(next(line for line in self.process.stderr
                                        if line.startswith("truth: ")))[0]

    def finish(self):
        slices = [json.loads(line) for line in self.output if line.strip()]
        assert self.process.wait(TIMEOUT_S) == 0
        assert [each["start_ns"] for each in slices] == [0, *map(end_ns, slices[:-1])]
        return slices


@contextlib.contextmanager
def stalled(*args, interval_s=INTERVAL_S):
    reading, writing = os.pipe()
    os.write(writing, b"\n" * fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ))
    with open(reading) as output, subprocess.Popen(
            [LOCKPROF, "--json", "-i", str(interval_s), "--max-entries", "1000",
             *harness.with_budget([*map(str, args)])],
            stdout=writing, stderr=subprocess.PIPE, text=True,
            start_new_session=True) as process:
        os.close(writing)
        try:
            lockprof = Stalled(process, output)
            lockprof.await_stall()
            yield lockprof
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)


def end_ns(report):
    return report["start_ns"] + report["duration_ns"]


def lock_named(report, name):
    (lock,) = [lock for lock in report["locks"] if lock["name"] == name]
    return lock


def test_the_duration_and_the_edges_of_slices_are_as_asked(call_paths):
    with running(call_paths, "-d", str(TIMEOUT_S)) as target, \
            stalled("-p", target.pid, "-d", "1600ms", "-n", 100) as lockprof:
        time.sleep(1.2 + STALL_S)
        target.kill()
        slices = lockprof.finish()
    assert end_ns(slices[-1]) == 1.6e9
    assert [round(end_ns(each) / 1e9 / INTERVAL_S) for each in slices] == [1, 2, 3, 4]
    others_ns = 0
    for each in slices:
        gate = lock_named(each, "gate")
        assert round(gate["wait_total_ns"] / each["duration_ns"]) == 1
        assert "wait_at_gate" in harness.functions(gate["waiters"][0]["stack"])
        # Those of later slices would make it more than all 32 threads can have waited by now.
        # A wait that has only just begun at an edge is booked whole in the next slice.
        own_ns = each["layers"]["user"]["wait_total_ns"] - gate["wait_total_ns"]
        others_ns += own_ns
        assert own_ns > 0 and others_ns < 32 * end_ns(each)


def test_the_window_of_a_command_is_its_lifetime(call_paths):
    with stalled("--", call_paths, "-d", 1, "-t", 2) as lockprof:
        lifetime_ns = int(lockprof.await_truth()["lifetime_ns"])
        time.sleep(STALL_S)
        slices = lockprof.finish()
    assert lifetime_ns <= end_ns(slices[-1]) < lifetime_ns + STALL_S / 2 * 1e9


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_window_when_it_comes(call_paths, number):
    with running(call_paths, "-d", str(TIMEOUT_S), "-t", "2") as target:
        spawned_s = time.monotonic()
        with stalled("-p", target.pid) as lockprof:
            time.sleep(INTERVAL_S)
            lockprof.process.send_signal(number)
            longest_s = time.monotonic() - spawned_s
            time.sleep(longest_s)
            slices = lockprof.finish()
    assert 2 * INTERVAL_S <= end_ns(slices[-1]) / 1e9 <= longest_s


def test_a_full_backlog_sheds_waits_and_counts_them_as_lost(call_paths, monkeypatch):
    monkeypatch.setenv("LOCKPROF_RING_KB", "256")
    with stalled("--", call_paths, "-d", 2) as lockprof:
        truth = lockprof.await_truth()
        slices = lockprof.finish()
    truth_ns = int(truth["wait_ns"]) + int(truth["lifetime_ns"])  # the latter at the gate
    assert sum(each["lost"]["wait_ns"] for each in slices) > 0.1 * truth_ns
    assert (sum(each["layers"]["user"]["wait_total_ns"] for each in slices)
            == pytest.approx(truth_ns, rel=0.1))


def test_slices_that_nobody_reads_do_not_pile_up_without_end(call_paths):
    with running(call_paths, "-d", str(TIMEOUT_S), "-t", "1") as target, \
            stalled("-p", target.pid, "-d", 2, interval_s=0.02) as lockprof:
        time.sleep(2)
        slices = lockprof.finish()
    assert len(slices) == 1 + 32 + 1  # the one being written, those that may wait, and the rest
    assert end_ns(slices[-1]) == 2e9


def test_the_owner_at_the_end_is_blamed_though_it_lets_go_before_the_report(tmp_path):
    with running(harness.compile_with_harness("two_waits", tmp_path)) as target, \
            stalled("-p", target.pid, "-d", 1.5 * INTERVAL_S) as lockprof:
        time.sleep(STALL_S)
        target.send_signal(signal.SIGUSR1)
        time.sleep(0.1)
        slices = lockprof.finish()
    holder = validate.largest(lock_named(slices[-1], "first_lock")["holders"], "blame_ns")
    assert holder["evidence"] == "owner" and "hold_first" in harness.functions(holder["stack"])


@pytest.mark.parametrize("chosen, while_loading", [(0, -20), (5, 5)])
def test_only_loading_goes_ahead_of_other_work(chosen, while_loading):
    command = ["nice", f"-n{chosen - os.nice(0)}", LOCKPROF, "--", "sh", "-c", "nice; sleep 60"]
    with harness.started(command) as process:
        seen = set()
        while not select.select([process.stdout], [], [], 0.01)[0]:
            if Path(f"/proc/{process.pid}/comm").read_text() == "lockprof\n":
                seen.add(os.getpriority(os.PRIO_PROCESS, process.pid))
        assert min(seen) == while_loading
        assert int(process.stdout.readline()) == chosen
        assert {os.getpriority(os.PRIO_PROCESS, int(tid))
                for tid in os.listdir(f"/proc/{process.pid}/task")} == {chosen}
