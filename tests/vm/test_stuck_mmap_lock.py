"""Probes, while a bystander's mmap_lock is stuck. Changing one then would stop every fork.

The script forks at each step, so such a fault shows as a guest that times out.
"""

import pytest

import awkward
import guest
from boots import Boot

SCRIPT = """
    stall() { rm -f /tmp/ready; slow_mapper >/tmp/ready & mapper=$!
              until [ -s /tmp/ready ]; do sleep 0.1; done; }
    probed() { tail -n 1000 /proc/kallsyms | grep -c ' bpf_prog_.*_on_switch_call'; }
    trace() { lockprof -p $target --switch-off main --json >/out/$1.out 2>/out/$1.err & tracer=$!
              until grep -qsx collector /proc/$tracer/task/*/comm; do sleep 0.2; done; }

    long_wait -d 600 >/dev/null & target=$!
    trace ended; ended=$tracer
    trace killed; killed=$tracer
    stall
    echo $mapper >/out/mapper
    step refused lockprof -p $target --switch-off main -d 0.1
    kill -KILL $killed
    kill $ended
    wait $ended; echo $? >/out/ended.status
    sleep 2
    probed >/out/probed_while_stuck
    kill -KILL $mapper
    while [ "$(probed)" != 0 ] || pidof lockprof-keeper >/dev/null; do sleep 0.2; done
    step allowed lockprof -p $target --switch-off main -d 0.1
"""


@pytest.fixture(scope="module")
def boot(kernel):
    return Boot("stuck-mmap-lock", kernel, SCRIPT, cpus=2, timeout_s=150,
                files=[awkward.build("slow_mapper")])


pytestmark = pytest.mark.parametrize("kernel", guest.KERNELS, scope="module")


def test_probes_are_refused_with_the_process_whose_lock_is_stuck(boot):
    assert boot.output("refused", status=1) == ""
    (line,) = boot.text("refused.err").splitlines()
    assert f"mmap_lock of slow_mapper (pid {int(boot.text('mapper'))}) is stuck" in line


def test_trace_ends_with_its_report_and_says_that_its_probes_stay(boot):
    assert boot.report("ended")["locks"][0]["name"] == "table_lock"
    assert "probes stay in" in boot.text("ended.err")


def test_probes_of_an_ended_and_of_a_killed_trace_stay_until_the_lock_is_free(boot):
    assert int(boot.text("probed_while_stuck")) == 2
    assert "table_lock" in boot.output("allowed")
