"""What the savings cost in accuracy, against --exact and against programs' own measurements."""

import collections
import concurrent.futures
import contextlib
import json
import signal
import statistics
import subprocess
from typing import Any, Callable, Sequence

import gains
import harness
import tracers
import validate
import works

Json = Any
SECONDS = 12
WORKLOAD_SECONDS = 10
MOST_POINTS = 3
MOST_ERROR = 0.1
# A total has a target only for a lock with this many waiters on average.
LEAST_WAITERS = 0.5
SAMPLED_SECONDS = 10
SERVERS = {"MariaDB": (works.mariadb, []), "PostgreSQL": (works.postgresql, ["--children"]),
           "db_bench": (works.db_bench, []), "Python": (works.python, []),
           "Java": (works.java, []), "Go": (works.go, [])}


def trace_twice(pid: int, options: list[str], seconds: int) -> list[Json]:
    """The second interval of each, by when the stacks have been learned.

    The two load side by side, so their intervals are nearly the same.
    """
    command = [tracers.BUILD / "lockprof", "--json", "-p", str(pid), "-i", str(seconds),
               "-d", str(2 * seconds), *options]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return list(pool.map(lambda more: json.loads(subprocess.run(
            [*command, *more], check=True, capture_output=True).stdout.splitlines()[1]),
            ([], ["--exact"])))


def caller(row: Json) -> str:
    return next((frame["function"] or f"{frame['module']}+{frame['offset']}"
                 for frame in row["stack"] if not frame["plumbing"]), "")


def shares(report: Json, rows: str, time: str, is_of_rows: bool = False) -> dict[str, float]:
    """Each caller's part of the waiting for user locks, or of what such rows have, in per cent.

    Kernel spinlocks are left out, as --exact finds their holders in another way.
    """
    locks = [lock for lock in report["locks"] if lock["layer"] == "user"]
    total_ns = sum(sum(row[time] for row in lock[rows]) if is_of_rows else lock["wait_total_ns"]
                   for lock in locks)
    found: dict[str, float] = collections.defaultdict(float)
    for lock in locks:
        for row in lock[rows]:
            found[caller(row)] += 100 * row[time] / total_ns
    return found


def waiting_by_type(report: Json) -> dict[str, float]:
    """How many threads wait, on average."""
    totals: dict[str, float] = collections.defaultdict(float)
    for lock in report["locks"]:
        totals[lock["type"]] += lock["wait_total_ns"] / report["duration_ns"]
    return totals


def verdict(figure: float, target: float) -> str:
    return "met" if abs(figure) <= target else "MISSED"


def compare_shares(name: str, reports: list[Json]) -> None:
    print(f"  {name}, {reports[0]['cost']['traced_share']:.0%} hooked:")
    for title, rows, time in (("waiters", "waiters", "wait_ns"), ("holders", "holders", "blame_ns"),
                              ("holders among themselves", "holders", "blame_ns")):
        usual, exact = (shares(report, rows, time, title != rows) for report in reports)
        points, worst = max(((abs(usual[key] - exact[key]), key) for key in {*usual, *exact}),
                            default=(0, ""))
        print(f"    {title}: at most {points:.1f} points, of {exact[worst]:.0f}% at "
              f"{worst[:50]}; target {MOST_POINTS}: {verdict(points, MOST_POINTS)}")


def compare_totals(reports: list[Json]) -> None:
    estimates, totals = map(waiting_by_type, reports)
    for kind, total in totals.items():
        if total >= min(LEAST_WAITERS, max(totals.values())):
            error = estimates[kind] / total - 1
            print(f"    {kind}: {error:+.1%} of {total:.2f} waiters" +
                  (f"; target {MOST_ERROR:.0%}: {verdict(error, MOST_ERROR)}"
                   if total >= LEAST_WAITERS else ""), flush=True)


def against_exact(rounds: int) -> None:
    print("\nexact: the default options against --exact, in two traces of one service at once")
    for name, (start, options) in SERVERS.items():
        with start() as work, concurrent.futures.ThreadPoolExecutor() as pool:
            pool.submit(work.rate, 2 * SECONDS + 3)
            reports = trace_twice(work.pid, options, SECONDS)
        compare_shares(name, reports)
        compare_totals(reports)


def workloads_against_exact(rounds: int) -> None:
    """These fill the CPUs, where a second tracer would delay each wake. So they take turns.

    Hooks change how much such a program waits, so `make validate` checks the totals instead.
    """
    print("\nexact-workloads: the default options, and then --exact, on each sampled user lock")
    for case in validate.cases(harness.workload_names()):
        with harness.started(harness.workload_command(*case.split(), seconds=60)) as process:
            def trace(option: str, seconds: float) -> Json:
                return json.loads(harness.lockprof("--json", option, "-p", str(process.pid),
                                                   "-d", str(seconds))[0])

            trial = trace(harness.DEFAULT_BUDGET, 1.5)
            if trial["cost"]["traced_share"] < 1 and trial["locks"][:1] and \
                    trial["locks"][0]["layer"] == "user":
                compare_shares(case, [trace(option, WORKLOAD_SECONDS)
                                      for option in (harness.DEFAULT_BUDGET, "--exact")])


def sampled_error(command: Sequence[str]) -> tuple[float, float]:
    """The error of the total, and half of its stated interval, as parts of the true total."""
    with harness.started(command) as process:
        harness.read_until_ready(process)
        with harness.tracing("--json", harness.DEFAULT_BUDGET, "-L", "ledger_lock",
                             "-p", str(process.pid)) as terminal:
            process.send_signal(signal.SIGUSR1)
            true_ns = int(harness.parse_truth(process.communicate()[0])[-1]["wait_ns"])
            (lock,) = json.loads(terminal.finish())["locks"]
    return lock["wait_total_ns"] / true_ns - 1, lock["wait_error_ns"] / true_ns


def against_truth(rounds: int) -> None:
    print(f"\nsampled: a total over {SAMPLED_SECONDS} s, against the program's own")
    program = harness.compile_with_harness("too_busy", tracers.BUILD / "bench")
    for scene in "steady", "periodic", "saturated", "quota", "crowd":
        with gains.quota(0.5) if scene == "quota" else contextlib.nullcontext([]) as prefix:
            runs = [sampled_error([*prefix, "env", "AWAIT_SIGNAL=1", program, "-m",
                                   "steady" if prefix else scene, "-d", str(SAMPLED_SECONDS)])
                    for _ in range(rounds)]
        errors, halves = zip(*runs)
        inside = sum(abs(error) <= half for error, half in runs)
        print(f"  {scene:10}{min(errors):+.1%} to {max(errors):+.1%}; target {MOST_ERROR:.0%}: "
              f"{verdict(max(map(abs, errors)), MOST_ERROR)}. Inside the stated interval, of "
              f"{statistics.median(halves):.1%} either way, in {inside} of {rounds}", flush=True)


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


CASES: dict[str, Callable[[int], None]] = {"exact": against_exact,
                                           "exact-workloads": workloads_against_exact,
                                           "sampled": against_truth,
                                           "hold-times": timed_holds}
