#!/usr/bin/python3
"""Shows whether `lockprof watch` stays level while processes and locks come and go. Needs root."""

import argparse
import os
import re
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "live"))

import harness  # noqa: E402
import watching  # noqa: E402
import works  # noqa: E402

PARTS = 10
SAMPLES_PER_PART = 30
MAX_DISK_MIB = 8
# The last three tenths over the three before them. The first four let the bounded tables fill.
LEVEL = 1.05
LATE_S = 5


def kernel_bytes(pid: int) -> int:
    """What the kernel books to the BPF maps that the process has open."""
    sizes = {}
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            found = re.search(r"memlock:\s+(\d+)\s+map_id:\s+(\d+)", info.read_text())
        except OSError:  # closed meanwhile
            continue
        if found:
            sizes[found[2]] = int(found[1])
    return sum(sizes.values())


def sample(watch: watching.Watch) -> dict[str, float]:
    pid = watch.process.pid
    resident = re.search(r"VmRSS:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert resident
    metrics = watch.scrape()
    return {"resident MiB": int(resident[1]) / 1024,
            "BPF maps MiB": kernel_bytes(pid) / 2**20,
            "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
            "series": len(metrics.values("lockprof_lock_wait_seconds_total")),
            "disk MiB": metrics.sum("lockprof_recordings_size_bytes") / 2**20}


def soak(watch: watching.Watch, seconds: float) -> list[dict[str, float]]:
    """The means of each tenth of the run."""
    parts: list[dict[str, float]] = []
    for part in range(PARTS):
        samples = []
        for _ in range(SAMPLES_PER_PART):
            time.sleep(seconds / PARTS / SAMPLES_PER_PART)
            samples.append(sample(watch))
        parts.append({key: statistics.mean(s[key] for s in samples) for key in samples[0]})
        if not part:
            print(f"{'until':>8}", *(f"{key:>14}" for key in parts[0]))
        print(f"{seconds * (part + 1) / PARTS:6.0f} s",
              *(f"{value:14.1f}" for value in parts[-1].values()), flush=True)
    return parts


def is_level(parts: list[dict[str, float]], key: str) -> bool:
    ratio = sum(part[key] for part in parts[-3:]) / sum(part[key] for part in parts[-6:-3])
    print(f"{key}: the last three tenths are {ratio:.3f} times the three before (at most {LEVEL})")
    return ratio <= LEVEL


def sees_late_lock(watch: watching.Watch, churn_pid: int) -> bool:
    before = watch.scrape()
    os.kill(churn_pid, signal.SIGUSR1)
    time.sleep(LATE_S)
    after = watch.scrape()
    name = "lockprof_wait_seconds_total"
    share = after.wait_s("late_lock") / (after.sum(name) - before.sum(name))
    print(f"{after.sum('lockprof_wait_duration_seconds_count', layer='user'):,.0f} user waits; "
          f"{after.sum('lockprof_lost_events_total'):,.0f} events and "
          f"{after.sum('lockprof_lost_stacks_total'):,.0f} stacks lost")
    print(f"a lock that turns hot at the end has {share:.0%} of the next {LATE_S} s of waiting")
    return share > 0.5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory(dir=harness.BUILD) as name, watching.watch(
            "--dir", Path(name) / "recordings", "--rotate", "30", "--max-disk", f"{MAX_DISK_MIB}M",
            "--", works.build_churn(Path(name))) as watch:
        assert watch.process.stdout
        churn_pid = int(watch.process.stdout.readline())
        parts = soak(watch, seconds)
        checks = [is_level(parts, key) for key in ("resident MiB", "BPF maps MiB", "descriptors")]
        checks += [parts[-1]["disk MiB"] <= MAX_DISK_MIB, sees_late_lock(watch, churn_pid),
                   watch.stop()[0] == 0]
    print("passed" if all(checks) else "FAILED")
    return not all(checks)


if __name__ == "__main__":
    sys.exit(main())
