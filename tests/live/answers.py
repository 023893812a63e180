"""Traces any program, and asks its report what a user would: which lock, who waits, who holds."""

import collections
import json
import re
import subprocess
from pathlib import Path
from typing import Sequence

from harness import Json, Stack, functions, lockprof


def compile_to(program: Path, *command: object) -> str:
    subprocess.run([*map(str, command), "-o", str(program)], check=True)
    return str(program)


def trace(*command: object, options: Sequence[str] = ()) -> Json:
    report: Json = json.loads(lockprof("--json", *options, "--", *map(str, command))[0])
    return report


def _leader(weighted: list[tuple[Stack, int]], candidates: Sequence[str]) -> str:
    totals: collections.Counter[str] = collections.Counter()
    for stack, time_ns in weighted:
        found = (name for function in functions(stack) for name in candidates if name in function)
        totals[next(found, "elsewhere")] += time_ns
    return max(totals, key=lambda name: totals[name], default="nobody")


def waiter(lock: Json, *candidates: str) -> str:
    """The candidate under which most of the waiting is. It may be a part of a function's name."""
    return _leader([(row["stack"], row["wait_ns"]) for row in lock["waiters"]], candidates)


def holder(lock: Json, *candidates: str) -> str:
    """The candidate with the most blame; "unknown" if most of the wait has no explanation."""
    if lock["unattributed_ns"] * 2 > lock["wait_total_ns"]:
        return "unknown"
    return _leader([(row["stack"], row["blame_ns"]) for row in lock["holders"]], candidates)


def ranked_functions(report: Json, longer_than_ns: int) -> set[str]:
    """All functions under which some one wait that counts as contention lasted this long."""
    return {function for lock in report["locks"] if (lock["wait_max_ns"] or 0) > longer_than_ns
            for row in lock["waiters"] for function in functions(row["stack"]) or ["?"]}


def idle_types(report: Json) -> set[str]:
    return {wait["type"] for wait in report["idle_waits"]}


def trace_with_truth(*command: str) -> tuple[Json, dict[str, int]]:
    """Also returns each NAME_ns=TIME that the program has printed on standard error."""
    text, _, stderr = lockprof("--json", "--", *command)
    truth = {name: int(value) for name, value in re.findall(r"(\w+)_ns=(\d+)", stderr)}
    return json.loads(text), truth


def caller_share(rows: list[Json], time: str, function: str) -> float:
    """The part of the rows' time for which a summary would name this function first."""
    def caller(row: Json) -> str:
        names = (frame["function"] or "" for frame in row["stack"] if not frame["plumbing"])
        return next(names, "").split("(")[0].split("::")[-1]

    total_ns: int = sum(row[time] for row in rows)
    own_ns: int = sum(row[time] for row in rows if caller(row) == function)
    return own_ns / total_ns


def check_cache_and_index(*command: str, lock_type: str) -> Json:
    """For programs with those two locks, held for 10 ms at most, and threads idle for 1.5 s."""
    report, truth = trace_with_truth(*command)
    expected = [("cache", "read_cache", "refresh_cache"), ("index", "read_index", "rebuild_index")]
    assert [lock["type"] for lock in report["locks"][:2]] == [lock_type] * 2
    for lock, (name, waits, holds) in zip(report["locks"], expected):
        assert name in lock["name"], lock["name"]
        total_ns = lock["wait_total_ns"]
        assert 0.95 < total_ns / truth[name] < 1.05, f"{name}: {total_ns} for {truth[name]}"
        for rows, time, function in ("waiters", "wait_ns", waits), ("holders", "blame_ns", holds):
            share = caller_share(lock[rows], time, function)
            assert share > 0.9, f"{function} has {share:.0%} of the {rows}"
    assert not ranked_functions(report, 1_000_000_000)
    assert not report["deadlocks"]
    return report
