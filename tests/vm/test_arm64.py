"""A short pass on arm64: one recording of several programs, which the host then reads."""

import json
import os
import re
import subprocess

import pytest

import arm64
import awkward
import harness
import shops
from answers import compile_to
from awkward import lock, own
from boots import Boot
from test_kernel_names import assert_stuck_throughout

THROUGH_SIGNAL = ["on_signal", "[signal]", "signal_self"]
SCRIPT = """
    cat >/tmp/all <<'END'
        ./sleepy_mutex -d 0.5
        shapes
        (sleep 2; echo) | shop mutex >/out/go.truth
        (sleep 4; echo) | SHOP_HOLD_S=0.05 /usr/bin/python3.* shop.py lock >/out/python.truth
END
    step record lockprof record --budget 100% -o /out/run.lockprof -- sh /tmp/all
    step report lockprof report --json /out/run.lockprof
    step sampled lockprof --json --budget 0.01% -- sh -c './sleepy_mutex -d 3 >/out/sampled.truth'
    mkfifo /tmp/ready
    kernel_stuck /tmp/ledger.db >/tmp/ready &
    read -r _ </tmp/ready
    step stuck lockprof --json --budget 100% -d 1 -p $!
    step evaluate test_evaluate
"""


@pytest.fixture(scope="module")
def boot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm64")
    _, unit_test = arm64.make(harness.BUILD, "lockprof", "tests/unit/test_evaluate")
    subprocess.run(["go", "build", "-o", folder / "shop", shops.PROGRAMS / "shop.go"], check=True,
                   env={**os.environ, "GOARCH": "arm64", "GOCACHE": harness.BUILD / "go/cache"})
    programs = [compile_to(folder / name, "aarch64-linux-gnu-gcc", "-O2", "-g", "-D_GNU_SOURCE",
                           "-fomit-frame-pointer", "-pthread", "-I", harness.ROOT,
                           awkward.SOURCES / f"{name}.c") for name in ("shapes", "kernel_stuck")]
    return Boot("short", "6.1-arm64", SCRIPT, cpus=2, timeout_s=300,
                files=[*arm64.signed_workloads(harness.BUILD, ["sleepy_mutex"]), *programs,
                       folder / "shop", shops.PROGRAMS / "shop.py", unit_test])


def report_on_host(boot, *options):
    boot.output("record")
    return json.loads(subprocess.check_output([harness.LOCKPROF, "report", "--json", *options,
                                               boot.folder / "run.lockprof"]))


def test_the_recording_reads_the_same_on_the_other_architecture(boot):
    assert report_on_host(boot) == boot.report("report")


def test_signed_return_addresses_give_whole_stacks_with_their_tail_calls(boot):
    found = lock(boot.report("report"), "journal_lock")
    for stack in awkward.waiter(found), awkward.holder(found):
        assert own(stack) == ["journal_append", "order_commit", "handle_order", "order_worker"]
        assert harness.is_whole(stack)


@pytest.mark.parametrize("name, callers", [("wide_lock", ["wide_frame"]),
                                           ("signal_lock", THROUGH_SIGNAL),
                                           ("other_stack_lock", THROUGH_SIGNAL)])
def test_stacks_go_through_wide_frames_and_signals(boot, name, callers):
    waiters = lock(boot.report("report"), name)["waiters"]
    assert ["stall", *callers, "main"] in [own(entry["stack"]) for entry in waiters]


@pytest.mark.parametrize("language, lock_type, waits, holds", [
    ("go", "go_mutex", "main.lookUp", "main.rebuild"),
    ("python", "python_lock", "look_up", "rebuild")])
def test_a_runtimes_lock_has_its_waiter_and_holder(boot, language, lock_type, waits, holds):
    truth = int(re.search(r"wait_ns=(\d+)", boot.text(f"{language}.truth"))[1])
    locks = report_on_host(boot, "--type", f"{lock_type},python_gil")["locks"]
    found = next(entry for entry in locks if entry["type"] == lock_type)
    # Python's own clock also runs while a waiter takes the GIL back.
    assert found["wait_total_ns"] < truth * (1 + shops.TOTAL_TOLERANCE)
    assert sum(entry["wait_total_ns"] for entry in locks) > truth * (1 - shops.TOTAL_TOLERANCE)
    # Emulation lengthens the waiters' own short holds, so only the largest share is known.
    for rows, time, function in ("waiters", "wait_ns", waits), ("holders", "blame_ns", holds):
        assert shops.share(found[rows], time, function) > 0.5
    assert "[truncated]" not in harness.functions(awkward.waiter(found))


def test_waits_for_kernel_locks_from_before_the_trace_are_found(boot):
    assert_stuck_throughout(boot.report("stuck"))


def test_the_samplers_total_is_the_programs_own(boot):
    report = boot.report("sampled")
    found, truth = lock(report, "journal_lock"), harness.parse_truth(boot.text("sampled.truth"))[0]
    assert report["cost"]["traced_share"] < 0.5
    assert found["wait_total_ns"] == pytest.approx(int(truth["wait_ns"]), rel=0.1)
    assert own(awkward.waiter(found))[0] == "journal_append"


def test_lookups_are_evaluated(boot):
    assert "\nok 1 " in boot.output("evaluate")
