"""Workloads on Debian 11's glibc 2.31, whose untimed futex waits have no bit set; and the
layouts of that and other releases."""

import subprocess

import pytest

import awkward
import harness
import libcs
import validate
from answers import compile_to


@pytest.fixture(scope="module")
def old_build():
    return libcs.build("debian11", harness.BUILD, ["idle_pool", "deadlock", "herd"])


@pytest.fixture
def trace(old_build, monkeypatch):
    monkeypatch.setattr(harness, "BUILD", old_build)

    def validated(case):
        run = validate.run_case(case)
        checks = validate.check_run(run)
        assert all(check.ok for check in checks), "\n" + "\n".join(map(str, checks))
        return run.report

    return validated


def test_the_workloads_load_the_old_libc(old_build):
    loaded = subprocess.check_output([old_build / "workloads/idle_pool"], text=True,
                                     env={"LD_TRACE_LOADED_OBJECTS": "1"})
    libc = loaded.split("libc.so.6 => ")[1].split(" (")[0]
    with open(libc, "rb") as file:
        assert b"release version 2.31." in file.read()


def test_an_idle_pool_is_not_a_lock(trace):
    report = trace("idle_pool")
    assert "condvar" in {wait["type"] for wait in report["idle_waits"]}
    assert "pool.has_work" not in {lock["name"] for lock in report["locks"]}


def test_a_mutex_retaken_after_a_broadcast_is_a_lock(trace):
    assert trace("herd")["locks"][0]["name"] == "topic.lock"


def test_a_priority_inheritance_deadlock_is_found(trace):
    assert [deadlock["kind"] for deadlock in trace("deadlock -m pi")["deadlocks"]] == ["cycle"]


@pytest.mark.parametrize("libc", ["debian11", "own", "debian13"])
def test_a_condition_variable_is_at_its_true_address(libc, tmp_path):
    compiler = "cc" if libc == "own" else libcs.compiler(libc, harness.BUILD)
    report, told = awkward.trace(compile_to(tmp_path / "signalled", *compiler.split(), "-O2",
                                            "-pthread",
                                            harness.ROOT / "tests/live/programs/signalled.c"))
    assert [(wait["name"], int(wait["address"], 16)) for wait in report["idle_waits"]
            if wait["type"] == "condvar"] == [("inbox+0x28", told["address"])]
