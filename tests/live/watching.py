"""Runs `lockprof watch` and reads its metrics, for the tests and the soak benchmark."""

import contextlib
import functools
import re
import subprocess
import time
import urllib.request
from typing import Callable, Iterator, Sequence, TypeVar

import harness

PATIENCE_S = 20
# Its escape would clear a screen, and its quote end a label.
HOSTILE_NAME = '\x1b[2J"\\\n%s\udcff界'
HOSTILE_AS_TEXT = r'\x1b[2J"\\x0a%s\xff界'

Labels = frozenset[tuple[str, str]]
T = TypeVar("T")


@functools.cache
def shifting_locks() -> str:
    """Builds the program, and a copy, PROGRAM-hostile, in which steady_lock has HOSTILE_NAME."""
    program = harness.BUILD / "tests/live/shifting_locks"
    program.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cc", "-O2", "-g", "-pthread", "-o", program,
                    harness.ROOT / "tests/live/programs/shifting_locks.c"], check=True)
    subprocess.run(["objcopy", "--strip-debug", f"--redefine-sym=steady_lock={HOSTILE_NAME}",
                    program, f"{program}-hostile"], check=True)
    return str(program)


def eventually(probe: Callable[[], T], explain: Callable[[], object] = str) -> T:
    """Returns the first true result of `probe`."""
    deadline = time.monotonic() + PATIENCE_S
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise harness.RunError(f"it did not come true in {PATIENCE_S} s:\n{explain()}")
        time.sleep(0.03)
    return result


def get(url: str) -> str:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=PATIENCE_S) as response:
        return response.read().decode()


class Metrics:
    """One scrape."""

    def __init__(self, text: str):
        self.text = text
        self.samples: dict[tuple[str, Labels], float] = {}
        for name, labels, value in re.findall(r"^(\w+)(\{.*\})? (\S+)$", text, re.MULTILINE):
            pairs = re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)
            plain = frozenset((key, re.sub(r"\\(.)", r"\1", text)) for key, text in pairs)
            self.samples[name, plain] = float(value)

    def values(self, name: str, **labels: str) -> list[float]:
        return [value for (own_name, own_labels), value in self.samples.items()
                if own_name == name and own_labels >= set(labels.items())]

    def sum(self, name: str, **labels: str) -> float:
        return sum(self.values(name, **labels))

    def wait_s(self, lock: str) -> float:
        return self.sum("lockprof_lock_wait_seconds_total", lock=lock)


class Watch:
    def __init__(self, process: "subprocess.Popen[str]"):
        assert process.stderr
        line = process.stderr.readline()
        if not line.startswith("lockprof: serving "):
            raise harness.RunError(f"watch did not start: {line}")
        self.process = process
        self.url = line.split()[-1]

    def scrape(self) -> Metrics:
        return Metrics(get(self.url))

    def scrape_until(self, holds: Callable[[Metrics], object]) -> Metrics:
        def probe() -> list[Metrics]:
            return [metrics for metrics in [self.scrape()] if holds(metrics)]

        return eventually(probe, lambda: self.scrape().text)[0]

    def stop(self) -> tuple[int, str, str]:
        """Returns the exit status, standard output and the rest of standard error."""
        self.process.terminate()
        stdout, stderr = self.process.communicate(timeout=PATIENCE_S)
        return self.process.returncode, stdout, stderr


@contextlib.contextmanager
def watch(*args: object, prefix: Sequence[str] = ()) -> Iterator[Watch]:
    command = [*prefix, harness.built(harness.LOCKPROF), "watch", "--listen", "0",
               *harness.with_budget([*map(str, args)])]
    with harness.started(command) as process:
        yield Watch(process)
