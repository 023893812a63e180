"""--switch-on and --switch-off, against a program that measures its own phases."""

import json
import subprocess

import pytest

import harness
from answers import compile_to, trace
from harness import functions, lockprof

SWITCHES = ["--switch-on", "begin_serving", "--switch-off", "end_serving"]


@pytest.fixture(scope="module")
def phases(tmp_path_factory):
    return compile_to(tmp_path_factory.mktemp("phases") / "phases", "gcc", "-O2", "-g", "-pthread",
                      harness.ROOT / "tests/live/programs/phases.c")


def run(phases, rounds, phase_us, *options):
    output, log, _ = lockprof("--json", *options, "--", phases, str(rounds), str(phase_us))
    (truth,) = harness.parse_truth(log)
    return json.loads(output), int(truth["window_ns"]), int(truth["wait_ns"])


@pytest.mark.parametrize("rounds, phase_us", [(2, 150000), (500, 500)])
def test_only_the_windows_count_and_a_longer_wait_is_cut_to_them(phases, rounds, phase_us):
    report, window_ns, wait_ns = run(phases, rounds, phase_us, *SWITCHES)
    waits = {lock["name"]: lock["wait_total_ns"] for lock in report["locks"]}
    assert report["duration_ns"] == pytest.approx(window_ns, rel=0.05)
    assert waits["lasting_lock"] == pytest.approx(window_ns, rel=0.05)
    assert waits["serving_lock"] == pytest.approx(wait_ns, rel=0.05)
    assert "loading_lock" not in waits
    assert sum(report["thread_time"].values()) == pytest.approx(3 * window_ns, rel=0.05)


def test_time_off_the_cpu_is_cut_too(phases):
    report, window_ns, _ = run(phases, 4, 50000, "--offcpu", *SWITCHES)
    assert sum(row["time_ns"] for row in report["stacks"] if "wait_throughout"
               in functions(row["stack"])) == pytest.approx(window_ns, rel=0.05)


def test_samples_are_taken_only_while_it_is_on():
    report = trace(*harness.workload_command("sleepy_mutex", seconds=0.3),
                   options=["--oncpu", "-F", "999", "--switch-on", "abort"])
    assert (report["duration_ns"], report["stacks"]) == (0, [])
    assert any("abort was never called" in warning for warning in report["warnings"])


def test_holds_are_cut_too_and_a_recording_keeps_the_window(phases, tmp_path):
    log = subprocess.run([harness.LOCKPROF, "record", "-q", "--holds", *SWITCHES, "-i", "30ms",
                          "-o", tmp_path / "r", "--", phases, "3", "100000"],
                         check=True, text=True, stdout=subprocess.PIPE).stdout
    window_ns = int(harness.parse_truth(log)[0]["window_ns"])
    report = json.loads(subprocess.check_output([harness.LOCKPROF, "report", tmp_path / "r",
                                                 "--json"]))
    held = {lock["name"]: lock["holds"]["total_ns"] for lock in report["locks"] if lock["holds"]}
    assert report["duration_ns"] == pytest.approx(window_ns, rel=0.05)
    assert held["lasting_lock"] == pytest.approx(window_ns, rel=0.05)
    assert "loading_lock" not in held


def test_alone_each_switch_leaves_the_other_end_open(phases):
    until, _, _ = run(phases, 1, 100000, "--switch-off", "begin_serving")
    since, _, _ = run(phases, 1, 100000, "--switch-on", "begin_serving")
    for report, wanted, unwanted in (until, "loading", "serving"), (since, "serving", "loading"):
        names = [lock["name"] for lock in report["locks"]]
        assert f"{wanted}_lock" in names and f"{unwanted}_lock" not in names


def test_a_cxx_function_is_found_without_its_parameters(orders):
    report = trace(orders, "pause", "deposit", "pause", "audit", "pause",
                   options=["--switch-on", "deposit", "--switch-off", "audit"])
    assert 0.5e9 <= report["duration_ns"] and 1e9 <= report["switched_off_ns"]


def test_a_missing_function_is_refused_before_the_command_runs(phases):
    done = subprocess.run([harness.LOCKPROF, "--switch-on", "begin_servng", "--", phases, "1", "1"],
                          text=True, capture_output=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "the nearest are begin_serving, " in done.stderr and done.stderr.count("\n") == 1
