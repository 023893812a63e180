"""CPython, started with no flags. tests/real runs the same on other versions than Debian's."""

import collections
import json
import re
import struct
import subprocess
from pathlib import Path

import pytest

import shops
from answers import compile_to, trace
from harness import LOCKPROF, functions, lockprof

SHOP = shops.PROGRAMS / "shop.py"
DEBIAN_PYTHON = "/usr/bin/python3"


def python_frames(stack):
    return [frame for frame in stack if frame["module"] == "[python]"]


class PythonChecks:
    @pytest.mark.parametrize("scene, name", [("lock", "lock in look_up"),
                                             ("rlock", "lock in look_up"),
                                             ("logging", "logging lock in SlowHandler.handle")])
    def test_lock_has_its_waiter_and_holder_and_queues_and_joins_idle(self, python, scene, name):
        report, truth = shops.trace_scene(python, SHOP, scene)
        if scene == "logging":
            # Its own handler lies between the program and the lock.
            for row in report["locks"][0]["waiters"] + report["locks"][0]["holders"]:
                row["stack"] = [frame for frame in row["stack"]
                                if not (frame["function"] or "").endswith("handle")]
        lock = shops.check_first_lock(report, truth, "python_lock", "look_up", "rebuild")
        assert lock["name"] in (name, name.replace("SlowHandler.", ""))
        if scene != "logging":
            assert shops.largest_caller(lock["waiters"], "wait_ns") == (
                "shop.py", shops.line_of("shop.py", "the waiters wait here"))
            assert shops.largest_caller(lock["holder_activity"], "blame_ns") == (
                "shop.py", shops.line_of("shop.py", "the holder sleeps here"))

    @pytest.mark.alone
    def test_holder_of_the_gil_is_a_python_function(self, python):
        report, _ = shops.trace_scene("env", "PYTHON_GIL=1", python, SHOP, "gil")
        lock, *others = [lock for lock in report["locks"] if lock["layer"] == "user"]
        assert (lock["type"], lock["name"]) == ("python_gil", "GIL")
        assert shops.share(lock["holders"], "blame_ns", "rebuild") >= shops.LEAST_SHARE
        assert not {other["type"] for other in others} & {"python_gil", "pthread_mutex"}

    def test_sleeping_threads_have_the_stacks_that_faulthandler_prints(self, python):
        with shops.ready(python, SHOP, "stuck") as shop:
            report = json.loads(lockprof("--json", "-n", "0", "-d", "0.3", "-p", str(shop.pid))[0])
            shop.kill()
            dumps = shop.stderr.read().split("\n\n")
        expected = collections.Counter(
            tuple(re.findall(r'File "(.*)", line (\d+) in (.*)', dump))
            for dump in dumps if dump.startswith("Thread"))
        found = collections.Counter()
        for lock in report["locks"] + report["idle_waits"]:
            for row in lock["waiters"]:
                found[tuple((frame["file"], str(frame["line"]), frame["function"].split(".")[-1])
                            for frame in python_frames(row["stack"]))] += row["count"]
        assert len(expected) >= 6 and found == expected
        (lock,) = [lock for lock in report["locks"] if lock["layer"] == "user"]
        assert (lock["type"], lock["name"]) == ("python_lock", "lock in look_up")
        assert lock["wait_total_ns"] == pytest.approx(report["duration_ns"], rel=0.05)

    def test_python_frames_lie_in_their_places_among_native_ones(self, python):
        report, _ = shops.trace_scene(python, SHOP, "callback", options=["--offcpu", "-n", "0"])
        rows = [row for row in report["stacks"] if "vergleiche_größe" in functions(row["stack"])]
        names = functions(max(rows, key=lambda row: row["time_ns"])["stack"])
        order = ["vergleiche_größe", "qsort_r", "ffi_call", "sort_in_c", "main", "<module>",
                 "Py_RunMain"]
        assert [name for name in names if name in order][:len(order)] == order

    def test_stack_of_too_many_python_frames_is_cut_at_its_root(self, python):
        report, _ = shops.trace_scene(python, SHOP, "deep", options=["--offcpu", "-n", "0"])
        # Before 3.11, time.sleep calls select, whose reason is "network".
        stacks = [row["stack"] for row in report["stacks"]
                  if row["reason"] in ("sleep", "network") and "descend" in functions(row["stack"])]
        assert {"qsort_r" in functions(stack) for stack in stacks} == {False, True}
        for stack in stacks:
            names = functions(stack)
            assert names[-2:] == ["descend", "[truncated]"]
            assert not {"Py_RunMain", "Py_BytesMain", "_start"} & set(names)

    @pytest.mark.alone
    def test_function_at_the_address_of_a_freed_one_has_its_own_name(self, python):
        report, _ = shops.trace_scene(python, SHOP, "made-up", options=["--offcpu", "-n", "0"])
        times = collections.Counter()
        for row in report["stacks"]:
            for name in functions(python_frames(row["stack"]))[:1]:
                times[name] += row["time_ns"]
        for number in range(8):
            assert 100e6 <= times[f"made_up_{number}"] < 200e6, times


