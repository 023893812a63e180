#!/usr/bin/python3
"""Runs a service with and without its lock, and prints the predicted gain beside the measured."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Optional, Sequence

import harness
import sandbox
from harness import Json, Truth

LOADS = ["sleeping-holder", "thinking-clients", "computing-holder", "saturated", "paced", "quota",
         "second-lock", "neighbours", "busy-neighbour"]
# Nobody waits for its second lock until the first is gone, so the prediction is only a ceiling.
# It must then be the gain from dropping both locks.
HIDDEN_LOCK = "second-lock"
QUOTA_CPUS = 0.5
# A run gets one period's quota more than its length is worth.
PERIOD_US = 20000
MEDIAN_ERROR = 0.10
LARGEST_ERROR = 0.20
NOISE = 0.10
ROUNDS = 3
SECONDS = 2
# Other work would change each load's answer. Where the scheduler groups tasks by session, only the
# group's nice value counts against other sessions, so the command must start in one of its own.
FIRST_ON_CPUS = ["nice", "-n", "-20", "sh", "-c",
                 'g=/proc/self/autogroup; test ! -e $g || echo -20 >$g; exec "$@"', "sh"]


def quota_settings(folder: Path, cpus: float) -> dict[Path, str]:
    """What to write to a cgroup's files, in order, to give it that quota."""
    quota_us = int(cpus * PERIOD_US)
    if (folder / "cpu.cfs_quota_us").exists():
        return {folder / "cpu.cfs_period_us": str(PERIOD_US),
                folder / "cpu.cfs_quota_us": str(quota_us)}
    return {folder / "cpu.max": f"{quota_us} {PERIOD_US}"}


@contextlib.contextmanager
def quota(cpus: float, parent: Optional[Path] = None) -> Iterator[list[str]]:
    """Gives the words that run a command in a cgroup of our own, with that CPU quota."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    old = [mount[1] for mount in mounts if mount[2] == "cgroup" and "cpu" in mount[3].split(",")]
    root = Path(old[0] if old else next(mount[1] for mount in mounts if mount[2] == "cgroup2"))
    if parent and not old:
        (parent / "cgroup.subtree_control").write_text("+cpu")
    folder = (parent or root) / sandbox.cgroup_name(f"-{cpus}")
    folder.mkdir()
    try:
        for path, value in quota_settings(folder, cpus).items():
            path.write_text(value)
        yield ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(folder / "cgroup.procs")]
    finally:
        folder.rmdir()


@contextlib.contextmanager
def command_of(service: str, load: str, seconds: float, cpu_count: int = 2) -> Iterator[list[str]]:
    """It runs on that many CPUs, however many the machine has."""
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cpu_count]))
    with quota(QUOTA_CPUS) if load == "quota" else contextlib.nullcontext([]) as prefix:
        yield [*prefix, *FIRST_ON_CPUS, "taskset", "-c", cpus,
               service, "-m", load, "-d", str(seconds)]


def trace(service: str, load: str, seconds: float = SECONDS,
          options: Sequence[str] = ("--json",), cpu_count: int = 2) -> tuple[str, Truth]:
    with command_of(service, load, seconds, cpu_count) as command:
        output, stdout, _ = harness.lockprof(*options, "--", *command)
    return output, harness.parse_truth(stdout)[0]


def throughput(service: str, load: str, *settings: str) -> float:
    with command_of(service, load, SECONDS) as command:
        stdout = subprocess.check_output(["env", *settings, *command], text=True,
                                         start_new_session=True)
    return float(harness.parse_truth(stdout)[0]["requests_per_s"])


def gain_of(report: Json) -> Optional[Json]:
    return next((lock["gain"] for lock in report["locks"] if lock["name"] == "cache_lock"), None)


@dataclass
class Outcome:
    load: str
    predicted: float
    limit: str
    measured: float
    # What the prediction must be near: the same, unless a hidden lock is dropped too.
    unhindered: float

    @property
    def error(self) -> float:
        return self.predicted / self.measured - 1

    @property
    def ok(self) -> bool:
        return (self.measured <= self.predicted * (1 + NOISE)
                and abs(self.predicted / self.unhindered - 1) <= LARGEST_ERROR)

    def __str__(self) -> str:
        verdict = "WRONG" if not self.ok else "a ceiling" if self.load == HIDDEN_LOCK else "ok"
        return (f"  {self.load:<18} {self.predicted:>8.2f}x  {self.limit:<8} {self.measured:>7.2f}x"
                f" {self.error:>+7.0%}  {verdict}")


def compare(service: str, load: str) -> Outcome:
    gains, ratios, unhindered = [], [], []
    for _ in range(ROUNDS):
        gains.append(gain_of(json.loads(trace(service, load)[0])) or {"factor": 0, "limit": "none"})
        locked = throughput(service, load)
        ratios.append(throughput(service, load, "NO_LOCK=1") / locked)
        unhindered.append(throughput(service, load, "NO_LOCK=1", "NO_LOG_LOCK=1") / locked
                          if load == HIDDEN_LOCK else ratios[-1])
    gain = sorted(gains, key=lambda gain: gain["factor"])[ROUNDS // 2]
    return Outcome(load, gain["factor"], gain["limit"], statistics.median(ratios),
                   statistics.median(unhindered))


def main() -> int:
    sandbox.enter()
    print(f"\n  {'gain':<18} {'predicted':>9}  {'limit':<8} {'measured':>8} {'error':>7}")
    outcomes = []
    with tempfile.TemporaryDirectory() as folder:
        service = harness.compile_with_harness("service", Path(folder))
        for load in sys.argv[1:] or LOADS:
            outcomes.append(compare(service, load))
            print(outcomes[-1], flush=True)
    median = statistics.median(abs(outcome.error) for outcome in outcomes)
    print(f"\nThe median error is {median:.0%}, of {MEDIAN_ERROR:.0%} allowed.")
    return 0 if median <= MEDIAN_ERROR and all(outcome.ok for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
