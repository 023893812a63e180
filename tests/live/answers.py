"""Traces any program, and asks its report what a user would: which lock, who waits, who holds."""

import collections
import json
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