class TestDebianPython(PythonChecks):
    @pytest.fixture
    def python(self):
        return DEBIAN_PYTHON


def test_program_whose_files_have_no_folders_has_the_same_waits_and_names():
    def waits(*command):
        with shops.ready(DEBIAN_PYTHON, *command, "stuck") as shop:
            report = json.loads(lockprof("--json", "-n", "0", "-d", "0.2", "-p", str(shop.pid))[0])
        files = {frame["file"] for wait in report["idle_waits"] for row in wait["waiters"]
                 for frame in python_frames(row["stack"])}
        return [sorted((wait["type"], wait["name"]) for wait in report[part]
                       if wait["layer"] == "user") for part in ("locks", "idle_waits")], files

    packed, files = waits(shops.PROGRAMS / "packed.py", SHOP)
    assert packed[0] == [("python_lock", "lock in look_up")]
    assert {"threading.py", "concurrent/futures/thread.py", "shop.py"} <= files
    assert packed == waits(SHOP)[0]


def test_samples_have_python_frames():
    report, _ = shops.trace_scene(DEBIAN_PYTHON, SHOP, "gil", options=["--oncpu", "-n", "0"])
    assert shops.share(report["stacks"], "time_ns", "rebuild") >= 0.8


def test_command_that_becomes_python_is_read_and_its_recording_keeps_the_frames(tmp_path):
    recording = tmp_path / "shop.lockprof"
    subprocess.run([LOCKPROF, "record", "-o", recording, "--", "env", DEBIAN_PYTHON, SHOP,
                    "lock"], stdin=subprocess.DEVNULL, capture_output=True, check=True)
    lock = json.loads(subprocess.check_output([LOCKPROF, "report", "--json",
                                               recording]))["locks"][0]
    assert (lock["type"], lock["name"]) == ("python_lock", "lock in look_up")
    assert shops.share(lock["holders"], "blame_ns", "rebuild") >= shops.LEAST_SHARE


def test_asyncio_is_not_among_what_is_unseen():
    text, _ = shops.trace_text(DEBIAN_PYTHON, SHOP, "asyncio")
    assert "lock in contend_in_tasks" in text and "Not seen" not in text
    assert "Not seen" not in shops.trace_text(DEBIAN_PYTHON, SHOP, "callback")[0]


def test_unknown_version_has_native_frames_and_one_warning(tmp_path):
    image = bytearray(Path(DEBIAN_PYTHON).read_bytes())
    symbols = subprocess.check_output(["objdump", "-T", DEBIAN_PYTHON], text=True)
    address = int(re.search(r"^(\w+) .* Py_Version$", symbols, re.M)[1], 16)
    sections = subprocess.check_output(["objdump", "-h", DEBIAN_PYTHON], text=True)
    start, offset = re.search(r"\.rodata +\w+ +(\w+) +\w+ +(\w+)", sections).groups()
    struct.pack_into("I", image, address - int(start, 16) + int(offset, 16), 0x036300f0)
    future = tmp_path / "python3.99"
    future.write_bytes(image)
    future.chmod(0o755)
    report = trace("env", "PYTHONHOME=/usr", future, SHOP, "lock")
    assert len([text for text in report["warnings"] if "Python 3.99" in text]) == 1
    stacks = [row["stack"] for lock in report["locks"] + report["idle_waits"]
              for row in lock["waiters"]]
    assert any("_PyEval_EvalFrameDefault" in functions(stack) for stack in stacks)
    assert not any(map(python_frames, stacks))


def test_structures_that_never_end_give_a_stack_that_is_cut(tmp_path):
    program = compile_to(tmp_path / "false_python", "gcc", "-rdynamic", "-pthread",
                         shops.PROGRAMS / "false_python.c")
    report, _ = shops.trace_scene(program, options=["--offcpu"])
    (stack,) = [row["stack"] for row in report["stacks"] if row["reason"] == "sleep"]
    assert len(python_frames(stack)) == 128 and stack[-1]["function"] == "[truncated]"
    assert all(len(frame["function"]) <= 1024 for frame in python_frames(stack))
