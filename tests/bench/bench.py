#!/usr/bin/python3
"""Measures what lockprof costs beside its peers. Run it alone, on an idle machine."""

import argparse
import contextlib
import os
import statistics
import sys
import time
from dataclasses import dataclass
from typing import Iterator, Optional, Sequence

import accuracy
import commands
import footprint
import servers
import tracers
import works
from tracers import (BPFTRACE_CONTENTION, BPFTRACE_FUTEX, BPFTRACE_HOLDS, OFFCPUTIME, UNTRACED,
                     Costs, Tracer, lockprof)
from works import Work

WARM_UP_S = 0.2
# A peer is a fair match only for a trace that also sees every event.
EVERY_EVENT = lockprof("--budget", "100%")


@dataclass(frozen=True)
class Case:
    work: works.Starter
    tracers: Sequence[Tracer]  # the peer is last
    unit: str  # of the cost: "ns" added to an operation, or "%" of the throughput lost
    target: float  # lockprof's cost over the peer's
    seconds: float = 0.7  # 0: the work runs once, and is started anew for each measurement


CASES = {
    "hand-off": Case(works.own("hand-off"), [EVERY_EVENT, BPFTRACE_FUTEX], "ns", 0.5),
    "offcpu": Case(works.own("hand-off"), [lockprof("--offcpu"), OFFCPUTIME], "ns", 0.33),
    "holds": Case(works.own("uncontended"),
                  [lockprof("--holds"), lockprof("--lock-order"), BPFTRACE_HOLDS], "ns", 1),
    "pipe": Case(works.own("pipe"), [EVERY_EVENT, BPFTRACE_CONTENTION], "%", 0.6),
    "dup": Case(works.own("dup"), [EVERY_EVENT, BPFTRACE_CONTENTION], "%", 0.6),
    "eagain": Case(works.sysbench_mutex, [EVERY_EVENT, BPFTRACE_FUTEX], "%", 1, seconds=0),
    "bystander": Case(works.bystander, [lockprof(), EVERY_EVENT, BPFTRACE_FUTEX], "ns", 1,
                      seconds=0.3),
}


@contextlib.contextmanager
def traced(case: Case, lasting: Optional[Work], tracer: Tracer) -> Iterator[tuple[Work, Costs]]:
    with (contextlib.nullcontext(lasting) if lasting else case.work()) as work, \
            tracers.attached(tracer, work.pid) as costs:
        if lasting:
            work.rate(WARM_UP_S)
        yield work, costs


def measure(case: Case, lasting: Optional[Work], tracer: Tracer) -> float:
    with traced(case, lasting, tracer) as (work, _):
        return work.rate(case.seconds)


def bpf_ns_per_operation(case: Case, lasting: Optional[Work], tracer: Tracer) -> float:
    operations = []

    def operate() -> None:
        began = time.monotonic()
        operations.append(work.rate(case.seconds) * (time.monotonic() - began))

    with traced(case, lasting, tracer) as (work, costs):
        times_ns = tracers.own_time_ns(costs, operate)
        return (sum(times_ns.values()) - times_ns["process"]) / operations[0]


def cost(unit: str, untraced: float, traced: float) -> float:
    return 1e9 / traced - 1e9 / untraced if unit == "ns" else 100 * (1 - traced / untraced)


def summary(values: Sequence[float], unit: str) -> str:
    low, middle, high = statistics.quantiles(values, n=4, method="inclusive")
    return f"{middle:8.1f} {unit:2} ({low:.1f} to {high:.1f})"


def verdict(figure: float, target: float) -> str:
    return f"target {target}: {'met' if figure <= target else 'MISSED'}"


def run(name: str, case: Case, lasting: Optional[Work], rounds: int) -> None:
    """Each round runs every tracer once, in an order that turns, and is its own baseline."""
    order = [UNTRACED, *case.tracers]
    rates: dict[str, list[float]] = {tracer.name: [] for tracer in order}
    for turn in range(rounds):
        for tracer in order[turn % len(order):] + order[:turn % len(order)]:
            rates[tracer.name].append(measure(case, lasting, tracer))
    base = rates[UNTRACED.name]
    usual = statistics.median(base)
    noise = [cost(case.unit, usual, rate) for rate in base]
    print(f"\n{name}: {usual:,.0f} operations/s, {1e9 / usual:,.0f} ns each")
    print(f"  {'untraced (the noise)':22}{summary(noise, case.unit)}")
    costs = {tracer.name: [cost(case.unit, *pair) for pair in zip(base, rates[tracer.name])]
             for tracer in case.tracers}
    peer = case.tracers[-1]
    for tracer in case.tracers:
        line = (f"  {tracer.name:22}{summary(costs[tracer.name], case.unit):36}"
                f"BPF {bpf_ns_per_operation(case, lasting, tracer):6.0f} ns")
        middle = statistics.median(costs[tracer.name])
        peers = statistics.median(costs[peer.name])
        if tracer is not peer and peers <= 0:
            line += f"   no ratio: {peer.name} lost nothing"
        elif tracer is not peer:
            ratio = middle / peers
            line += f"   {ratio:.2f} x {peer.name}; {verdict(ratio, case.target)}"
        print(line, flush=True)


def main() -> None:
    others = {**servers.CASES, **accuracy.CASES, **footprint.CASES, **commands.CASES}
    names = [*CASES, *others]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: {' '.join(names)}")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if os.geteuid():
        sys.exit("bench: tracing needs root: run `sudo make bench`")
    if options.rounds < 2 or not set(options.cases) <= set(names):
        parser.error(f"give 2 rounds or more, and cases from: {' '.join(names)}")
    print("Costs are medians, with the quartiles. BPF is the programs' own time for an operation.")
    for name in options.cases or names:
        if name in others:
            others[name](options.rounds)
            continue
        case = CASES[name]
        with (case.work() if case.seconds else contextlib.nullcontext()) as lasting:
            run(name, case, lasting, options.rounds)


if __name__ == "__main__":
    main()
