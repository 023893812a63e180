"""The answer does not depend on how a workload was compiled or linked."""

import json
import subprocess

import pytest

import awkward
import harness
import validate

BUILDS = [f"{compiler} {level}" for compiler in ("gcc", "clang")
          for level in ("-O0", "-O2", "-O3 -flto")] + ["gcc -O2 -static", "gcc -O2 -no-pie"]
WORKLOADS = ["slow_holder", "sleepy_mutex", "rwlock", "chain", "idle_pool"]
# The checks of names. Those of times are for the default build, on a machine left to itself.
ANSWERS = {"lock", "layer", "type", "waiter", "waiter blocked in", "holder", "holder blocked in",
           "holder waits for"}


class Run(harness.Run):
    def function(self, stack):
        """By the source file, since a static program is one module with its libc."""
        return next((frame["function"] for frame in stack if "workloads/" in (frame["file"] or "")),
                    None)


@pytest.fixture(scope="module", params=BUILDS)
def workloads(request, tmp_path_factory):
    compiler, *flags = request.param.split()
    build = tmp_path_factory.mktemp("build")
    subprocess.run(["make", "-s", "-j2", "-C", harness.ROOT, f"BUILD={build}", f"CC={compiler}",
                    f"WORKLOAD_CFLAGS=-g {' '.join(flags)}",
                    *(build / "workloads" / name for name in [*WORKLOADS, "deadlock"])], check=True)
    return build / "workloads"


def test_deadlock_of_priority_inheriting_mutexes_is_the_same(workloads):
    """The mutex that closes the cycle is found in registers, which each build uses differently."""
    with harness.started([str(workloads / "deadlock"), "-m", "pi", "-d", "600"]) as process:
        truths = harness.parse_truth(harness.read_until_ready(process))
        run = Run("deadlock", "", truths, "", awkward.attach(process.pid))
    assert [str(check) for check in validate.check_run(run)
            if not check.ok and "time" not in check.what] == []
    assert len(run.report["deadlocks"]) == 1


def test_lock_type_waiter_and_holder_are_the_same(workloads):
    programs = [str(workloads / name) for name in WORKLOADS]
    script = 'for each; do "$each" -d 0.5 >"$each.truth" & echo $!; done; wait'
    text, pids, _ = harness.lockprof("--json", "--", "sh", "-c", script, "sh", *programs)
    whole = json.loads(text)
    for name, program, pid in zip(WORKLOADS, programs, map(int, pids.split()), strict=True):
        with open(f"{program}.truth") as truth:
            truths = harness.parse_truth(truth.read())
        report = {**whole, "locks": [lock for lock in whole["locks"] if lock["pid"] == pid]}
        run = Run(name, "", truths, "", report)
        checks = [check for truth in run.facts("lock") for check in validate.check_lock(run, truth)
                  if check.what in ANSWERS]
        assert checks and [str(check) for check in checks if not check.ok] == [], name
        assert harness.is_whole(validate.largest(report["locks"][0]["waiters"], "wait_ns")["stack"])
