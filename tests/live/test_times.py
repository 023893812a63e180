"""--offcpu, --oncpu and --wakers, mostly on programs that were not written for lockprof."""

import collections
import csv
import io
import json
import shlex
import subprocess
from pathlib import Path

import pytest

import harness
from harness import LOCKPROF, TIMEOUT_S

pytestmark = pytest.mark.alone

BLOCKING = Path(__file__).parent / "programs" / "blocking.py"


def run(*args):
    return subprocess.run([harness.built(LOCKPROF), *args], cwd=harness.BUILD, text=True,
                          capture_output=True, timeout=TIMEOUT_S)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Reports on a recording of blocking.py."""
    path = tmp_path_factory.mktemp("blocking") / "run.lockprof"
    result = run("record", "-o", path, "--offcpu", "--wakers", "--", "/usr/bin/python3", BLOCKING)
    assert result.returncode == 0, result.stderr
    return lambda *options: run("report", path, *options).stdout


def rows_of(text, comm):
    return [row for row in json.loads(text)["stacks"] if row["comm"] == comm]


def main_reason(rows):
    """What a thread was blocked on for longest. A busy machine adds to the run queue alone."""
    reasons = collections.Counter()
    for row in rows:
        reasons[row["reason"]] += row["time_ns"] - row["runqueue_ns"]
    return reasons.most_common(1)[0][0]


def calling(rows, part):
    return [row for row in rows if any(part in name for name in harness.functions(row["stack"]))]


@pytest.mark.parametrize("comm, function, reason", [
    ("client", "recv", "network"),
    ("server", "nanosleep", "sleep"),
    ("dozer", "do_select", "sleep"),
    ("dozer", "do_sys_poll", "sleep"),
    ("watcher", "do_select", "network"),
    ("rival", "pthread_cond_timedwait", "lock"),
    ("rivals", "sem_wait", "idle"),
    ("pager", "fsync", "io"),
    ("pager", "filemap_fault", "fault"),
    ("spawner", "vfork", "idle"),
])
def test_each_way_to_block_has_its_reason(report, comm, function, reason):
    assert main_reason(calling(rows_of(report("--json"), comm), function)) == reason


def test_a_pipeline_waits_on_its_pipe_and_dd_on_the_disk():
    output, _, _ = harness.lockprof(
        "--offcpu", "--wakers", "--json", "--", "sh", "-c",
        "(sleep 0.2; /bin/echo) | cat; dd if=/dev/zero of=dd.$$ bs=64k count=20 oflag=dsync "
        "conv=fsync; rm dd.$$")
    reads = calling(rows_of(output, "cat"), "pipe_read")
    assert (main_reason(reads), main_reason(rows_of(output, "dd"))) == ("pipe", "io")
    assert max(reads, key=lambda row: row["time_ns"])["waker"]["comm"] == "echo"


def test_state_finds_sleeps_with_more_bits_set(report):
    assert calling(rows_of(report("--json", "--state", "D"), "spawner"), "vfork")
    asleep = report("--json", "--state", "S")
    assert not calling(rows_of(asleep, "spawner"), "vfork") and rows_of(asleep, "client")
    runnable = json.loads(report("--json", "--state", "R"))
    assert [row["reason"] for row in runnable["reasons"]] == ["preempted"]


def test_a_timer_is_the_waker_and_not_the_task_it_lands_on(report):
    naps = [row for row in rows_of(report("--json", "--wakers"), "napper")
            if row["reason"] == "sleep" and row["waker"]]
    assert sum(row["count"] for row in naps) > 150
    assert {(row["waker"]["comm"], row["waker"]["tid"]) for row in naps} == {("[interrupt]", None)}
    assert all(frame["kernel"] for row in naps for frame in row["waker"]["stack"])


def test_a_timer_that_lands_on_a_tracer_is_still_the_waker():
    """The outer lockprof's programs run in each of dd's system calls."""
    command = shlex.join([str(LOCKPROF), "--offcpu", "--wakers", "--json", "--",
                          "/usr/bin/python3", str(BLOCKING)])
    _, output, _ = harness.lockprof("--", "sh", "-c", command)
    assert {row["waker"]["comm"] for row in rows_of(output, "napper")
            if row["reason"] == "sleep" and row["waker"]} == {"[interrupt]"}


def test_every_format_names_the_sender_of_a_loopback_packet(report):
    row = max(rows_of(report("--json", "--wakers"), "client"), key=lambda row: row["time_ns"])
    assert row["waker"]["comm"] == "server" and calling([row["waker"]], "send")

    table = csv.DictReader(io.StringIO(report("--csv", "--wakers", "--comm", "client")))
    first = next(table)
    assert (first["waker_tid"], first["waker_comm"]) == (str(row["waker"]["tid"]), "server")
    assert all(None not in record.values() for record in table)

    line = report("--folded", "--wakers", "--comm", "client").splitlines()[0]
    blocked, waker = line.rsplit(" ", 1)[0].split(";--;")
    assert blocked.startswith("client;") and "recv" in blocked
    assert waker.startswith("try_to_wake_up_[k];") and waker.endswith(";server")

    assert "woken by server: send" in report("--wakers", "--comm", "client")


def test_wakers_split_the_time_and_add_none(report):
    plain, split = (json.loads(report("--json", *more)) for more in ([], ["--wakers"]))
    assert len(plain["stacks"]) < len(split["stacks"]) and "waker" not in plain["stacks"][0]
    assert sum(row["time_ns"] for row in plain["stacks"]) == sum(row["time_ns"]
                                                                 for row in split["stacks"])


@pytest.mark.parametrize("options, hertz", [([], 99), (["-F", "1000"], 1000)])
def test_a_sample_stands_for_one_period(options, hertz):
    traced = harness.launch("time_split", options=["--oncpu", *options], seconds=0.6)
    [total] = traced.report["reasons"]
    assert (traced.report["mode"], total["reason"]) == ("oncpu", "cpu")
    assert total["time_ns"] == total["count"] * (10**9 // hertz)
    rendering = calling(traced.report["stacks"], "render_page")
    assert rendering and all(harness.is_whole(row["stack"]) for row in rendering)


def test_text_of_samples_ranks_functions_and_says_that_it_estimates():
    output, _, _ = harness.lockprof("--oncpu", "-F", "999", "--",
                                    *harness.workload_command("slow_holder", seconds=0.3))
    assert "on the CPU, estimated from" in output and "off the CPU" not in output
    assert output.splitlines()[4].endswith("compute_steps (slow_holder)")


@pytest.mark.parametrize("args, remedy", [
    ("-F 99", "add --oncpu"),
    ("--offcpu -F 99", "add --oncpu"),
    ("--oncpu -F 0", "10000"),
    ("--wakers", "--offcpu"),
    ("--oncpu --wakers", "--offcpu"),
    ("--oncpu --state D", "--offcpu"),
    ("--oncpu -m 1ms", "leave one out"),
    ("--offcpu --wakers --by thread", "leave out"),
    ("--oncpu --offcpu --holders", "with --offcpu"),
])
def test_options_that_do_not_suit_the_mode_are_refused(args, remedy):
    result = run(*args.split(), "--", "echo", "ran")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert remedy in result.stderr
