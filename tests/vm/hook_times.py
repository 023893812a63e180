"""The longest run of each hook that has interrupts off, at its worst. `make stress` runs this.

An emulated CPU's time says little of a real one's, and the host can stall it at any moment. So
this guest's clock counts instructions, one for each nanosecond.
"""

import re

import pytest

import awkward
from boots import Boot

# The worst cases of docs/design.md.
MOST_INSTRUCTIONS = {"sched_switch": 500_000, "sched_waking": 500_000, "contention_begin": 20_000,
                     "contention_end": 500_000, "cpu_sample": 500_000,
                     "sampler_tick": 500_000}
# Less than any of them takes to claim a work area.
LEAST_INSTRUCTIONS = 100
SCRIPT = """
    ulimit -n 4096
    export LOCKPROF_HOOK_TIMES=1
    step locks lockprof --budget 100% --max-stack 256 -- heavy_sleeps /tmp/locked
    step wall lockprof --max-stack 256 --offcpu --oncpu --wakers -- heavy_sleeps /tmp/locked
    step sampled lockprof --budget 0.01% -- kernel_rwsem -t 200 -d 1
    step kernel lockprof --exact -- kernel_holder -d 1
"""


@pytest.mark.parametrize("kernel", ["6.1", "7.3"])
def test_no_hook_runs_for_longer_than_its_stated_worst_case(kernel, capsys):
    boot = Boot("hook-times", kernel, SCRIPT, cpus=1, timeout_s=300,
                files=[awkward.build("heavy_sleeps")], counts_instructions=True)
    assert "sqlite_busy" in boot.output("locks") and "flock" in boot.output("locks")
    longest = dict.fromkeys(MOST_INSTRUCTIONS, 0)
    for step in ("locks", "wall", "sampled", "kernel"):
        boot.output(step)
        for hook, count in re.findall(r"longest (\w+): (\d+) ns", boot.text(f"{step}.err")):
            longest[hook] = max(longest.get(hook, 0), int(count))
    with capsys.disabled():
        print(f"\nThe longest runs on Linux {kernel}, in instructions: {longest}")
    for hook, count in longest.items():
        assert LEAST_INSTRUCTIONS < count < MOST_INSTRUCTIONS.get(hook, 500_000), hook
