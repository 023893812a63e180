"""Builds the programs in programs/awkward, and picks their locks out of a report."""

import atexit
import contextlib
import functools
import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Iterator, Sequence

import harness
import validate
from harness import Json, Stack

SOURCES = Path(__file__).resolve().parent / "programs" / "awkward"
SCRATCH = Path(tempfile.mkdtemp(prefix="lockprof-awkward-"))
atexit.register(shutil.rmtree, SCRATCH)


@functools.cache
def build(name: str, *flags: str) -> str:
    """The result is shared between tests: change only a copy."""
    program = Path(tempfile.mkdtemp(dir=SCRATCH)) / name
    subprocess.run(["gcc", "-O2", "-g", "-fomit-frame-pointer", "-D_GNU_SOURCE", "-pthread",
                    "-I", harness.ROOT, SOURCES / f"{name}.c", *flags, "-o", program], check=True)
    return str(program)


def trace(*command: object, options: Sequence[str] = ()) -> tuple[Json, dict[str, int]]:
    """Returns the report, and the "NAME NUMBER" lines that the command printed."""
    report, stdout, _ = harness.lockprof("--json", *options, "--", *map(str, command))
    told = (line.split() for line in stdout.splitlines() if line != "ready")
    return json.loads(report), {name: int(number) for name, number in told}


@contextlib.contextmanager
def ready(*command: object) -> Iterator["subprocess.Popen[str]"]:
    with harness.started([str(word) for word in command]) as process:
        harness.read_until_ready(process)
        yield process


def attach(*pids: int, options: Sequence[str] = ()) -> Json:
    targets = ",".join(map(str, pids))
    return json.loads(harness.lockprof("--json", "-p", targets, "-d", "0.2", *options)[0])


def await_state(tid: int, state: str) -> None:
    deadline = time.monotonic() + harness.TIMEOUT_S
    while Path(f"/proc/{tid}/stat").read_text().rpartition(") ")[2][0] != state:
        if time.monotonic() > deadline:
            raise harness.RunError(f"thread {tid} never reached state {state}")
        time.sleep(0.002)


def children(pid: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def locks(report: Json, name: str) -> list[Json]:
    return [lock for lock in report["locks"] if lock["name"] == name]


def lock(report: Json, name: str) -> Json:
    found = locks(report, name)
    assert len(found) == 1, (name, [other["name"] for other in report["locks"]], report["warnings"])
    return found[0]


def any_wait(report: Json, name: str) -> Json:
    """A lock, or an idle wait."""
    return lock({**report, "locks": report["locks"] + report["idle_waits"]}, name)


def waiter(lock: Json) -> Stack:
    return validate.largest(lock["waiters"], "wait_ns")["stack"]


def holder(lock: Json) -> Stack:
    return validate.largest(lock["holders"], "blame_ns")["stack"]


def own(stack: Stack) -> list[str]:
    """The functions of a stack, leaf first, without the kernel's and libc's."""
    return [frame["function"] for frame in stack if not frame["kernel"]
            and frame["module"] != "libc.so.6" and frame["function"] != "_start"]
