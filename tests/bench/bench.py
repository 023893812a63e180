#!/usr/bin/python3
"""Measures what lockprof costs beside its peers. Run it alone, on an idle machine."""

import argparse
import os
import statistics
import sys
from dataclasses import dataclass
from typing import Optional, Sequence

import tracers
import works
from tracers import BPFTRACE_CONTENTION, BPFTRACE_FUTEX, OFFCPUTIME, UNTRACED, Tracer, lockprof

WARM_UP_S = 0.2


@dataclass(frozen=True)
class Case:
    work: works.Starter
    tracers: Sequence[Tracer]  # the peer, if there is one, is last
    unit: str  # of the cost: "ns" added to an operation, or "%" of the throughput lost
    target: Optional[float]  # lockprof's cost over the peer's
    seconds: float = 0.7


CASES = {
    "hand-off": Case(works.own("hand-off"), [lockprof(), BPFTRACE_FUTEX], "ns", 0.6),
    "offcpu": Case(works.own("hand-off"), [lockprof("--offcpu"), OFFCPUTIME], "ns", 0.5),
    "pipe": Case(works.own("pipe"), [lockprof(), BPFTRACE_CONTENTION], "%", 0.6),
    "dup": Case(works.own("dup"), [lockprof(), BPFTRACE_CONTENTION], "%", 0.6),
    "bystander": Case(works.bystander, [lockprof(), lockprof("--offcpu"), BPFTRACE_FUTEX], "ns", 1),
}


def measure(case: Case, tracer: Tracer, timed: bool = False) -> float:
    """The rate or, if `timed`, the BPF programs' nanoseconds for each operation."""
    with case.work() as work, tracers.attached(tracer, work.pid) as costs:
        work.rate(WARM_UP_S)
        if not timed:
            return work.rate(case.seconds)
        with tracers.timing_bpf():
            rate = work.rate(case.seconds)
        return costs.bpf_sum("run_time_ns", "prog") / (rate * case.seconds)


def cost(unit: str, untraced: float, traced: float) -> float:
    return 1e9 / traced - 1e9 / untraced if unit == "ns" else 100 * (1 - traced / untraced)


def summary(values: Sequence[float], unit: str) -> str:
    low, middle, high = statistics.quantiles(values, n=4, method="inclusive")
    return f"{middle:8.1f} {unit:2} ({low:.1f} to {high:.1f})"


def run(name: str, case: Case, rounds: int) -> None:
    """Each round runs every tracer once, in an order that turns, and is its own baseline."""
    order = [UNTRACED, *case.tracers]
    rates: dict[str, list[float]] = {tracer.name: [] for tracer in order}
    for turn in range(rounds):
        for tracer in order[turn % len(order):] + order[:turn % len(order)]:
            rates[tracer.name].append(measure(case, tracer))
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
                f"BPF {measure(case, tracer, timed=True):6.0f} ns")
        if case.target and tracer is not peer:
            ratio = statistics.median(costs[tracer.name]) / statistics.median(costs[peer.name])
            line += (f"   {ratio:.2f} x {peer.name}; target {case.target}: "
                     f"{'met' if ratio <= case.target else 'MISSED'}")
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: {' '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if os.geteuid():
        sys.exit("bench: tracing needs root: run `sudo make bench`")
    if options.rounds < 2 or not set(options.cases) <= set(CASES):
        parser.error(f"give 2 rounds or more, and cases from: {' '.join(CASES)}")
    print("Costs are medians, with the quartiles. BPF is the programs' own time for an operation.")
    for name in options.cases or CASES:
        run(name, CASES[name], options.rounds)


if __name__ == "__main__":
    main()
