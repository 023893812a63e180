"""What the savings cost in accuracy. Two lockprofs trace a service at once, and are compared."""

import collections
import concurrent.futures
import json
import statistics
import subprocess
from typing import Any, Callable

import harness
import tracers
import works

Json = Any
SECONDS = 12
MOST_POINTS = 3
MOST_ERROR = 0.1
# Locks with less of the waiting than this have too few waits for shares to mean much.
LEAST_SHARE = 0.05
SERVERS = {"MariaDB": (works.mariadb, []), "PostgreSQL": (works.postgresql, ["--children"]),
           "db_bench": (works.db_bench, [])}


def trace_twice(start: works.Starter, first: list[str], second: list[str]) -> list[Json]:
    """The second interval of each, by when the stacks have been learned.

    The two load side by side, so their intervals are nearly the same.
    """
    with start() as work:
        command = [tracers.BUILD / "lockprof", "--json", "-p", str(work.pid),
                   "-i", str(SECONDS), "-d", str(2 * SECONDS)]
        with concurrent.futures.ThreadPoolExecutor() as pool:
            return list(pool.map(lambda options: json.loads(subprocess.run(
                [*command, *options], check=True, capture_output=True).stdout.splitlines()[1]),
                (first, second)))


def caller(row: Json) -> str:
    return next((frame["function"] or f"{frame['module']}+{frame['offset']}"
                 for frame in row["stack"] if not frame["plumbing"]), "")


def shares(report: Json, rows: str, time: str) -> dict[str, float]:
    """Each caller's part of the waiting for user locks, in per cent.

    Kernel spinlocks are left out, as --exact finds their holders in another way.
    """
    locks = [lock for lock in report["locks"] if lock["layer"] == "user"]
    total_ns = sum(lock["wait_total_ns"] for lock in locks)
    found: dict[str, float] = collections.defaultdict(float)
    for lock in locks:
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


def waiting_by_type(report: Json) -> dict[str, float]:
    """How many threads wait, on average."""
    totals: dict[str, float] = collections.defaultdict(float)
    for lock in report["locks"]:
        totals[lock["type"]] += lock["wait_total_ns"] / report["duration_ns"]
    return totals


def against_whole(rounds: int) -> None:
    print("\nbudget: the waiting for each type of lock under --budget 1%, against a whole trace")
    for name, (start, options) in SERVERS.items():
        paced, whole = trace_twice(start, [*options, "--budget", "1%"], options)
        estimates, totals = waiting_by_type(paced), waiting_by_type(whole)
        for kind, total in totals.items():
            if total >= LEAST_SHARE * sum(totals.values()):
                error = estimates[kind] / total - 1
                print(f"  {name:12}{kind}: {error:+.1%} of {total:.2f} threads, with "
                      f"{paced['cost']['traced_share']:.0%} traced; target {MOST_ERROR:.0%}: "
                      f"{'met' if abs(error) <= MOST_ERROR else 'MISSED'}", flush=True)


def timed_holds(rounds: int) -> None:
    print("\nhold-times: the error in the total of 100 us holds, against the program's own log")
    errors = collections.defaultdict(list)
    program = tracers.BUILD / "bench/holds"
    subprocess.run(["cc", "-O2", "-g", "-D_GNU_SOURCE", "-pthread", "-o", program,
                    harness.ROOT / "tests/live/programs/holds.c"], check=True)
    for _ in range(rounds):
        output, log = harness.lockprof("--holds", "--json", "--", str(program), "kinds")[:2]
        holds = {lock["name"]: lock["holds"] for lock in json.loads(output)["locks"]}
        for truth in harness.parse_truth(log):
            errors[truth["lock"]].append(
                holds[truth["lock"]]["total_ns"] / int(truth["total_ns"]) - 1)
    for name, found in errors.items():
        print(f"  {name:12}{statistics.median(found):+6.1%} "
              f"({min(found):+.1%} to {max(found):+.1%})")


CASES: dict[str, Callable[[int], None]] = {"exact": against_exact, "budget": against_whole,
                                           "hold-times": timed_holds}
