"""Waits that are under way when the trace begins, or when it ends."""

import json
import signal
import time

import pytest

import harness
import validate

PART_S = 0.4


@pytest.fixture(scope="session")
def two_waits(tmp_path_factory):
    return harness.compile_with_harness("two_waits", tmp_path_factory.mktemp("programs"))


def trace_both_waits(program, *options):
    """The first wait begins well before the window, and the second outlasts it."""
    with harness.started([program]) as process:
        harness.read_until_ready(process)
        time.sleep(PART_S)
        with harness.tracing("--json", "-p", str(process.pid), *options) as terminal:
            time.sleep(PART_S)
            process.send_signal(signal.SIGUSR1)
            time.sleep(2 * PART_S)
            terminal.press_ctrl_c()
            return json.loads(terminal.finish())


def assert_they_share_the_window(report, first_ns, second_ns):
    assert first_ns >= PART_S * 1e9
    assert second_ns >= PART_S * 1e9
    assert first_ns + second_ns == pytest.approx(report["duration_ns"], rel=0.03)


def test_lock_waits_count_for_their_part_of_the_window(two_waits):
    report = trace_both_waits(two_waits)
    locks = {lock["name"]: lock for lock in report["locks"]}
    first, second = locks["first_lock"], locks["second_lock"]
    assert_they_share_the_window(report, first["wait_total_ns"], second["wait_total_ns"])
    assert (first["in_progress"], second["in_progress"]) == (0, 1)
    assert report["deadlocks"] == []
    for lock, waiter in ((first, "wait_first"), (second, "wait_second")):
        stack = validate.largest(lock["waiters"], "wait_ns")["stack"]
        assert waiter in harness.functions(stack) and harness.is_whole(stack)
        check = validate.check_booked_blame(lock)
        assert check.ok, str(check)
    assert "hold_first" in harness.functions(
        validate.largest(first["holders"], "blame_ns")["stack"])


def test_off_cpu_time_counts_for_its_part_of_the_window(two_waits):
    report = trace_both_waits(two_waits, "--offcpu")
    assert_they_share_the_window(report, *(
        sum(entry["time_ns"] for entry in report["stacks"]
            if waiter in harness.functions(entry["stack"]))
        for waiter in ("wait_first", "wait_second")))


def test_thread_that_never_runs_is_off_the_cpu_for_the_whole_window():
    report = harness.attach("long_wait", options=["--offcpu"], seconds=0.5).report
    for function in ("table_insert", "table_backup"):
        (entry,) = [entry for entry in report["stacks"]
                    if function in harness.functions(entry["stack"])]
        assert entry["time_ns"] == pytest.approx(report["duration_ns"], rel=0.02)
        assert harness.is_whole(entry["stack"]) and entry["stack"][0]["kernel"]
