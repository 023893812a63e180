"""Processes, threads and files that change during a trace, or before it."""

import json
import os
import random
import shutil
import signal
from pathlib import Path

import pytest

import awkward
import harness
from awkward import build, lock, locks, own, waiter

SECOND = "-DNAME(word)=other_##word"


def assert_is_named(found, prefix="first"):
    for entry in found["waiters"]:
        assert own(entry["stack"])[:2] == ["stall", f"{prefix}_work"]
        assert harness.is_whole(entry["stack"])


def test_one_pie_that_runs_twice_has_two_locks():
    report, _ = awkward.trace("sh", "-c", '"$0" once & "$0" once; wait', build("lives"))
    one, other = locks(report, "first_lock")
    assert one["pid"] != other["pid"]
    for found in (one, other):
        assert_is_named(found)
        assert found["failed"] == 10


def test_fork_then_exec_of_a_program_with_the_same_addresses():
    report, told = awkward.trace(build("lives", "-no-pie"), "fork-then-exec",
                                 build("lives", "-no-pie", SECOND), "once")
    found = [entry for entry in report["locks"] if entry["layer"] == "user"]
    assert len({entry["address"] for entry in found}) == 1
    assert {(entry["name"], entry["pid"], entry["failed"]) for entry in found} == {
        ("first_lock", told["parent"], 5), ("first_lock", told["child"], 3),
        ("other_lock", told["child"], 10)}
    for entry in found:
        assert_is_named(entry, entry["name"].removesuffix("_lock"))


def test_exec_by_a_thread_that_is_not_the_leader():
    report, _ = awkward.trace(build("lives", "-no-pie"), "exec-from-thread",
                              build("lives", "-no-pie", SECOND), "once")
    for prefix, count in (("first", 3), ("other", 10)):
        assert_is_named(lock(report, f"{prefix}_lock"), prefix)
        assert lock(report, f"{prefix}_lock")["failed"] == count


def test_libraries_loaded_in_turn_at_one_address_keep_their_own_names():
    colours = ("red", "tan")
    plugins = [build("plugin", "-shared", "-fPIC", f"-DNAME(word)={colour}_##word")
               for colour in colours]
    with awkward.ready(build("lives"), "plugins-on-request", *plugins) as process:
        with harness.tracing("--json", "-p", str(process.pid)) as terminal:
            process.send_signal(signal.SIGUSR1)
            report = json.loads(terminal.finish())
        assert len({line.split()[1] for line in process.stdout}) == 1
    for colour in colours:
        found = lock(report, f"{colour}_lock")
        assert {own(entry["stack"])[0] for entry in found["waiters"]} == {f"{colour}_wait"}
        assert own(awkward.holder(found))[:2] == [f"{colour}_hold", "plugin_main"]
        assert harness.is_whole(waiter(found))


def test_program_that_was_deleted_or_replaced_or_lost_its_leader(tmp_path):
    deleted, replaced, headless = (shutil.copy(build("lives"), tmp_path / name)
                                   for name in ("deleted", "replaced", "headless"))
    with awkward.ready(deleted, "steady") as first, awkward.ready(replaced, "steady") as second, \
            awkward.ready(headless, "without-leader") as third:
        deleted.unlink()
        headless.unlink()
        os.replace(shutil.copy(build("lives", "-no-pie", SECOND), tmp_path), replaced)
        awkward.await_state(third.pid, "Z")
        report = awkward.attach(first.pid, second.pid, third.pid)
    found = locks(report, "first_lock")
    assert {entry["pid"] for entry in found} == {first.pid, second.pid, third.pid}
    assert report["duration_ns"] >= 0.2e9
    for entry in found:
        assert own(waiter(entry))[:2] == ["stall", "first_work"] and harness.is_whole(waiter(entry))


def test_process_that_does_not_answer_at_first_gets_its_names_later(tmp_path):
    """A FIFO in the place of its maps, for lockprof alone, blocks as a held mmap_lock would."""
    os.mkfifo(tmp_path / "fifo")
    script = """
        mount --bind "$2" /proc/$1/maps
        "$0" --json -p $1 &
        exec 3>"$2"; sleep 1; umount --lazy --no-canonicalize /proc/$1/maps; exec 3>&-
        sleep 1.5; kill $!; wait $!"""
    with awkward.ready(build("lives"), "steady") as process, harness.started([
            "unshare", "--mount", "sh", "-ec", script, str(harness.LOCKPROF), str(process.pid),
            str(tmp_path / "fifo")]) as tracer:
        report = json.loads(tracer.communicate(timeout=harness.TIMEOUT_S)[0])
    assert any("could not be read in time" in warning for warning in report["warnings"])
    assert any(own(entry["stack"])[:2] == ["stall", "first_work"]
               for entry in lock(report, "first_lock")["waiters"])


def test_every_short_lived_thread_is_counted():
    report, told = awkward.trace(build("lives"), "churn")
    assert lock(report, "first_lock")["failed"] == told["threads"]
    assert own(waiter(lock(report, "first_lock"))) == ["stall", "first_work", "briefly"]


HOSTILE_NAMES = [b"a;b c 12", b'<&"\\>', b"\x1b[2J\x1b]0;x\x07", b"two\nlines", b"\xff\xfe\xc3",
                 b"%s%n", "\u20ac".encode() * 5 + b"!", b"x" + "\u20ac".encode() * 5, b""]


@pytest.mark.parametrize("form", [["--offcpu", "--json"], ["--offcpu", "-n", "99"], ["--folded"]],
                         ids=["json", "text", "folded"])
def test_hostile_thread_names_stay_text(form):
    text, _, _ = harness.lockprof(*form, "--", build("lives"), "names",
                                  *map(os.fsdecode, HOSTILE_NAMES))
    assert not set(text) & {chr(code) for code in range(32) if code != 10}
    if "--json" in form:
        names = {entry["comm"] for entry in json.loads(text)["stacks"]
                 if "stall" in harness.functions(entry["stack"])}
        assert len(names) == len(HOSTILE_NAMES) and {'<&"\\>', "%s%n"} <= names
    elif "--folded" in form:
        rows = [line.rsplit(" ", 1) for line in text.splitlines()]
        assert all(stack.split(";")[1].startswith("lock:") and us.isdigit() for stack, us in rows)
        assert sum(";lock:first_lock;" in stack for stack, _ in rows) == len(HOSTILE_NAMES)
        assert {"a:b c 12", "two?lines"} <= {stack.split(";")[0] for stack, _ in rows}
    else:
        assert "%s%n" in text and "\nlines" not in text


def test_corrupt_programs_cost_only_their_own_names(tmp_path):
    """The kernel runs a program whatever follows its segments."""
    whole = Path(build("lives")).read_bytes()
    loaded_bytes = whole.index(b"GCC: (")
    contents = {"cut": whole[:loaded_bytes], "sound": whole,
                "noisy": whole[:loaded_bytes] + random.Random(1).randbytes(len(whole))}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).chmod(0o755)
    report, _ = awkward.trace("sh", "-c", 'for each; do "$each" once; done', "sh",
                              *(tmp_path / name for name in contents))
    assert [entry["failed"] for entry in report["locks"] if entry["layer"] == "user"] == [10] * 3
    assert_is_named(lock(report, "first_lock"))
    for name in ("cut", "noisy"):
        assert any(name in warning and "corrupt" in warning for warning in report["warnings"])
