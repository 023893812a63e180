#!/usr/bin/python3
"""Shows how `lockprof flamegraph` scales from 100,000 folded lines to 1,000,000."""

import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

sys.path[:0] = [str(Path(__file__).resolve().parents[1] / name) for name in ["live", "pictures"]]

import harness  # noqa: E402

FEW, MANY = 100_000, 1_000_000
REPEATED_STACKS = 20_000
ROUNDS = 5
MOST_TIME_RATIO = 12
# Ten times the lines may take this much more memory for each distinct stack.
MOST_MEMORY_RATIO = 1.25


@dataclass
class Case:
    lines: int
    distinct: int
    folded: Path
    seconds: float = float("inf")
    peak_mib: float = 0

    @property
    def picture(self) -> Path:
        return self.folded.with_suffix(".svg")


def stack(number: int) -> str:
    """Its digits in base 6 choose the callees, so that stacks share their roots."""
    calls = (f"layer{depth}::Handler{number // 6 ** depth % 6}::run" for depth in range(8))
    return ";".join(["server;main;event_loop", *calls, "write_[k]"])


def make_case(folder: Path, lines: int, distinct: int) -> Case:
    """The lines are unsorted: a step that is prime reaches every stack."""
    rng = random.Random(1)
    folded = folder / f"{lines}-{distinct}.folded"
    with folded.open("w") as out:
        for line in range(lines):
            out.write(f"{stack(line * 7919 % distinct)} {int(rng.paretovariate(1.2))}\n")
    return Case(lines, distinct, folded)


def measure(case: Case) -> None:
    """Keeps the least CPU time, which a busy machine disturbs least."""
    with subprocess.Popen([harness.built(harness.LOCKPROF), "flamegraph", case.folded,
                           "-o", case.picture]) as process:
        _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise harness.RunError(f"lockprof could not draw {case.folded}")
    case.seconds = min(case.seconds, usage.ru_utime + usage.ru_stime)
    case.peak_mib = usage.ru_maxrss / 1024


def opens_in_browser(case: Case) -> bool:
    # Only now: a child's peak memory starts from its parent's size.
    from browser import chromium

    with chromium() as browser:
        start = time.monotonic()
        browser.open(case.picture)
        seconds = time.monotonic() - start
        frames = len(browser.texts(".frame"))
        browser.click(browser.with_text(".frame", "layer0::Handler3::run"))
        zooms = "layer0::Handler0::run" not in browser.texts(".frame")
        print(f"Chromium showed {frames:,} frames of the largest in {seconds:.1f} s")
        return zooms and not browser.faults()


def scales(title: str, few: Case, many: Case) -> bool:
    time_ratio = many.seconds / few.seconds
    memory_ratio = many.peak_mib / few.peak_mib
    most_memory = MOST_MEMORY_RATIO * many.distinct / few.distinct
    print(f"{title}: {time_ratio:.1f} times the time (at most {MOST_TIME_RATIO}), "
          f"{memory_ratio:.1f} times the memory (at most {most_memory})")
    return time_ratio <= MOST_TIME_RATIO and memory_ratio <= most_memory


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        cases = [make_case(Path(folder), lines, distinct or lines)
                 for distinct in [REPEATED_STACKS, 0] for lines in [FEW, MANY]]
        for case in cases * ROUNDS:
            measure(case)
        print("    lines  distinct stacks  CPU s  peak MiB  SVG MiB")
        for case in cases:
            print(f"{case.lines:9,}  {case.distinct:15,}  {case.seconds:5.2f}  {case.peak_mib:8.0f}"
                  f"  {case.picture.stat().st_size / 2 ** 20:7.1f}")
        verdicts = [scales("The same stacks", *cases[:2]), scales("All distinct", *cases[2:]),
                    opens_in_browser(cases[-1])]
    print("passed" if all(verdicts) else "FAILED")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
