"""Java on arm64, interpreted and compiled. `make test-vm` runs this."""

import re
import subprocess

import pytest

import arm64
import harness
import shops
from boots import Boot
from test_java import DEBIAN_JDK, busiest_stack

SCRIPT = """
    tar -xf java-arm64.tar -C / && rm java-arm64.tar
    java=$(echo /usr/lib/jvm/java-[0-9][0-9]-*/bin/java)
    mkfifo /tmp/in
    for scene in $SCENES; do
        $java -Dslowness=10 -cp /files Shop $scene </tmp/in >/out/$scene.truth &
        shop=$!
        exec 3>/tmp/in
        until grep -q ready /out/$scene.truth; do sleep 1; done
        step $scene lockprof --json --budget 100% -p $shop &
        until grep -qsx collector /proc/$(pidof lockprof)/task/*/comm; do sleep 1; done
        sleep 3 # for lockprof to read the JVM's tables
        echo >&3
        until grep -q wait_ns /out/$scene.truth; do sleep 1; done
        killall -INT lockprof
        wait $!
        kill $shop
        wait
    done
"""
SCENES = [("cold", "jvm_monitor", "Shop$Table", "Synchronized"),
          ("synchronized", "jvm_monitor", "Shop$Table", "Synchronized"),
          ("reentrant", "jvm_lock", "ReentrantLock", "")]


@pytest.fixture(scope="module")
def boot(tmp_path_factory):
    classes = tmp_path_factory.mktemp("java")
    arm64.make(harness.BUILD, "lockprof")
    subprocess.run([DEBIAN_JDK / "bin/javac", "--release", "11", "-encoding", "UTF-8", "-d",
                    classes, shops.PROGRAMS / "Shop.java"], check=True)
    names = " ".join(scene for scene, *_ in SCENES)
    return Boot("java", "6.1-arm64", f"SCENES='{names}'\n{SCRIPT}", cpus=2,
                timeout_s=600, files=[arm64.java_archive(harness.BUILD), *classes.iterdir()])


@pytest.mark.parametrize("scene, lock_type, class_name, suffix", SCENES)
def test_lock_has_its_class_waiter_and_holder(boot, scene, lock_type, class_name, suffix):
    truth = int(re.search(r"wait_ns=(\d+)", boot.text(f"{scene}.truth"))[1])
    lock = shops.check_first_lock(boot.report(scene), {"wait": truth}, lock_type,
                                  f"Shop.lookUp{suffix}", f"Shop.rebuild{suffix}")
    assert lock["name"] == f"{class_name} in Shop.lookUp{suffix}"
    assert {"Shop.serve", "java.lang.Thread.run"} <= set(harness.functions(busiest_stack(lock)))
