"""--lock-order, on runs that never hang."""

import json
import subprocess

import pytest

import harness
from answers import trace
from harness import functions, lockprof

HARMLESS = ["guarded", "write-guard", "tries", "readers", "freed", "destroyed"]
CYCLES = {
    "two": ["accounts", "ledger"],
    "four": ["forks[0]", "forks[1]", "forks[2]", "forks[3]"],
    "read-guard": ["under_readers[0]", "under_readers[1]"],
    "reader-and-writer": ["prices", "stock"],
    "condvar": ["inner", "outer"],
}


def cycles(report):
    return sorted(sorted(inversion["locks"]) for inversion in report["inversions"])


def test_each_cycle_that_can_deadlock_is_found_and_no_other(orders):
    report = json.loads(lockprof("--json", "--fail-on-inversion", "--", orders, *HARMLESS, *CYCLES,
                                 status=3)[0])
    assert cycles(report) == sorted(CYCLES.values())
    assert report["deadlocks"] == [] and "A deadlock is possible" in report["verdict"]["text"]
    (inversion,) = [found for found in report["inversions"] if "ledger" in found["locks"]]
    for edge in inversion["edges"]:
        taker = {("accounts", "ledger"): "deposit()",
                 ("ledger", "accounts"): "audit()"}[edge["held"], edge["taken"]]
        first, second = (next(frame for frame in edge[stack] if not frame["plumbing"])
                         for stack in ("held_stack", "stack"))
        assert taker.startswith(first["function"]) and second["line"] == first["line"] + 1
        assert harness.is_whole(edge["stack"]) and harness.is_whole(edge["held_stack"])
    assert len({edge["tid"] for edge in inversion["edges"]}) == 2


def test_harmless_orders_pass_the_gate(orders):
    assert "No lock-order inversion" in lockprof("--fail-on-inversion", "--", orders, *HARMLESS)[0]


def test_freeing_a_neighbour_does_not_end_a_locks_life(orders):
    """The ring of four is taken by the same code, but is another fault."""
    ring, inversion = trace(orders, "four", "heap", options=["--lock-order"])["inversions"]
    assert len(ring["locks"]) == 4
    addresses = sorted(int(edge["held_address"], 16) for edge in inversion["edges"])
    assert addresses[1] - addresses[0] == 40


def test_memory_that_another_allocator_frees_is_new_too(orders):
    report = trace("env", "LD_PRELOAD=libjemalloc.so.2", orders, "pause", "freed", "two",
                   options=["--lock-order"])
    assert cycles(report) == [CYCLES["two"]]


def test_a_child_process_is_probed_and_the_report_says_what_it_may_have_missed(orders):
    output, _, doubt = lockprof("--json", "--lock-order", "--", "sh", "-c",
                                f"{orders} pause two; true")
    assert cycles(json.loads(output)) == [CYCLES["two"]] and "Not probed: the first calls" in doubt


def test_a_real_deadlock_is_an_inversion_too():
    report = harness.launch("deadlock", options=["--lock-order"]).report
    (inversion,), (deadlock,) = report["inversions"], report["deadlocks"]
    assert ({edge["tid"] for edge in inversion["edges"]}
            == {thread["tid"] for thread in deadlock["threads"]})


def test_a_recording_keeps_a_cycle_whose_edges_are_in_different_slices(orders, tmp_path):
    def run(*args, status=0):
        done = subprocess.run([harness.LOCKPROF, *args], cwd=tmp_path, text=True,
                              capture_output=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    run("record", "--lock-order", "-i", "50ms", "-o", "r", "--",
        orders, "deposit", "pause", "audit")
    (inversion,) = json.loads(run("report", "r", "--json", "-q"))["inversions"]
    assert all(functions(edge["held_stack"]) for edge in inversion["edges"])
    assert "took ledger, in audit" in run("report", "r", "--fail-on-inversion", status=3)
    run("report", "r", "--fail-on-inversion", "-L", "guard")
    assert "without --holds" in run("report", "r", "--holds", status=2)
    picture = subprocess.run(["dot", "-Tsvg"], input=run("report", "r", "--dot", "-q"), text=True,
                             check=True, capture_output=True).stdout
    assert "next taken in deposit" in picture and "held in audit" in picture


@pytest.mark.parametrize("workload", ["chain", "idle_pool"])
def test_nested_locks_in_one_order_are_no_inversion(workload):
    report = harness.launch(workload, options=["--fail-on-inversion"], seconds=0.3).report
    assert report["inversions"] == []
