"""Tracers of every mode at once, on a whole system under stress-ng. `make stress` runs this.

A hang, or any complaint of the kernel's, fails the boot itself.
"""

import collections
import os
import re
import shutil
from pathlib import Path

import pytest

import guest
import validate
from boots import Boot

STRESS_S = int(os.environ.get("STRESS_S", 300))
STRESSORS = ["futex", "mutex", "fork", "exec", "mmap", "pipe", "signal", "sigq"]
LIMITS = "--mmap-bytes 4M --exec-max 2"
SLEEPING_THREADS = 9
# The fewest on which a spinlock has a queue.
CPUS = 3


@pytest.fixture(scope="module", params=guest.KERNELS)
def boot(request):
    stressors = " ".join(f"--{name} 1" for name in STRESSORS)
    return Boot("stress", request.param,
                f"STRESS_S={STRESS_S} STRESSORS='{stressors} {LIMITS}'; . /files/stress.sh",
                cpus=CPUS, timeout_s=STRESS_S + 900,
                files=[Path(__file__).with_suffix(".sh"),
                       *(shutil.which(name) or name for name in ("stress-ng", "setpriv"))])


def waits(report):
    return report["locks"] + report["idle_waits"]


def test_every_stressor_worked_while_cpus_and_tracers_came_and_went(boot):
    log = boot.output("stress") + boot.text("stress.err")
    done = dict(re.findall(r"\] (\w+) +(\d+) +\d+\.\d+", log))
    assert all(int(done.get(name, 0)) for name in STRESSORS), log
    assert len(boot.text("plugs").split()) >= 4
    visits = set(boot.text("visits").split())
    assert visits and visits <= {"0", "137"}, boot.text("visits.err")


@pytest.mark.parametrize("tracer", ["locks", "tiny_locks"])
def test_no_wait_is_longer_than_the_window_and_blame_adds_up(boot, tracer):
    report = boot.report(tracer)
    assert report["duration_ns"] >= STRESS_S * 1e9 and report["deadlocks"] == []
    assert waits(report)
    for lock in waits(report):
        assert (lock["wait_max_ns"] or 0) <= report["duration_ns"], lock["name"]
    # A wait that is lost may have been blamed on a holder already.
    excess_ns = sum(lock["excess_blame_ns"] for lock in report["locks"])
    wait_ns = sum(lock["wait_total_ns"] for lock in report["locks"])
    assert excess_ns <= validate.CONSERVATION_TOLERANCE * wait_ns + report["lost"]["wait_ns"]


def test_hooks_that_come_and_go_under_a_budget_keep_sight_of_a_stuck_lock(boot):
    report = boot.report("sampled")
    names = {lock["id"]: lock["name"] for lock in report["locks"]}
    assert report["cost"]["traced_share"] < 0.9 and report["deadlocks"] == []
    assert "table_lock" in [names[stuck["lock"]] for stuck in report["stuck"]]


def test_the_one_endless_wait_fills_the_window(boot):
    report = boot.report("locks")
    (lock,) = [lock for lock in report["locks"] if lock["name"] == "table_lock"]
    assert lock["wait_total_ns"] == pytest.approx(report["duration_ns"], rel=0.01)
    assert {lock["layer"] for lock in report["locks"]} >= {"user", "kernel-mutex"}


def test_no_thread_is_off_the_cpu_for_longer_than_the_window(boot):
    report = boot.report("wall")
    times = collections.Counter()
    for row in report["stacks"]:
        if row["reason"] != "cpu" and row["tid"]:
            times[row["tid"]] += row["time_ns"]
    assert 0.99 * report["duration_ns"] <= max(times.values()) <= report["duration_ns"]
    assert any(row["reason"] == "cpu" for row in report["stacks"])
    assert any(row["waker"] for row in report["stacks"])


def test_what_tiny_tables_lose_of_lock_waits_is_counted(boot):
    def total_ns(report):
        return sum(lock["wait_total_ns"] for lock in waits(report)) + report["lost"]["wait_ns"]

    roomy, tiny = boot.report("roomy_locks"), boot.report("tiny_locks")
    assert tiny["lost"]["stacks"]
    # How much is lost varies with the run. Leaving half of it uncounted must fail in any.
    allowed_ns = min(0.05 * total_ns(roomy), tiny["lost"]["wait_ns"] / 2)
    assert abs(total_ns(tiny) - total_ns(roomy)) < allowed_ns


def test_sleeps_that_tiny_tables_merge_or_lose_still_fill_the_window(boot):
    report = boot.report("tiny_sleeps")
    kept_ns, lost_ns = sum(row["time_ns"] for row in report["stacks"]), report["lost"]["wait_ns"]
    assert any("--max-entries" in warning for warning in report["warnings"])
    # The rest is their time on an emulated CPU.
    assert 0.9 < (kept_ns + lost_ns) / (SLEEPING_THREADS * report["duration_ns"]) <= 1


def test_nothing_stays_loaded_and_no_target_is_stopped(boot):
    assert int(boot.text("programs_during")) > 0 == int(boot.text("programs_after"))
    assert boot.text("states").split() == ["S", "S"]
