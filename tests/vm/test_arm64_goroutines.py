"""The reader of goroutines on arm64, whose frames and instructions are its own."""

import os
import subprocess

import arm64
import harness
import shops
import test_goroutines
from boots import Boot

SCRIPT = """
    mkfifo /tmp/played
    for scene in waits holds; do
        (echo; sleep 600) | goroutines $scene >/tmp/played &
        (read -r _; read -r _) </tmp/played
        step $scene go_probe $! 100
    done
"""


def test_waits_and_holders(tmp_path):
    go = os.environ.get("LOCKPROF_GO", "go")
    subprocess.run([go, "build", "-ldflags=-s -w", "-o", tmp_path / "goroutines",
                    shops.PROGRAMS / "goroutines.go"], check=True,
                   env={**os.environ, "GOARCH": "arm64", "GOCACHE": harness.BUILD / "go/cache"})
    boot = Boot("goroutines", "6.1-arm64", SCRIPT, cpus=2, timeout_s=300,
                files=[tmp_path / "goroutines", *arm64.make(harness.BUILD, "tests/unit/go_probe")])
    tasks, _ = test_goroutines.parse_list(boot.output("waits").splitlines())
    assert {task.stack[-1].removeprefix("main."): task.kind
            for task in tasks} == test_goroutines.WAITS
    assert sum(bool(task.fd_plus_one) for task in tasks) == 2
    assert test_goroutines.holders_by_waiter(
        *test_goroutines.parse_list(boot.output("holds").splitlines())) == test_goroutines.HOLDS
