"""Several lockprofs that trace the whole system, and so one another. `make stress` runs this.

contention_end fires with the lock held. If the hooks took a lock, say a ring's, then one tracer's
would run the other's hook, which wants its own, while a second CPU does the reverse. Such a hang
fails the boot itself.
"""

import os

import pytest

from boots import Boot

RIVALS_S = int(os.environ.get("RIVALS_S", 60))
TRACERS = ["first", "second", "third"]
# From 6.15 on, BPF's own locks give up when they deadlock. With paravirtual spinlocks two
# contenders are enough to fire the tracepoints; natively it takes three.
KERNELS = ["6.1", "6.1-pv", "6.12-pv"]

# Short-lived processes fill the stopped tracers' rings. The threads, locks and stacks of the load
# that follows cannot be announced, so the hooks try the ring several times at every event.
SCRIPT = """
    for name in $TRACERS; do
        step $name sh -c 'echo $$ >/tmp/$0.pid; exec "$@"' $name \
            env LOCKPROF_RING_KB=16 LOCKPROF_WITHOUT=sampling lockprof --exact --json &
    done
    for name in $TRACERS; do
        until grep -qsx collector /proc/$(cat /tmp/$name.pid 2>/dev/null)/task/*/comm; do
            [ ! -e /out/$name.status ] || { cat /out/$name.err >&2; exit 1; }
            sleep 1
        done
    done
    sleep $RIVALS_S & timer=$!
    while [ -e /proc/$timer ]; do
        kill -STOP $(cat /tmp/*.pid)
        for _ in $(seq 200); do /bin/true; done
        kernel_mutex -d 5 -t 8 >/dev/null & load=$!
        kernel_spinlock -d 5 >/dev/null
        wait $load
        kill -CONT $(cat /tmp/*.pid)
        sleep 1
    done
    kill $(cat /tmp/*.pid)
    wait
"""


@pytest.fixture(scope="module", params=KERNELS)
def boot(request):
    return Boot("rivals", request.param,
                f"RIVALS_S={RIVALS_S} TRACERS='{' '.join(TRACERS)}'\n{SCRIPT}",
                cpus=4, timeout_s=RIVALS_S + 300)


@pytest.mark.parametrize("tracer", TRACERS)
def test_each_rival_overflows_its_ring_sees_spinlocks_and_ends(boot, tracer):
    report = boot.report(tracer)
    assert report["duration_ns"] >= RIVALS_S * 1e9
    assert report["lost"]["stacks"] + report["lost"]["events"] > 0
    assert "spinlock" in {lock["layer"] for lock in report["locks"]}
