"""The first screen, against a service that measures where its own threads' time goes."""

import functools
import json
import os
import re
import shlex
import time
from pathlib import Path

import pytest

import gains
import harness
from harness import lockprof

pytestmark = pytest.mark.alone

THREAD_TIME_POINTS = 5
PARTS = ["running_ns", "runqueue_ns", "lock_ns", "io_ns", "idle_ns"]
# The verdict, and what would limit the throughput without the lock.
ANSWERS = {
    "sleeping-holder": ("locks", "threads"),
    "neighbours": ("locks", "threads"),
    "computing-holder": ("locks", "cpu"),
    "quota": ("locks", "cpu"),
    "paced": ("locks", "demand"),
    "saturated": ("cpu", "cpu"),
    "syncing": ("io", None),
    "idle": ("idle", None),
}


@functools.cache
def traced(service, load, **settings):
    output, truth = gains.trace(service, load, seconds=1, **settings)
    return json.loads(output), truth


@pytest.mark.parametrize("load", ANSWERS)
def test_thread_time_agrees_with_the_services_own(service, load):
    # The service's own figure is schedstat's, which lacks the time to rouse another, idle CPU. That
    # is 60 us on some hypervisors, and a quick disk wakes a thread thousands of times a second.
    report, truth = traced(service, load, **({"cpu_count": 1} if load == "syncing" else {}))
    found = dict(report["thread_time"])
    # The service knows only that it slept.
    found["idle_ns"] += found.pop("blocked_ns") + found.pop("unknown_ns")
    assert list(found) == PARTS
    whole_ns = sum(int(truth[part]) for part in PARTS)
    assert sum(found.values()) == pytest.approx(whole_ns, rel=THREAD_TIME_POINTS / 100)
    assert {part: 100 * found[part] / whole_ns for part in PARTS} == pytest.approx(
        {part: 100 * int(truth[part]) / whole_ns for part in PARTS}, abs=THREAD_TIME_POINTS)


@pytest.mark.parametrize("load", ANSWERS)
def test_the_verdict_and_the_limit_are_the_loads(service, load):
    report, _ = traced(service, load)
    gain = gains.gain_of(report)
    assert (report["verdict"]["kind"], gain and gain["limit"]) == ANSWERS[load], report["verdict"]


def test_eight_threads_that_sleep_under_a_lock_would_gain_eightfold(service):
    assert gains.gain_of(traced(service, "sleeping-holder")[0])["factor"] == pytest.approx(
        8, rel=gains.MEDIAN_ERROR)


def test_thread_time_of_a_running_process_fills_the_window_in_any_slices(tmp_path):
    command = harness.workload_command("sleepy_mutex", "-t", "4", seconds=60)
    with harness.started(command) as process:
        harness.await_threads(process, 4)
        output = lockprof("--json", "-i", "0.25", "-d", "1", "-p", str(process.pid))[0]
    reports = [json.loads(line) for line in output.splitlines()]
    assert len(reports) == 4
    assert sum(sum(report["thread_time"].values()) for report in reports) == pytest.approx(
        5 * sum(report["duration_ns"] for report in reports), rel=0.02)


@pytest.mark.parametrize("load, option, part", [
    ("saturated", "--oncpu", "the 2 CPUs are the limit"),
    ("syncing", "--offcpu", "in I/O (pwrite < commit)"),
    ("idle", "--offcpu", "idle")])
def test_where_locks_do_not_matter_the_report_is_five_lines_and_the_next_command(
        service, load, option, part):
    text, _ = gains.trace(service, load, seconds=1, options=[])
    lines = text.splitlines()
    assert len(lines) <= 5 and lines[1].startswith("Locks are not the problem"), text
    assert part in " ".join(lines)
    words = shlex.split(lines[-1])
    assert words[:4] == ["Next:", "lockprof", option, "--"]
    assert words[-4:] == ["-m", load, "-d", "1"]


def test_an_option_about_locks_lists_them_whatever_the_verdict(service):
    text, _ = gains.trace(service, "saturated", seconds=1, options=["-k", "gain"])
    assert "Locks are not the problem" in text and "pthread_mutex  cache_lock" in text


def test_a_parent_whose_children_are_not_traced_gets_no_all_clear():
    with harness.started(["sh", "-c", "sleep 60 & echo ready; wait"]) as process:
        harness.read_until_ready(process)
        lines = lockprof("-p", str(process.pid), "-d", "0.2")[0].splitlines()
    assert "cannot be ruled out" in lines[1]
    assert lines[-1] == f"Next: lockprof --children -p {process.pid} -d 0.2"


