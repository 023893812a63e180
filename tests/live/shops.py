"""Attaches to the shop of each language, which is started with no flags, and reads its answers."""

import contextlib
import json
import re
import subprocess
from pathlib import Path
from typing import Iterator, Sequence

from answers import ranked_functions
from harness import Json, Stack, functions, read_until_ready, tracing

PROGRAMS = Path(__file__).parent / "programs"
# Idle threads wait for all of a scene's second, and no lock is held for more than 10 ms.
IDLE_NS = 900_000_000
TOTAL_TOLERANCE = 0.10
LEAST_SHARE = 0.90
LEAST_WHOLE_SHARE = 0.95


@contextlib.contextmanager
def ready(*command: object) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True) as shop:
        try:
            read_until_ready(shop)
            yield shop
        finally:
            shop.kill()


def play(shop: "subprocess.Popen[str]") -> dict[str, int]:
    """Returns what the shop has measured."""
    assert shop.stdin and shop.stdout
    print(file=shop.stdin, flush=True)
    return {name: int(ns) for name, ns in re.findall(r"(\w+)_ns=(\d+)", shop.stdout.readline())}


def trace_text(*command: object, options: Sequence[str] = ()) -> tuple[str, dict[str, int]]:
    with ready(*command) as shop, tracing(*options, "-p", str(shop.pid)) as terminal:
        truth = play(shop)
        terminal.press_ctrl_c()
        return terminal.finish(), truth


def trace_scene(*command: object, options: Sequence[str] = ()) -> tuple[Json, dict[str, int]]:
    text, truth = trace_text(*command, options=["--json", *options])
    return json.loads(text), truth


def caller(stack: Stack) -> Json:
    """The frame that a summary names first."""
    return next((frame for frame in stack if not frame["plumbing"] and not frame["kernel"]),
                {"function": None, "file": None, "line": None})


def share(rows: list[Json], time: str, function: str) -> float:
    own_ns: int = sum(row[time] for row in rows if caller(row["stack"])["function"] == function)
    total_ns: int = sum(row[time] for row in rows)
    return own_ns / total_ns


def line_of(program: str, text: str) -> int:
    lines = (PROGRAMS / program).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def largest_caller(rows: list[Json], time: str) -> tuple[str, int]:
    frame = caller(max(rows, key=lambda row: row[time])["stack"])
    return Path(frame["file"]).name, frame["line"]


def check_first_lock(report: Json, truth: dict[str, int], lock_type: str, waits: str,
                     holds: str) -> Json:
    lock: Json = report["locks"][0]
    assert lock["type"] == lock_type, lock["name"]
    total_ns = sum(row["wait_total_ns"] for row in report["locks"] if row["name"] == lock["name"])
    assert abs(total_ns / truth["wait"] - 1) < TOTAL_TOLERANCE, (total_ns, truth)
    for rows, time, function in ("waiters", "wait_ns", waits), ("holders", "blame_ns", holds):
        part = share(lock[rows], time, function)
        assert part >= LEAST_SHARE, f"{function} has {part:.0%} of the {rows}"
    assert sum(row["blame_ns"] for row in lock["holders"]) > lock["wait_total_ns"] / 2
    whole_ns = sum(row["wait_ns"] for row in lock["waiters"]
                   if row["stack"] and "[truncated]" not in functions(row["stack"]))
    assert whole_ns >= LEAST_WHOLE_SHARE * lock["wait_total_ns"]
    assert not ranked_functions(report, IDLE_NS) and not report["deadlocks"]
    return lock
