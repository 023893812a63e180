"""`lockprof doctor`, tracing without root, and tracing without each kernel feature."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import harness
from privileges import LEAST, as_nobody, assert_names_the_mutex, findings

# What the report must say without each.
FEATURES = {"contention": "kernel locks are not traced", "release": None,
            "find_vma": "shared memory", "syscalls": "user locks are not traced",
            "sampling": "user spinlocks"}


@pytest.fixture(scope="module")
def public():
    """A folder that any user can run programs from, which the build folder may not be."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        for program in (harness.LOCKPROF, harness.BUILD / "workloads/sleepy_mutex"):
            os.chmod(shutil.copy(program, name), 0o755)
        yield Path(name)


def run(public, prefix, *args):
    return subprocess.run([*prefix, public / "lockprof", *args], cwd=public, text=True,
                          capture_output=True, timeout=harness.TIMEOUT_S)


def test_doctor_passes_root_and_lists_every_feature(public):
    done = run(public, [], "doctor")
    assert done.returncode == 0, done.stdout
    assert {"privileges", "BTF", "lockdown", "perf", "programs", *FEATURES} <= set(
        findings(done.stdout, "ok"))


@pytest.mark.parametrize("held, missing", [([], "CAP_BPF and CAP_PERFMON are"),
                                           (["bpf"], "CAP_PERFMON is"),
                                           (["perfmon"], "CAP_BPF is")])
def test_neither_capability_can_be_spared_and_doctor_names_the_missing(public, held, missing):
    traced = run(public, as_nobody(held), "--", "true")
    assert traced.returncode == 1 and traced.stderr.count("\n") == 1
    assert "CAP_BPF and CAP_PERFMON" in traced.stderr
    done = run(public, as_nobody(held), "doctor")
    assert done.returncode == 1
    assert findings(done.stdout, "blocked")["privileges"].startswith(missing)
    assert "CAP_SYS_PTRACE" in findings(done.stdout, "limited")["access"]
    assert "contention" in findings(done.stdout, "ok")


@pytest.mark.parametrize("flags, verdict, topic, words", [
    (["--user", "--map-root-user"], "blocked", "privileges", "user namespace"),
    (["--pid", "--fork", "--mount-proc"], "limited", "container", "--pid=host"),
    (["--pid", "--fork"], "blocked", "container", "/proc"),
    (["--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh"],
     "blocked", "BTF", "CONFIG_DEBUG_INFO_BTF"),
])
def test_doctor_explains_a_container(public, flags, verdict, topic, words):
    done = run(public, ["unshare", *flags], "doctor")
    assert words in findings(done.stdout, verdict)[topic]
    assert done.returncode == (verdict == "blocked")


@pytest.mark.parametrize("feature", FEATURES)
def test_without_a_feature_the_rest_works_and_the_report_says_so(feature, monkeypatch, public):
    monkeypatch.setenv("LOCKPROF_WITHOUT", feature)
    report = harness.launch("sleepy_mutex", seconds=0.3).report
    for other, words in FEATURES.items():
        assert not words or any(words in line for line in report["warnings"]) == (other == feature)
    blind = {name for name, layer in report["layers"].items() if layer["coverage"] == "none"}
    assert blind == {"contention": {"kernel-mutex", "spinlock"},
                     "syscalls": {"user"}}.get(feature, set())
    assert not any(lock["layer"] in blind for lock in report["locks"])
    if "user" not in blind:
        assert_names_the_mutex(report)
    off = harness.launch("sleepy_mutex", options=["--offcpu"], seconds=0.2).report
    assert any("journal_append" in harness.functions(row["stack"]) for row in off["stacks"])
    if FEATURES[feature]:
        doctor = run(public, [], "doctor").stdout
        assert FEATURES[feature] in findings(doctor, "limited")[feature]


def test_a_misspelt_feature_is_refused(public):
    done = run(public, ["env", "LOCKPROF_WITHOUT=contension"], "--", "true")
    assert done.returncode == 2 and "'contension'" in done.stderr


def test_two_capabilities_are_enough_where_perf_allows_them(public):
    done = run(public, as_nobody(LEAST), "--json", "--", "./sleepy_mutex", "-d", "0.3")
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2 and done.returncode:
        assert "perf_event_paranoid" in done.stderr
    else:
        assert done.returncode == 0, done.stderr
        assert_names_the_mutex(json.loads(done.stdout))
