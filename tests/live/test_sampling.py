"""Short waits share their stacks, and the shares must still be right. Long sleeps never do."""

import json
import subprocess

import pytest

import awkward
import harness


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    return harness.compile_with_harness("twins", tmp_path_factory.mktemp("programs"))


@pytest.mark.parametrize("options", [[], ["--exact"]], ids=["shared", "exact"])
@pytest.mark.alone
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
    subprocess.run([harness.LOCKPROF, "record", *harness.HOOKED, "-o", recording, "-i", "0.2", "--",
                    program, "11"], check=True, timeout=harness.TIMEOUT_S)
    report = json.loads(subprocess.check_output(
        [harness.LOCKPROF, "report", "--json", "--from", "5", recording]))
    stacks = [waiter["stack"] for lock in report["locks"] + report["idle_waits"]
              if lock["layer"] == "user" for waiter in lock["waiters"]]
    assert stacks and all("ask_briefly" in harness.functions(stack) for stack in stacks)


def time_under(rows, time, function):
    return sum(row[time] for row in rows if function in harness.functions(row["stack"]))


def test_rare_long_sleep_under_a_lock_is_not_given_to_a_function_that_sleeps_often():
    report, _ = awkward.trace(awkward.build("alike_sleeps"), "callers")
    lock = awkward.lock(report, "table_lock")
    asleep = [row for row in lock["holder_activity"] if row["state"] == "sleep"]
    blame_ns = time_under(lock["holders"], "blame_ns", "start_over")
    assert 0.9 * blame_ns < time_under(asleep, "blame_ns", "start_over") <= blame_ns
    assert 0 < time_under(asleep, "blame_ns", "touch_up") <= \
        time_under(lock["holders"], "blame_ns", "touch_up")


def test_rare_long_sleep_has_its_own_kernel_stack_under_a_frequent_user_stack():
    report, told = awkward.trace(awkward.build("alike_sleeps"), "descriptors", options=["--offcpu"])
    found_ns = sum(row["time_ns"] for row in report["stacks"]
                   if any(name.endswith("pipe_read") for name in harness.functions(row["stack"])))
    assert found_ns == pytest.approx(told["long_ns"], rel=0.03)


@pytest.mark.alone
def test_spinning_with_interrupts_off_gets_no_all_clear_between_bursts():
    """Its threads spin only while they have two CPUs, so it gets a few tries at that."""
    def spins(report):
        hooked_ns = report["cost"]["traced_share"] * report["duration_ns"]
        return report["layers"]["spinlock"]["wait_total_ns"] > 0.12 * hooked_ns

    report = next(filter(spins, (
        harness.launch("kernel_rwlock", options=[harness.DEFAULT_BUDGET], seconds=2).report
        for _ in range(5))))
    assert report["cost"]["traced_share"] < 0.5
    assert report["verdict"]["kind"] in ("unseen", "locks")
