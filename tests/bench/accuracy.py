"""What the savings cost in accuracy. Two lockprofs trace a service at once, and are compared."""

import collections
import contextlib
import json
import tempfile
from pathlib import Path
from typing import Any, Callable

import tracers
import works
from tracers import lockprof

Json = Any
SECONDS = 10
MOST_POINTS = 3
MOST_ERROR = 0.1
# Locks with less of the waiting than this have too few waits for shares to mean much.
LEAST_SHARE = 0.05
SERVERS = {"MariaDB": (works.mariadb, []), "PostgreSQL": (works.postgresql, ["--children"]),
           "db_bench": (works.db_bench, [])}


def trace_twice(start: works.Starter, first: list[str], second: list[str]) -> list[Json]:
    with start() as work, tempfile.TemporaryDirectory() as folder:
        work.rate(2)
        paths = [Path(folder) / name for name in ("first.json", "second.json")]
        with contextlib.ExitStack() as stack:
            for path, options in zip(paths, (first, second)):
                stack.enter_context(tracers.attached(
                    lockprof("-o", str(path), "-d", str(SECONDS), *options), work.pid))
            work.rate(SECONDS + 1)
        return [json.loads(path.read_text()) for path in paths]


def caller(row: Json) -> str:
    return next((frame["function"] or f"{frame['module']}+{frame['offset']}"
                 for frame in row["stack"] if not frame["plumbing"]), "")


def shares(report: Json, rows: str, time: str) -> dict[str, float]:
    """Each caller's part of all the report's waiting, in per cent."""
    total_ns = sum(lock["wait_total_ns"] for lock in report["locks"])
    found: dict[str, float] = collections.defaultdict(float)
    for lock in report["locks"]:
        for row in lock[rows]:
            found[caller(row)] += 100 * row[time] / total_ns
    return found


def against_exact(rounds: int) -> None:
    print("\nexact: the largest difference from --exact in a caller's share of the waiting")
    for name, (start, options) in SERVERS.items():
        reports = trace_twice(start, options, [*options, "--exact"])
        for rows, time in ("waiters", "wait_ns"), ("holders", "blame_ns"):
            usual, exact = (shares(report, rows, time) for report in reports)
            points, worst = max((abs(usual[key] - exact[key]), key) for key in {*usual, *exact})
            print(f"  {name:12}{rows}: {points:.1f} points, of {exact[worst]:.0f}% at {worst[:50]};"
                  f" target {MOST_POINTS}: {'met' if points <= MOST_POINTS else 'MISSED'}",
                  flush=True)


def totals_by_type(report: Json) -> dict[str, int]:
    totals: dict[str, int] = collections.defaultdict(int)
    for lock in report["locks"]:
        totals[lock["type"]] += lock["wait_total_ns"]
    return totals


def against_whole(rounds: int) -> None:
    print("\nbudget: the waiting for each type of lock under --budget 1%, against a whole trace")
    for name, (start, options) in SERVERS.items():
        paced, whole = trace_twice(start, [*options, "--budget", "1%"], options)
        estimates, totals = totals_by_type(paced), totals_by_type(whole)
        for kind, total_ns in totals.items():
            if total_ns >= LEAST_SHARE * sum(totals.values()):
                error = estimates[kind] / total_ns - 1
                print(f"  {name:12}{kind}: {error:+.1%} of {total_ns / 1e9:.2f} s, with "
                      f"{paced['cost']['traced_share']:.0%} traced; target {MOST_ERROR:.0%}: "
                      f"{'met' if abs(error) <= MOST_ERROR else 'MISSED'}", flush=True)


CASES: dict[str, Callable[[int], None]] = {"exact": against_exact, "budget": against_whole}
