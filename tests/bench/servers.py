"""What lockprof costs a busy service: its own CPU time, and the throughput that is lost."""

import collections
import functools
import math
import os
import statistics
import time
from dataclasses import dataclass
from typing import Callable, Sequence

import footprint
import tracers
import works
from tracers import lockprof
from works import Work

PARTS = {"process": "process", "on_switch": "scheduler", "on_waking": "scheduler",
         "on_futex": "futex", "on_syscall": "futex", "on_contention": "kernel locks",
         "on_tick": "sampler", "on_sample": "CPU samples", "on_go": "Go probes"}
SETTLING_S = 4
STEADY_S = 10
# It is left on for long, and has a trial of the hooks every 30 s.
WATCH_S = 30
WARM_UP_S = 1
ROUND_S = 0.7
PHASES = 4  # the rounds begin at different times, or all might fall between two bursts
WANTED_POINTS = 2
LEAST_ROUNDS = 6
LOSS_TARGET = 5
BYSTANDER_THREADS = 20_000


@dataclass(frozen=True)
class Service:
    work: works.Starter
    trace_target: float = 2  # of own CPU time, in per cent
    watch_target: float = 1


SERVICES = {
    "memcached": Service(works.memcached, 1, 0.3),
    "mariadb": Service(works.mariadb),
    "postgresql": Service(works.postgresql),
    "db_bench": Service(works.db_bench),
    "python": Service(works.python),
    "java": Service(works.java),
    "go": Service(works.go),
}


def against(figure: float, target: float) -> str:
    return f"; target {target}%: {'met' if figure <= target else 'MISSED'}"


def print_own_time(title: str, tracer: tracers.Tracer, work: Work, target: float) -> None:
    seconds = WATCH_S if tracer.name == "watch" else STEADY_S
    with tracers.attached(tracer, work.pid) as costs:
        work.rate(SETTLING_S)
        times_ns = tracers.own_time_ns(costs, lambda: work.rate(seconds))
    shares: dict[str, float] = collections.defaultdict(float)
    for name, time_ns in times_ns.items():
        part = next((part for start, part in PARTS.items() if name.startswith(start)), "other")
        shares[part] += 100 * time_ns / (seconds * 1e9 * len(os.sched_getaffinity(0)))
    total = sum(shares.values())
    parts = ", ".join(f"{part} {share:.2f}" for part, share in shares.items() if share >= 0.005)
    print(f"  {title}: own CPU time {total:.2f}% ({parts}){against(total, target)}", flush=True)


def half_interval(values: Sequence[float]) -> float:
    """Of 95%, about the mean. The factor is Student's t, to within 2% from six values up."""
    return (1.96 + 2.9 / (len(values) - 1)) * statistics.stdev(values) / math.sqrt(len(values))


def print_loss(service: Service, work: Work, most_rounds: int) -> None:
    """Each traced stretch lies between two untraced ones, which cancels a steady drift."""
    losses: list[float] = []
    untraced = [work.rate(ROUND_S)]
    while len(losses) < min(LEAST_ROUNDS, most_rounds) or (
            len(losses) < most_rounds and half_interval(losses) > WANTED_POINTS):
        with tracers.attached(lockprof(), work.pid):
            time.sleep(WARM_UP_S + len(losses) % PHASES * ROUND_S)
            traced = work.rate(ROUND_S)
        untraced.append(work.rate(ROUND_S))
        losses.append(100 * (1 - traced / statistics.mean(untraced[-2:])))
    loss, half = statistics.mean(losses), half_interval(losses)
    verdict = (against(loss, LOSS_TARGET) if half <= WANTED_POINTS
               else f"; the noise did not allow {WANTED_POINTS} points")
    print(f"  throughput lost {loss:.1f}% +- {half:.1f}, of {statistics.median(untraced):,.0f}/s,"
          f" in {len(losses)} rounds{verdict}", flush=True)


def measure(name: str, rounds: int) -> None:
    """Its rounds are short, so it takes up to four times as many."""
    print(f"\n{name}:")
    service = SERVICES[name]
    with service.work() as work:
        work.rate(2)
        print_own_time("trace", lockprof(), work, service.trace_target)
        print_own_time("watch", tracers.watch(), work, service.watch_target)
        print_loss(service, work, 4 * rounds)


def neighbours(rounds: int) -> None:
    print("\nneighbours: watch, on a program that starts about 20 processes a second")
    with works.churn() as work:
        print_own_time("alone", tracers.watch("--children"), work, 1)
        with works.idle_threads(BYSTANDER_THREADS):
            print_own_time(f"beside {BYSTANDER_THREADS:,} idle threads",
                           tracers.watch("--children"), work, 1)
    with works.db_bench() as work, works.idle_threads(BYSTANDER_THREADS):
        print_own_time("db_bench beside them", tracers.watch(), work, 1)
    with works.idle_threads(BYSTANDER_THREADS) as work:
        print_own_time("those threads themselves", tracers.watch(), work, 1)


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
    **{name: functools.partial(measure, name) for name in SERVICES},
    "neighbours": neighbours, "gains": gains}
