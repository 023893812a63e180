"""Every way to wait on a futex, as the program itself timed it."""

import functools
import json
import signal
import subprocess
import time

import pytest

import answers
import awkward
import harness
from awkward import any_wait, build

WAIT_NS = 50e6
COMPAT = ("-m32", "-nostdlib", "-static", "-fno-pie", "-fno-stack-protector")


@functools.cache
def calls():
    return awkward.trace(build("calls"))


@pytest.mark.parametrize("word", ["plain_word", "bitset_word", "pi_word", "pi2_word",
                                  "requeue_word", "new_word"])
def test_wait_that_times_out_is_counted_as_failed(word):
    report, told = calls()
    found = [entry for entry in report["locks"] + report["idle_waits"] if entry["name"] == word]
    if word == "new_word" and word not in told:  # futex_wait() is new in Linux 6.7
        assert not found
        return
    assert [(entry["contended"], entry["failed"]) for entry in found] == [(1, 1)]
    assert WAIT_NS / 2 < found[0]["wait_total_ns"] <= told[word]
    assert "time_out" in harness.functions(awkward.waiter(found[0]))


def test_word_that_has_changed_is_a_retry():
    found = any_wait(calls()[0], "changed_word")
    assert (found["retries"], found["sleeps"], found["failed"]) == (1, 0, 0)


def test_wait_for_several_words_belongs_to_the_one_that_ended_it():
    report, told = calls()
    found = any_wait(report, "vector_second_word")
    assert WAIT_NS / 2 < found["wait_total_ns"] <= told["vector_second_word"]
    assert (found["sleeps"], found["failed"]) == (1, 0)
    assert "vector_first_word" not in json.dumps(report)


def test_timed_wait_goes_on_after_a_stop():
    report, told = calls()
    found = any_wait(report, "restarted_word")
    assert found["wait_total_ns"] >= told["restarted_word"]
    assert all("be_stopped" in harness.functions(entry["stack"]) for entry in found["waiters"])


def test_32_bit_calls_have_their_own_numbers():
    report, _ = awkward.trace(build("compat", *COMPAT))
    found = {entry["name"]: entry for entry in report["idle_waits"]}
    assert set(found) == {"old_word", "new_word"}
    for entry in found.values():
        assert entry["failed"] == 1 and entry["wait_total_ns"] >= 20e6
        assert harness.functions(awkward.waiter(entry)) == ["call", "_start", "[truncated]"]


def test_32_bit_child_that_begins_during_the_trace_is_no_all_clear():
    with subprocess.Popen(["sh", "-c", 'read go; "$0"; true', build("compat", *COMPAT)],
                          stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as parent, \
            harness.tracing("--json", "--budget", "100%", "-p", str(parent.pid),
                            "--children") as terminal:
        parent.communicate(b"\n")
        report = json.loads(terminal.finish())
    assert report["verdict"]["kind"] == "unseen" and "32-bit" in report["verdict"]["text"]


def test_32_bit_wait_goes_on_after_a_stop():
    with awkward.ready(build("compat", *COMPAT, "-DLINGER")) as process:
        awkward.await_state(process.pid, "S")
        process.send_signal(signal.SIGSTOP)
        awkward.await_state(process.pid, "T")
        with harness.tracing("--json", "-p", str(process.pid)) as terminal:
            process.send_signal(signal.SIGCONT)
            awkward.await_state(process.pid, "S")
            time.sleep(0.1)
            terminal.press_ctrl_c()
            found = any_wait(json.loads(terminal.finish()), "restarted_word")
    assert found["in_progress"] == 1 and found["wait_total_ns"] >= 0.1e9


def test_of_waits_that_nobody_ends_only_a_mutexs_ranks_even_without_names(tmp_path):
    program = answers.compile_to(tmp_path / "never_woken", "cc", "-O2", "-static", "-s", "-pthread",
                                 harness.ROOT / "tests/live/programs/never_woken.c")
    with harness.started([program]) as process:
        harness.await_threads(process, 4)
        report = json.loads(harness.lockprof("--json", "-p", str(process.pid), "-d", "0.5")[0])
    assert [(entry["type"], entry["in_progress"]) for entry in report["locks"]
            if entry["layer"] == "user"] == [("futex", 1)]
    assert sum(entry["in_progress"] for entry in report["idle_waits"]) == 3