def quota_statistics(prefix):
    words = Path(prefix[-1]).with_name("cpu.stat").read_text().split()
    return dict(zip(words[::2], map(int, words[1::2])))


def preemption_of(process):
    output = lockprof("--json", "-p", str(process.pid), "-d", "4")[0]
    diagnosis = json.loads(output)["locks"][0]["diagnosis"]
    assert diagnosis["kind"] == "preempted-holder"
    return diagnosis["text"]


def test_a_throttled_holder_has_its_quota_named(service):
    with gains.quota(0.2) as prefix, \
            harness.started([*prefix, service, "-m", "computing-holder", "-d", "60"]) as process:
        harness.await_threads(process, 2)
        text = preemption_of(process)
        assert_throttled(text, 0.2, quota_statistics(prefix))


def preemption_in(service, prefix, later):
    """`later` is a shell command that runs 0.2 s into the trace. In it, $$ is the service."""
    output = lockprof("--json", "--", *prefix, "sh", "-c", f'(sleep 0.2; {later}) & exec "$@"',
                      "sh", service, "-m", "computing-holder", "-d", "2")[0]
    (lock,) = [lock for lock in json.loads(output)["locks"] if lock["name"] == "cache_lock"]
    return lock["diagnosis"]["text"]


def assert_throttled(text, cpus, stat):
    share = re.search(rf"quota of {cpus} CPUs, which was used up in >?(\d+)% of its periods", text)
    assert share, text
    assert int(share[1]) == pytest.approx(100 * stat["nr_throttled"] / stat["nr_periods"], abs=5)


def test_a_quota_that_is_lowered_during_the_trace_is_seen_to_be_used_up(service):
    with gains.quota(1.9) as prefix:
        path, value = gains.quota_settings(Path(prefix[-1]).parent, 0.1).popitem()
        text = preemption_in(service, prefix, f"echo {value} >{path}")
        assert_throttled(text, 0.1, quota_statistics(prefix))


def test_a_cgroup_that_is_joined_during_the_trace_is_not_cleared(service):
    with gains.quota(0.1) as prefix:
        text = preemption_in(service, [], f"echo $$ >{prefix[-1]}")
    assert "quota of 0.1 CPUs; whether that was used up is not known" in text


def test_a_quota_that_is_shared_with_a_busy_sibling_is_named(service, tmp_path):
    with gains.quota(0.2) as shared, gains.quota(0.18, Path(shared[-1]).parent) as own, \
            gains.quota(0.19, Path(shared[-1]).parent) as sibling, \
            harness.started([*sibling, service, "-m", "saturated", "-d", "60"]):
        text = preemption_in(service, own, f"cp {Path(shared[-1]).parent}/cpu.stat {tmp_path}")
        before, after = quota_statistics([tmp_path / "cpu.stat"]), quota_statistics(shared)
    assert_throttled(text, 0.2, {name: after[name] - before[name] for name in after})


def test_throttling_before_the_trace_is_not_blamed():
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    load = harness.workload_command("preempted_holder", "-m", "equal", seconds=60)
    rival = [*pinned, "sh", "-c", "while :; do :; done"]
    with gains.quota(0.8) as prefix, harness.started([*prefix, *pinned, *load]) as process:
        harness.await_threads(process, 2)
        while quota_statistics(prefix)["nr_throttled"] < 10:
            assert process.poll() is None
            time.sleep(0.05)
        with harness.started(rival), harness.started(rival), harness.started(rival):
            time.sleep(0.5)
            before = quota_statistics(prefix)["nr_throttled"]
            text = preemption_of(process)
            assert quota_statistics(prefix)["nr_throttled"] == before, "the rivals left it too much"
    assert "CPU quota of 0.8 CPUs, which was not seen to be used up" in text


@pytest.mark.parametrize("debug_folders", ["/usr/lib/debug", ""])
@pytest.mark.parametrize("call", ["rand", "localtime_r", "dl_iterate_phdr"])
def test_a_hidden_lock_of_libcs_is_named_by_the_call_to_avoid(incidents, monkeypatch, call,
                                                              debug_folders):
    monkeypatch.setenv("LOCKPROF_DEBUG_DIRS", debug_folders)
    report = json.loads(lockprof("--json", "--", incidents, call)[0])
    assert report["locks"][0]["name"] == f"libc lock in {call}"
