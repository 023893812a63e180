"""The work that the benchmarks trace. Each is a process, and a way to measure its rate."""

import contextlib
import functools
import subprocess
from dataclasses import dataclass
from typing import Callable, ContextManager, Iterator, Sequence

from tracers import BUILD


@dataclass
class Work:
    pid: int
    rate: Callable[[float], float]  # operations a second, over about this many seconds


Starter = Callable[[], ContextManager[Work]]


@contextlib.contextmanager
def running(command: Sequence[str]) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          bufsize=1) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def own_work(*args: str) -> Iterator[Work]:
    with running([str(BUILD / "bench/work"), *args]) as process:
        def rate(seconds: float) -> float:
            assert process.stdin and process.stdout
            print(int(seconds * 1000), file=process.stdin)
            return float(process.stdout.readline())

        rate(0.05)
        yield Work(process.pid, rate)


def own(*args: str) -> Starter:
    return functools.partial(own_work, *args)


@contextlib.contextmanager
def bystander() -> Iterator[Work]:
    """One process is traced, and another is measured."""
    with own_work("hand-off") as idle, own_work("getppid") as measured:
        yield Work(idle.pid, measured.rate)
