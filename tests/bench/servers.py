"""What lockprof costs a busy service: its own CPU time, and the throughput that is lost."""

import collections
import functools
import math
import os
import statistics
import time
from dataclasses import dataclass
from typing import Callable, Optional, Sequence

import footprint
import tracers
import works
from tracers import lockprof
from works import Work

PARTS = {"process": "process", "on_switch": "scheduler", "on_waking": "scheduler",
         "on_futex": "futex", "on_syscall": "futex", "on_contention": "kernel locks",
         "on_sample": "sampler", "on_go": "Go probes"}
SETTLING_S = 4
STEADY_S = 5
WARM_UP_S = 1
ROUND_S = 0.7
WANTED_POINTS = 2
LEAST_ROUNDS = 6


@dataclass(frozen=True)
class Service:
    work: works.Starter
    cpu_target: Optional[float]  # both in per cent
    loss_target: Optional[float]
    options: Sequence[str] = ()


SERVICES = {
    "memcached": Service(works.memcached, 1, 2),
    "mariadb": Service(works.mariadb, 1, 2),
    "postgresql": Service(works.postgresql, 1, None, ["--children"]),
    "db_bench": Service(works.db_bench, 4, 6),
    "db_bench-budget": Service(works.db_bench, 1.2, None, ["--budget", "1%"]),
    "python": Service(works.python, None, 5),
    "java": Service(works.java, None, 5),
    "go": Service(works.go, None, 5),
}


def against(figure: float, target: Optional[float]) -> str:
    return f"; target {target}%: {'met' if figure <= target else 'MISSED'}" if target else ""


def print_own_time(service: Service, work: Work) -> None:
    with tracers.attached(lockprof(*service.options), work.pid) as costs:
        time.sleep(SETTLING_S)
        times_ns = tracers.own_time_ns(costs, lambda: time.sleep(STEADY_S))
    shares: dict[str, float] = collections.defaultdict(float)
    for name, time_ns in times_ns.items():
        part = next((part for start, part in PARTS.items() if name.startswith(start)), "other")
        shares[part] += 100 * time_ns / (STEADY_S * 1e9 * len(os.sched_getaffinity(0)))
    total = sum(shares.values())
    parts = ", ".join(f"{part} {share:.2f}" for part, share in shares.items() if share >= 0.005)
    print(f"  own CPU time {total:.2f}% ({parts}){against(total, service.cpu_target)}", flush=True)


def half_interval(values: Sequence[float]) -> float:
    """Of 95%, about the mean. The factor is Student's t, to within 2% from six values up."""
    return (1.96 + 2.9 / (len(values) - 1)) * statistics.stdev(values) / math.sqrt(len(values))


def print_loss(service: Service, work: Work, most_rounds: int) -> None:
    """Each traced stretch lies between two untraced ones, which cancels a steady drift."""
    losses: list[float] = []
    untraced = [work.rate(ROUND_S)]
    while len(losses) < min(LEAST_ROUNDS, most_rounds) or (
            len(losses) < most_rounds and half_interval(losses) > WANTED_POINTS):
        with tracers.attached(lockprof(*service.options), work.pid):
            time.sleep(WARM_UP_S)
            traced = work.rate(ROUND_S)
        untraced.append(work.rate(ROUND_S))
        losses.append(100 * (1 - traced / statistics.mean(untraced[-2:])))
    loss, half = statistics.mean(losses), half_interval(losses)
    verdict = (against(loss, service.loss_target) if half <= WANTED_POINTS
               else f"; the noise did not allow {WANTED_POINTS} points")
    print(f"  throughput lost {loss:.1f}% +- {half:.1f}, of {statistics.median(untraced):,.0f}/s,"
          f" in {len(losses)} rounds{verdict}", flush=True)


def measure(name: str, rounds: int) -> None:
    """Its rounds are short, so it takes up to four times as many."""
    print(f"\n{name}:")
    with SERVICES[name].work() as work:
        work.rate(2)
        print_own_time(SERVICES[name], work)
        print_loss(SERVICES[name], work, 4 * rounds)


def steady_rate(work: Work) -> float:
    return statistics.median(work.rate(1) for _ in range(5))


def compare_gain(title: str, before: works.Starter, after: works.Starter, *options: str) -> None:
    with before() as work:
        work.rate(2)
        report, _ = footprint.report_on(work, 5, *options)
        slow = steady_rate(work)
    with after() as work:
        work.rate(2)
        fast = steady_rate(work)
    lock = report["locks"][0]
    print(f"  {title}: measured {fast / slow:.2f}x. {lock['name']}: "
          f"{lock['gain']['text'] if lock['gain'] else 'no estimate'}", flush=True)


def gains(rounds: int) -> None:
    reads = ["oltp_read_only", "--db-ps-mode=disable"]
    cache = ["--query-cache-type=1", "--query-cache-size=64M"]
    print("\ngains: predicted with the lock, and measured without")
    for _ in range(min(rounds, 3)):
        compare_gain("MariaDB's query cache", functools.partial(works.mariadb, reads, cache),
                     functools.partial(works.mariadb, reads))
        compare_gain("pgbench's scale", functools.partial(works.postgresql, 1), works.postgresql,
                     "--children")


CASES: dict[str, Callable[[int], None]] = {
    **{name: functools.partial(measure, name) for name in SERVICES}, "gains": gains}
