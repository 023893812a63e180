"""--as-lock makes a lock of any sleep, and a waker's own time in the queue is not its hold."""

import json
import re
import subprocess
import time

import pytest

import answers
import harness
from validate import blame_ns

SOURCE = harness.ROOT / "tests/live/programs/pipe_lock.c"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return answers.compile_to(tmp_path_factory.mktemp("programs") / "pipe_lock",
                              "cc", "-O2", "-g", "-pthread", SOURCE)


def slow_share(lock, whole_ns):
    return blame_ns([holder for holder in lock["holders"]
                     if "slow_user" in harness.functions(holder["stack"])]) / whole_ns


def assert_total_is_the_programs_own(lock, stdout):
    (truth,) = harness.parse_truth(stdout)
    assert lock["wait_total_ns"] == pytest.approx(int(truth["wait_ns"]), rel=0.05)


def test_a_read_is_no_lock_unless_asked_for(program):
    assert [lock for lock in answers.trace(program)["locks"] if lock["layer"] == "user"] == []


def test_a_read_under_the_function_ranks_with_its_slow_holder(program):
    output, stdout, stderr = harness.lockprof("--json", "--as-lock", "take_token", "--", program)
    lock = json.loads(output)["locks"][0]
    assert (lock["name"], lock["type"]) == ("sleep in take_token", "sleep")
    assert_total_is_the_programs_own(lock, stdout)
    assert 0.9 <= slow_share(lock, blame_ns(lock["holders"])) <= 1
    assert lock["unattributed_ns"] < lock["wait_total_ns"] / 2
    assert {holder["evidence"] for holder in lock["holders"]} == {"waker"}
    assert "matched no" not in stderr


def test_a_frame_without_a_name_is_given_as_lockprof_prints_it(program, tmp_path):
    stripped = answers.compile_to(tmp_path / "stripped", "strip", program)
    folded = harness.lockprof("--offcpu", "--folded", "--", stripped)[0]
    longest = max(folded.splitlines(), key=lambda line: int(line.split()[-1]))
    frame = re.findall(r"stripped\+0x[0-9a-f]+", longest)[-1]
    output, stdout, _ = harness.lockprof("--json", "--as-lock", frame, "--", stripped)
    lock = json.loads(output)["locks"][0]
    assert lock["name"] == f"sleep in {frame}"
    assert_total_is_the_programs_own(lock, stdout)


def test_sleeps_that_began_before_the_trace_share_one_queue_in_a_recording(program, tmp_path):
    recording = str(tmp_path / "run.lockprof")
    with subprocess.Popen([program, "wait"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as process:
        assert process.stdout.readline() == "ready\n"
        with harness.tracing("record", "-o", recording, "--as-lock", "take_token",
                             "-p", str(process.pid)) as terminal:
            time.sleep(1)
            process.communicate("\n")
            terminal.finish()
    report = json.loads(subprocess.check_output([harness.LOCKPROF, "report", "--json", recording]))
    lock = report["locks"][0]
    assert 4 * 1e9 <= lock["wait_total_ns"] <= 4.1 * report["duration_ns"]
    assert 0.9 <= slow_share(lock, lock["wait_total_ns"]) <= 1
