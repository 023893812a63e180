"""Times each command on a small input, and on one with ten times the locks and stacks."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable, Sequence

import tracers
import works
from tracers import BUILD, Tracer

THREADS = 60
# Locks and stacks.
SIZES = [(700, 300), (7_000, 3_000)]
SECONDS = 6
FORMATS = ["json", "csv", "folded", "svg", "html", "pprof", "callgrind", "dot", "timeline"]


def live_cpu_s(work: works.Work, *words: str) -> float:
    """With every event hooked, as the budget would hide what a command costs."""
    tracer = Tracer("lockprof", [str(BUILD / "lockprof"), *words, "--budget", "100%", "-p", "PID"],
                    is_silent=True)
    with tracers.attached(tracer, work.pid) as costs:
        costs.drain_while(lambda: work.rate(SECONDS))
    return costs.cpu_s


def offline_s(words: Sequence[str], rounds: int) -> float:
    def once() -> float:
        began = time.monotonic()
        subprocess.run([BUILD / "lockprof", *words], stdout=subprocess.DEVNULL,
                       stderr=subprocess.DEVNULL, check=True)
        return time.monotonic() - began

    return min(once() for _ in range(rounds))


def time_all(locks: int, stacks: int, folder: Path, rounds: int) -> dict[str, float]:
    old, new, folded = (str(folder / name) for name in ("old.lockprof", "new.lockprof", "folded"))
    with works.own_work("many", str(THREADS), str(locks), str(stacks)) as work:
        times = {"a trace": live_cpu_s(work), "top": live_cpu_s(work, "top"),
                 "record": min(live_cpu_s(work, "record", "-o", path) for path in (old, new))}
    offline = {"report": ["report", new], "report --by holder": ["report", new, "--by", "holder"],
               **{f"report --{name}": ["report", new, f"--{name}"] for name in FORMATS},
               "diff": ["diff", old, new], "flamegraph": ["flamegraph", folded]}
    subprocess.run([BUILD / "lockprof", "report", new, "--folded", "-o", folded], check=True)
    return times | {name: offline_s(words, rounds) for name, words in offline.items()}


def commands(rounds: int) -> None:
    print(f"\ncommands: the CPU time of {SECONDS} s of tracing, and the time to read its recording")
    os.environ["TERM"] = "xterm"
    columns = []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(time_all(*size, Path(folder), min(rounds, 3)))
    small, large = columns
    for name in small:
        print(f"  {name:22}{small[name]:6.2f} s{large[name]:7.2f} s"
              f"{large[name] / small[name]:6.1f} x")


CASES: dict[str, Callable[[int], None]] = {"commands": commands}
