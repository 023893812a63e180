"""Probes on a kernel that preempts them, with many more threads than CPUs. `make stress` runs this.

Each event must still be counted once. A program whose frames were overwritten would miscount, or
crash the guest.
"""

import json
import os
import subprocess
from pathlib import Path

import awkward
import harness
from boots import Boot

PREEMPTED_S = int(os.environ.get("PREEMPTED_S", 600))


def trace(program, *options):
    """Returns the report, and the number that the program has counted."""
    script = f"""
        dmesg | grep -q 'Dynamic Preempt: full' || exit 1
        step run lockprof {' '.join(options)} --json -o /out/report -- \\
            ./{program.name} {PREEMPTED_S}"""
    boot = Boot(program.name, "7.3", script, cpus=2, timeout_s=PREEMPTED_S + 300, files=[program],
                kernel_arguments=["preempt=full"])
    counted = int(boot.output("run").split()[1])
    assert counted > 10 * PREEMPTED_S
    return json.loads(boot.text("report")), counted


def test_every_hold_is_counted():
    report, holds = trace(Path(awkward.build("many_holds")), "--holds")
    assert sum(lock["holds"]["count"] for lock in report["locks"]
               if lock["name"].startswith("counted_locks")) == holds


def test_every_wait_of_a_goroutine_is_counted(tmp_path):
    program = tmp_path / "handoffs"
    subprocess.run(["/usr/bin/go", "build", "-o", program,
                    harness.ROOT / "tests/live/programs/handoffs.go"],
                   env={**os.environ, "GOCACHE": str(harness.BUILD / "go/cache")}, check=True)
    report, waits = trace(program, "--budget", "100%")
    assert sum(lock["contended"] for lock in report["locks"]
               if lock["name"].startswith("main.handed")) == waits
