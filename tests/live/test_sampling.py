"""Short waits share their stacks, and the shares must still be right."""

import json
import subprocess

import pytest

import harness


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    return harness.compile_with_harness("twins", tmp_path_factory.mktemp("programs"))


@pytest.mark.parametrize("options", [[], ["--exact"]], ids=["sampled", "exact"])
def test_callers_at_one_depth_get_the_shares_that_they_measured(twins, options):
    output, stdout, _ = harness.lockprof("--json", "--idle", "-Y", "futex", *options,
                                         "--", twins, "-d", "2")
    lock = json.loads(output)["locks"][0]
    brief, longer = harness.parse_truth(stdout)
    # The program's clock also runs on the way into and out of the kernel.
    outside_ns = ((int(brief["wait_ns"]) + int(longer["wait_ns"]) - lock["wait_total_ns"])
                  / (int(brief["calls"]) + int(longer["calls"])))
    expected_ns = int(longer["wait_ns"]) - outside_ns * int(longer["calls"])
    found_ns = sum(waiter["wait_ns"] for waiter in lock["waiters"]
                   if "ask_for_longer" in harness.functions(waiter["stack"]))
    assert found_ns == pytest.approx(expected_ns, abs=0.03 * lock["wait_total_ns"])


def test_place_that_was_quiet_until_its_stack_was_forgotten_has_it_again(tmp_path):
    program, recording = tmp_path / "rare_wait", tmp_path / "run.lockprof"
    subprocess.run(["cc", "-o", program, harness.ROOT / "tests/live/programs/rare_wait.c"],
                   check=True)
    subprocess.run([harness.LOCKPROF, "record", "-o", recording, "-i", "0.2", "--", program, "11"],
                   check=True, timeout=harness.TIMEOUT_S)
    report = json.loads(subprocess.check_output(
        [harness.LOCKPROF, "report", "--json", "--from", "5", recording]))
    stacks = [waiter["stack"] for lock in report["locks"] + report["idle_waits"]
              if lock["layer"] == "user" for waiter in lock["waiters"]]
    assert stacks and all("ask_briefly" in harness.functions(stack) for stack in stacks)
