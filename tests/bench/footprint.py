"""The tracer's own time and memory: on a bundled workload, on a server, and as the data grows."""

import contextlib
import json
import os
import statistics
import tempfile
import time
from typing import Any, Callable

import tracers
import works
from tracers import BPFTRACE_FUTEX, BUILD, lockprof

# Threads, locks, stacks and seconds: the usual size, then ten times each.
USUAL = (200, 10_000, 2_000, 10)
SIZES = [USUAL, *((*USUAL[:i], 10 * USUAL[i], *USUAL[i + 1:]) for i in range(len(USUAL)))]
HOGS_PER_CPU = 16


def startup(rounds: int, title: str = "startup") -> None:
    print(f"\n{title}: on sleepy_mutex, for 1 s")
    both = [lockprof(), BPFTRACE_FUTEX]
    runs: dict[str, list[tracers.Costs]] = {tracer.name: [] for tracer in both}
    with works.running([str(BUILD / "workloads/sleepy_mutex"), "-d", "3600"]) as process:
        for tracer in both * rounds:
            with tracers.attached(tracer, process.pid) as costs:
                time.sleep(1)
            runs[tracer.name].append(costs)
    for name, all_costs in runs.items():
        start_s, end_s, memory_mb = (statistics.median(getattr(costs, key) for costs in all_costs)
                                     for key in ("start_s", "end_s", "memory_mb"))
        print(f"  {name:22}start to tracing {start_s:.3f} s, end to exit {end_s:.3f} s, "
              f"memory {memory_mb:.0f} MB")


def saturated(rounds: int) -> None:
    with contextlib.ExitStack() as stack:
        for _ in range(HOGS_PER_CPU * len(os.sched_getaffinity(0))):
            stack.enter_context(works.running(["sh", "-c", "while :; do :; done"]))
        startup(min(rounds, 3), f"saturated by {HOGS_PER_CPU} busy processes for each CPU")


def server_memory(rounds: int) -> None:
    with works.mariadb() as work, tracers.attached(lockprof(), work.pid) as costs:
        work.rate(10)
    print(f"\nserver-memory: MariaDB under load for 10 s: memory {costs.memory_mb:.0f} MB, "
          f"CPU {costs.cpu_s:.1f} s, end to exit {costs.end_s:.2f} s")


def report_on(work: works.Work, seconds: float, *options: str) -> tuple[Any, tracers.Costs]:
    with tempfile.NamedTemporaryFile() as output:
        with tracers.attached(lockprof("--json", "-o", output.name, *options), work.pid) as costs:
            work.rate(seconds)
        with open(output.name) as report:
            return json.load(report), costs


def scale(rounds: int) -> None:
    print("\nscale:  threads    locks   stacks  seconds |  locks seen   CPU s  end s  memory MB"
          "  wait in no row")
    for *size, seconds in SIZES:
        with works.own_work("many", *map(str, size)) as work:
            report, costs = report_on(work, seconds, "-n", "10", "--budget", "100%")
        lost = report["lost"]["wait_ns"] / report["layers"]["user"]["wait_total_ns"]
        print(f"      {size[0]:9,}{size[1]:9,}{size[2]:9,}{seconds:9} |{report['lock_count']:12,}"
              f"{costs.cpu_s:8.1f}{costs.end_s:7.1f}{costs.memory_mb:11.0f}{lost:16.1%}",
              flush=True)


CASES: dict[str, Callable[[int], None]] = {
    "startup": startup,
    "saturated": saturated,
    "server-memory": server_memory,
    "scale": scale,
}
