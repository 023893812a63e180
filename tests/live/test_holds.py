"""--holds, against a program that logs its own holds."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

import harness
from answers import compile_to, trace
from harness import functions, lockprof
from serving import await_true

SOURCE = harness.ROOT / "tests/live/programs/holds.c"
MS = 1e6


def build(folder, compiler="gcc"):
    return compile_to(folder / "holds", *compiler.split(), "-O2", "-g", "-D_GNU_SOURCE", "-pthread",
                      SOURCE)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("holds"))


def holds_of(report):
    return {lock["name"]: lock["holds"] for lock in report["locks"] if lock["holds"]}


def run(program, scene, *options):
    output, log, _ = lockprof("--holds", "--json", *options, "--", program, scene)
    return json.loads(output), harness.parse_truth(log)


def own_function(site):
    return next(frame["function"] for frame in site["stack"] if not frame["plumbing"])


@pytest.mark.parametrize("compiler", ["gcc", "gcc -static", "musl-gcc", "musl-gcc -static"])
@pytest.mark.alone
def test_every_way_to_take_a_lock_is_counted_and_timed(compiler, tmp_path):
    """A thread may be held up inside a probe, so only the time around the calls bounds a hold."""
    report, truths = run(build(tmp_path, compiler), "kinds")
    assert len(truths) == 11
    for truth in truths:
        holds = holds_of(report)[truth["lock"]]
        assert (holds["count"], holds["waited"]) == (int(truth["count"]), 0), truth
        assert 0.97 * int(truth["total_ns"]) < holds["total_ns"] < int(truth["around_ns"]), truth
        assert 0.09 * MS < holds["p50_ns"] < 2 * int(truth["total_ns"]) / holds["count"], truth
        assert holds["p99_ns"] <= holds["max_ns"]
        assert holds["unreleased"] == []
        assert sum(site["count"] for site in holds["sites"]
                   if f"use_{truth['lock']}" in functions(site["stack"])) == holds["count"]


def test_waits_are_told_from_free_takings_and_readers_overlap(program):
    report, (truth,) = run(program, "together")
    (lock,) = [lock for lock in report["locks"] if lock["name"] == "shared"]
    readers = holds_of(report)["read_only"]
    assert lock["holds"]["count"] == 40
    assert 15 <= lock["holds"]["waited"] == lock["contended"] <= 20
    assert readers["total_ns"] == pytest.approx(int(truth["total_ns"]), rel=0.03)
    assert 200 * MS <= readers["held_ns"] < 0.65 * readers["total_ns"]


def test_holds_that_are_never_released_are_listed_and_no_others(program):
    report, truths = run(program, "unreleased")
    holds = holds_of(report)
    assert {name: [(hold["why"], own_function(hold)) for hold in found["unreleased"]]
            for name, found in holds.items() if found["unreleased"]} == {
        "plain": [("still-held", "unreleased")], "tried": [("thread-exited", "exit_with_lock")]}
    assert 300 * MS <= holds["plain"]["total_ns"] <= report["duration_ns"]
    # Another thread released the one. The other was given up in a wait that was cancelled.
    assert 50 * MS <= holds["spun"]["total_ns"] < holds["plain"]["total_ns"] - 240 * MS
    assert holds["awaited"]["count"] == 2 and holds["awaited"]["total_ns"] < 50 * MS
    assert truths == [{"cleaned_up": "1"}]


def test_holds_that_are_open_at_either_edge_count_within_the_trace(program, tmp_path):
    with harness.started([program, "edges", tmp_path / "go"]) as process:
        harness.read_until_ready(process)
        with harness.tracing("--holds", "--json", "-o", str(tmp_path / "report"), "-d", "1.5",
                             "-p", str(process.pid)) as terminal:
            time.sleep(0.5)
            (tmp_path / "go").touch()
            assert terminal.process.wait(harness.TIMEOUT_S) == 0
    report = json.loads((tmp_path / "report").read_text())
    earlier, later, retaken = (holds_of(report)[name] for name in ("plain", "tried", "awaited"))
    assert (earlier["count"], earlier["sites"][0]["from_before"], later["count"]) == (0, True, 1)
    assert earlier["total_ns"] + later["total_ns"] == pytest.approx(report["duration_ns"], rel=0.03)
    assert [hold["why"] for hold in later["unreleased"]] == ["still-held"]
    assert retaken["total_ns"] < earlier["total_ns"] / 5


@pytest.mark.alone
def test_quick_holders_are_taken_out_of_the_wake_up_delay(program):
    def share_of_quick_holder(report):
        (lock,) = [lock for lock in report["locks"] if lock["name"] == "plain"]
        blame_ns = sum(row["blame_ns"] for row in lock["holders"]
                       if "use_plain" in functions(row["stack"]))
        return blame_ns / (blame_ns + lock["wakeup_ns"])

    assert (share_of_quick_holder(trace(program, "quick")) + 0.2
            < share_of_quick_holder(run(program, "quick")[0]) <= 1)


def test_the_gain_ends_at_a_lock_that_nobody_waits_for_yet(program):
    lock = run(program, "next")[0]["locks"][0]
    assert (lock["name"], lock["gain"]["limit"]) == ("plain", "lock")
    assert "shared is the limit" in lock["gain"]["text"]
    assert 1.6 < lock["gain"]["factor"] < 2.2


@pytest.mark.alone
def test_a_storm_gets_a_warning_and_the_probes_are_not_taken_for_holding(program):
    output, _, warnings = lockprof("--holds", "--json", "--", program, "storm")
    report = json.loads(output)
    assert 1.5 < report["cost"]["slowdown"] <= 10 and "times as long" in warnings
    assert 0 < report["cost"]["per_hold_ns"] < 2 * report["duration_ns"] / (
        holds_of(report)["plain"]["count"])
    assert holds_of(report)["plain"]["p50_ns"] < report["cost"]["per_hold_ns"] / 2


def test_a_named_lock_is_all_that_is_listed_and_keeps_its_count(program):
    report, _ = run(program, "kinds", "-L", "spun")
    assert {name: holds["count"] for name, holds in holds_of(report).items()} == {"spun": 200}


def test_recordings_have_the_holds_and_diff_compares_them(program, tmp_path):
    for scene in "kinds", "unreleased":
        subprocess.run([harness.LOCKPROF, "record", "-q", "--holds", "-i", "50ms", "-o",
                        tmp_path / scene, "--", program, scene], check=True, capture_output=True)

    def read(*args):
        return subprocess.run([harness.LOCKPROF, *args], cwd=tmp_path, check=True, text=True,
                              stdout=subprocess.PIPE).stdout

    before, after = (holds_of(json.loads(read("report", "--json", scene)))["plain"]
                     for scene in ("kinds", "unreleased"))
    change = json.loads(read("diff", "--json", "kinds", "unreleased"))["holds"][0]
    assert (before["count"], after["count"], len(after["unreleased"])) == (200, 1, 1)
    assert after["total_ns"] == after["max_ns"] >= 300 * MS
    assert change["name"] == "plain" and 0.5e9 < change["after_ns_per_s"] <= 1e9
    assert "Held more" in read("diff", "kinds", "unreleased")
    assert "exited with it" in read("report", "unreleased")


def libc_code(pid):
    """As the process has it in memory."""
    line = next(line for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
                if "libc.so" in line and "r-xp" in line)
    start, end = (int(address, 16) for address in line.split()[0].split("-"))
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return os.pread(memory.fileno(), end - start, start)


def test_sigkill_leaves_the_target_running_and_unpatched(program):
    with harness.started([program, "forever"]) as process:
        harness.read_until_ready(process)
        original = libc_code(process.pid)
        with harness.tracing("--holds", "--lock-order", "-p", str(process.pid)) as terminal:
            assert libc_code(process.pid) != original
            os.kill(terminal.process.pid, signal.SIGKILL)
            terminal.process.wait()
        await_true(lambda: libc_code(process.pid) == original, "the probes to be gone")
        assert process.poll() is None


@pytest.mark.parametrize("options, status, words", [
    (["--holds"], 2, "name one with -p"),
    (["--switch-on", "main", "--budget", "1%", "--", "true"], 2, "leave one out"),
    (["--lock-order", "--", "true"], 1, "CONFIG_UPROBE_EVENTS"),
    (["doctor"], 0, "CONFIG_UPROBE_EVENTS"),
])
def test_what_probes_cannot_do_is_said_before_tracing(options, status, words):
    done = subprocess.run([harness.LOCKPROF, *options], text=True, capture_output=True,
                          env={**os.environ, "LOCKPROF_WITHOUT": "uprobes"})
    assert done.returncode == status and words in done.stdout + done.stderr


def test_a_stripped_static_program_is_not_said_to_hold_nothing(tmp_path):
    warnings = lockprof("--holds", "--", build(tmp_path, "gcc -static -s"), "unreleased")[2]
    assert "Not probed" in warnings and "stripped static" in warnings
