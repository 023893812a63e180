"""The sampler times every stall although the kernel stops its clocks, which are on CPUs 1 and 2."""

import json

import pytest

import guest
import harness

pytestmark = [pytest.mark.guest, pytest.mark.left_to_test_vm]

SILENCERS = {
    # The kernel lowers this limit by itself on a machine whose counters are slow to interrupt.
    "throttled": "echo 1000 >/proc/sys/kernel/perf_event_max_sample_rate",
    "offline": """while :; do for online in /sys/devices/system/cpu/cpu[12]/online; do
                      sleep 0.7; echo 0 >$online; echo 1 >$online
                  done; done &""",
}
# An emulated CPU's interrupts come late. A silent clock's error is up to half a second.
SLACK_NS = 15e6


@pytest.mark.parametrize("kernel", ["6.1", "7.3"])
@pytest.mark.parametrize("silencer", SILENCERS)
def test_every_stall_has_its_length(tmp_path, silencer, kernel):
    result = guest.run(f"""
        {SILENCERS[silencer]}
        taskset 6 lockprof --json --budget 0.01% --worst 20 -o /out/report.json -- \\
            taskset 9 ./too_busy -m stalls -d 7.8""", kernel=kernel, cpus=4,
                       files=[harness.compile_with_harness("too_busy", tmp_path)])
    assert result.status == 0, result.stderr
    report = json.loads(result.files["report.json"])
    (lock,) = [lock for lock in report["locks"] if lock["name"] == "ledger_lock"]
    true_ns = [int(truth["stall_ns"]) for truth in harness.parse_truth(result.stdout)[:-1]]
    found_ns = [wait["wait_ns"] for wait in report["worst_waits"] if wait["lock"] == lock["id"]]
    assert report["cost"]["traced_share"] < 0.1 and len(true_ns) > 8
    assert found_ns == pytest.approx(sorted(true_ns, reverse=True), abs=SLACK_NS)
