"""HotSpot, started with no flags. tests/real runs the same on other versions than Debian's."""

import collections
import json
import re
import subprocess
from pathlib import Path

import pytest

import shops
from answers import holder
from harness import DEFAULT_BUDGET, functions, lockprof

DEBIAN_JDK = Path("/usr/lib/jvm/default-java")


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    subprocess.run([DEBIAN_JDK / "bin/javac", "--release", "11", "-encoding", "UTF-8", "-d", folder,
                    shops.PROGRAMS / "Shop.java", shops.PROGRAMS / "Stalls.java",
                    shops.PROGRAMS / "Borrowers.java"], check=True)
    return folder


def check_lock(report, truth, lock_type, class_name):
    suffix = "Synchronized" if lock_type == "jvm_monitor" else ""
    lock = shops.check_first_lock(report, truth, lock_type, f"Shop.lookUp{suffix}",
                                  f"Shop.rebuild{suffix}")
    assert lock["name"] == f"{class_name} in Shop.lookUp{suffix}"
    return lock


def busiest_stack(lock):
    return max(lock["waiters"], key=lambda row: row["wait_ns"])["stack"]


class JavaChecks:
    @pytest.fixture
    def shop(self, jdk, classes):
        return [jdk / "bin/java", "-cp", classes, "Shop"]

    @pytest.mark.parametrize("scene, lock_type, class_name", [
        ("cold", "jvm_monitor", "Shop$Table"),
        ("synchronized", "jvm_monitor", "Shop$Table"),
        ("reentrant", "jvm_lock", "ReentrantLock"),
        ("read-write", "jvm_lock", "ReentrantReadWriteLock"),
        ("stamped", "jvm_lock", "StampedLock"),
        ("synchronized-moving", "jvm_monitor", "Shop$Table"),
        ("reentrant-moving", "jvm_lock", "ReentrantLock"),
        ("synchronized-deoptimized", "jvm_monitor", "Shop$Table"),
    ])
    def test_lock_has_its_class_waiter_and_holder_and_pools_idle(self, shop, scene, lock_type,
                                                                 class_name):
        report, truth = shops.trace_scene(*shop, scene)
        lock = check_lock(report, truth, lock_type, class_name)
        assert lock["wait_total_ns"] == pytest.approx(truth["wait"], rel=shops.TOTAL_TOLERANCE)
        stack = busiest_stack(lock)
        assert {"Shop.serve", "java.lang.Thread.run"} <= set(functions(stack))
        assert lock["failed"] == 0
        if scene == "reentrant":
            assert any(frame["inlined"] for frame in stack if frame["module"] == "[java]")
        if lock_type == "jvm_monitor":
            file, line = shops.largest_caller(lock["waiters"], "wait_ns")
            # The interpreter has already moved on to the next bytecode, as jstack shows too.
            assert file == "Shop.java"
            assert line - shops.line_of("Shop.java", "the waiters wait here") in (0, 1)

    def test_two_objects_locked_in_one_place_are_two_locks_and_threads_have_whole_names(self, shop):
        report, truth = shops.trace_scene(*shop, "two-tables")
        names = []
        for lock in report["locks"][:2]:
            assert lock["wait_total_ns"] == pytest.approx(truth["wait"] / 2, rel=0.1)
            names.append(lock["holders"][0]["comm"])
        assert sorted(names) == ["catalogue-rebuilder-№0", "catalogue-rebuilder-№4"]

    def test_compiled_code_in_the_place_of_an_unloaded_class_has_its_own_name(self, shop):
        java, *arguments = shop
        # With -Xbatch, each class's method has been compiled by the time that it sleeps.
        report, _ = shops.trace_scene(java, "-Xbatch", *arguments, "plugins",
                                      options=["--offcpu", "-n", "0"])
        times = collections.Counter()
        for row in report["stacks"]:
            times[shops.caller(row["stack"])["function"]] += row["time_ns"]
        slept = [times[f"Shop$Plugin{number}.accept"] for number in range(1, 9)]
        # The first may be gone, and so unknown, by the time that lockprof has read the JVM's files.
        assert max(slept) < 200e6 and min(slept[5:]) >= 100e6, slept

    @pytest.mark.parametrize("scene", ["monitor-deadlock", "mixed-deadlock"])
    def test_deadlock_fails_the_gate_with_the_stacks_that_jstack_prints(self, jdk, shop, scene):
        with shops.ready(*shop, scene) as java:
            report = json.loads(lockprof("--json", "--fail-on-deadlock", "-d", "0.5", "-p",
                                         str(java.pid), status=3)[0])
            dump = subprocess.check_output([jdk / "bin/jstack", str(java.pid)], text=True)
        (deadlock,) = report["deadlocks"]
        assert sorted(thread["comm"] for thread in deadlock["threads"]) == ["credit", "debit"]
        for thread in deadlock["threads"]:
            section = dump.split(f'"{thread["comm"]}" #')[1].split("\n\n")[0]
            expected = re.findall(r"at ([\w.$]+)\(.*?(?::(\d+))?\)", section)
            found = [(frame["function"], str(frame["line"] or "")) for frame in thread["stack"]
                     if frame["module"] == "[java]"]
            assert len(expected) >= 4
            assert [frame for frame in found if "$$Lambda" not in frame[0]] == expected


class TestDebianJava(JavaChecks):
    @pytest.fixture
    def jdk(self):
        return DEBIAN_JDK


def test_jvm_that_lockprof_starts_is_read_too(classes):
    text, stdout, _ = lockprof("--json", "--", str(DEBIAN_JDK / "bin/java"), "-cp", str(classes),
                               "Shop", "cold")
    lock = json.loads(text)["locks"][0]
    assert lock["name"] == "Shop$Table in Shop.lookUpSynchronized"
    assert lock["wait_total_ns"] == pytest.approx(int(re.search(r"wait_ns=(\d+)", stdout)[1]),
                                                  rel=shops.TOTAL_TOLERANCE)
    # A JVM that starts runs so much new code that some of its first stacks are lost.
    assert holder(lock, "Shop.rebuildSynchronized") == "Shop.rebuildSynchronized"


@pytest.mark.alone
def test_a_holders_sleep_in_the_function_that_borrows_is_no_wait_for_the_pool(classes):
    report, truth = shops.trace_scene(DEBIAN_JDK / "bin/java", "-cp", classes, "Borrowers")
    pool = report["locks"][0]
    assert (pool["name"], pool["failed"]) == ("pool in Borrowers.query", 0)
    assert pool["wait_total_ns"] == pytest.approx(truth["wait"], rel=shops.TOTAL_TOLERANCE)


@pytest.mark.alone
def test_sampled_wait_for_a_monitor_is_whole_though_it_wakes_to_look_again(classes):
    report, truth = shops.trace_scene(DEBIAN_JDK / "bin/java", "-cp", classes, "Stalls",
                                      options=[DEFAULT_BUDGET, "--worst", "4"])
    assert report["cost"]["traced_share"] < 0.5
    waits = report["worst_waits"]
    assert [len(wait["holders"]) for wait in waits] == [1] * 4
    assert [wait["wait_ns"] for wait in waits] == pytest.approx(
        [truth[f"stall{index}"] for index in (3, 2, 1, 0)], rel=0.1)
