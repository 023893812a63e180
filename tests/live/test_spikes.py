"""Rare long holds among many short ones: --worst, -m and the timeline."""

import datetime
import json
import re
import subprocess

import pytest

import harness
from harness import functions, lockprof

HOLD_NS = 150e6
# Four threads wait out each of two long holds.
SPIKE_WAITS = 8


def blame_of(rows, function):
    return sum(row["blame_ns"] for row in rows if function in functions(row["stack"]))


def check_worst(report, stdout):
    begins_ns = [int(truth["snapshot_unix_ns"]) for truth in harness.parse_truth(stdout)]
    assert len(report["worst_waits"]) == SPIKE_WAITS
    for wait in report["worst_waits"]:
        assert wait["lock"] == report["locks"][0]["id"] and "retire" in functions(wait["stack"])
        assert "snapshot" in functions(wait["holders"][0]["stack"])
        assert 0.8 * HOLD_NS < wait["holders"][0]["blame_ns"] < 1.2 * HOLD_NS
        assert sum(holder["blame_ns"] for holder in wait["holders"]) <= wait["wait_ns"]
        assert any(wait["begin_unix_ns"] < begin_ns + HOLD_NS / 2
                   < wait["begin_unix_ns"] + wait["wait_ns"] for begin_ns in begins_ns)
    assert report["worst_waits"][0]["wait_ns"] == pytest.approx(report["locks"][0]["wait_max_ns"],
                                                                rel=0.01)


@pytest.mark.alone
def test_the_worst_waits_have_their_time_and_the_long_holder(incidents):
    output, stdout, _ = lockprof("--json", "--worst", str(SPIKE_WAITS), "--", incidents, "spike")
    report = json.loads(output)
    check_worst(report, stdout)
    holders = report["locks"][0]["holders"]
    assert blame_of(holders, "refresh") > blame_of(holders, "snapshot")


@pytest.mark.parametrize("scene, holders", [("spike", ["refresh", "snapshot"]),
                                            ("uneven", ["hold_pool", "hold_pool"])])
def test_the_diagnosis_has_the_length_of_the_short_holds_and_of_the_long(incidents, scene, holders):
    report = json.loads(lockprof("--json", "--", incidents, scene)[0])
    text = report["locks"][0]["diagnosis"]["text"]
    lengths = re.findall(r"([\d.]+) ms \((\w+), \d+% of the wait\)", text)
    assert [holder for _, holder in lengths] == holders, text
    # A hold is timed from its first waiter, who comes within 1 ms. A sleep may end late.
    assert 1 < float(lengths[0][0]) < 4, text
    assert float(lengths[1][0]) == pytest.approx(HOLD_NS / 1e6, rel=0.1), text


@pytest.mark.alone
def test_a_recording_has_the_worst_waits_and_the_text_gives_the_time_of_day(incidents, tmp_path):
    def report(*options):
        return subprocess.check_output([harness.LOCKPROF, "report", "-q", tmp_path / "r", *options],
                                       text=True)

    stdout = subprocess.check_output([harness.LOCKPROF, "record", "-q", "-i", "0.1", "-o",
                                      tmp_path / "r", "--", incidents, "spike"], text=True)
    whole = json.loads(report("--json", "--worst", str(SPIKE_WAITS)))
    check_worst(whole, stdout)
    seconds, rest_ns = divmod(whole["worst_waits"][0]["begin_unix_ns"], 10**9)
    assert f"{datetime.datetime.fromtimestamp(seconds):%T}.{rest_ns // 10**6:03}" in report(
        "--worst", "1")
    spikes = [event for event in json.loads(report("--timeline"))["traceEvents"]
              if event.get("dur", 0) > 0.8 * HOLD_NS / 1000]
    assert len(spikes) == SPIKE_WAITS
    assert all("snapshot" in event["args"]["holder_stack"] for event in spikes)


@pytest.mark.parametrize("slices", [[], ["-i", "0.05"]])
@pytest.mark.alone
def test_under_min_wait_holders_are_blamed_for_the_waits_that_pass(incidents, tmp_path, slices):
    subprocess.run([harness.LOCKPROF, "record", "-q", "-m", "50ms", *slices, "-o", tmp_path / "r",
                    "--", incidents, "spike"], check=True, stdout=subprocess.DEVNULL)
    lock = json.loads(subprocess.check_output(
        [harness.LOCKPROF, "report", "--json", tmp_path / "r"]))["locks"][0]
    assert 0.9 <= blame_of(lock["holders"], "snapshot") / lock["wait_total_ns"] <= 1
    assert blame_of(lock["holder_activity"], "refresh") < 0.1 * lock["wait_total_ns"]
    assert lock["excess_blame_ns"] < 0.05 * lock["wait_total_ns"]
