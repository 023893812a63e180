"""Targets by name, and reports and metrics that say which unit, container and pod they are of."""

import contextlib
import json
import shutil
import subprocess
import time
from pathlib import Path

import pytest

import harness
import sandbox
import shops
import watching
from test_go import DEBIAN_GO, build
from test_scopes import endless, running, trace, user_locks

OWN = sandbox.cgroup_name("s")
UNIT = f"{OWN}shop.service"
CONTAINER = f"{abs(hash(OWN)):016x}" * 4
POD_UID = f"{CONTAINER[:8]}-aaaa-4bbb-8ccc-0123456789ab"
# As the kubelet lays them out, with systemd's driver and with that of cgroupfs.
IN_POD = [f"kubepods-burstable-pod{POD_UID.replace('-', '_')}.slice/"
          f"cri-containerd-{CONTAINER}.scope",
          f"burstable/pod{POD_UID}/{CONTAINER}"]


@contextlib.contextmanager
def running_in(path, command=None):
    """Makes the cgroup, and removes it again, as a service manager does."""
    mount = subprocess.check_output(["findmnt", "-fnt", "cgroup2", "-o", "TARGET"], text=True)
    top = Path(mount.strip()) / OWN
    (top / path).mkdir(parents=True)
    try:
        with (command or running(endless("sleepy_mutex"))) as process:
            (top / path / "cgroup.procs").write_text(str(process.pid))
            yield process
    finally:
        while "populated 1" in (top / path / "cgroup.events").read_text():
            time.sleep(0.01)
        for folder in [Path(path), *Path(path).parents]:
            with contextlib.suppress(OSError):
                (top / folder).rmdir()


def refusal(*args):
    done = subprocess.run([harness.LOCKPROF, *args, "-d", "0.1"], text=True, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    return done.stderr


@pytest.fixture
def own_program(tmp_path):
    """Its name is no other process's, and is longer than the kernel keeps."""
    name = f"{OWN}-ledger-server"
    return name, [shutil.copy(endless("sleepy_mutex")[0], tmp_path / name), "-d", "600"]


def test_program_is_found_by_its_name_and_a_typo_gets_the_nearest(own_program):
    name, command = own_program
    with running(command) as process:
        assert user_locks(trace("-p", name, "-d", 0.3)) == {("journal_lock", process.pid)}
        assert f"did you mean {name}" in refusal("-p", "x" + name[1:])


def test_unrelated_namesakes_are_listed_and_not_guessed_at(own_program):
    name, command = own_program
    with running(command) as first, running_in(UNIT, running(command)) as second:
        text = refusal("-p", name)
    assert str(first.pid) in text and f"{second.pid} (unit {UNIT})" in text


def test_unit_is_found_with_or_without_its_suffix_live_and_in_a_recording(tmp_path):
    with running_in(UNIT) as process, running(endless("mutex_kinds")) as bystander:
        report = trace("-G", UNIT.removesuffix(".service"), "-d", 0.3)
        subprocess.run([harness.LOCKPROF, "record", "-o", tmp_path / "both", "-d", "0.3",
                        "-p", f"{process.pid},{bystander.pid}"], check=True)
        assert "did you mean" in refusal("-G", UNIT.replace("shop", "shap"))
    assert user_locks(report) == {("journal_lock", process.pid)}
    assert (report["unit"], report["container"], report["pod"]) == (UNIT, None, None)
    for option, name in ("-G", UNIT), ("-p", "sleepy_mutex"):
        recorded = json.loads(subprocess.check_output(
            [harness.LOCKPROF, "report", "--json", option, name, tmp_path / "both"]))
        assert user_locks(recorded) == {("journal_lock", process.pid)}


def test_name_that_fits_two_cgroups_lists_them():
    with running_in(f"a/{UNIT}"), running_in(f"b/{UNIT}"):
        text = refusal("-G", UNIT)
    assert f"/{OWN}/a/{UNIT}" in text and f"/{OWN}/b/{UNIT}" in text


def test_verdict_on_several_services_names_the_one_that_is_held_up():
    with running_in(UNIT) as process, running_in("calm.service", harness.started(["sleep", "600"])):
        report = trace("-G", f"/{OWN}", "-d", 0.5)
    assert report["unit"] is None and report["locks"][0]["unit"] == UNIT
    assert f"sleepy_mutex (pid {process.pid}), in unit {UNIT}." in report["verdict"]["text"]


def with_pod_logs(tmp_path):
    """Returns the start of a command that sees the kubelet's folder for the pod."""
    (tmp_path / f"log/pods/sales_{OWN}-web_{POD_UID}").mkdir(parents=True)
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /var/log && exec "$@"',
            str(tmp_path / "log")]


@pytest.mark.parametrize("path", IN_POD, ids=["systemd", "cgroupfs"])
def test_pod_and_container_are_found_and_outlast_a_recording(tmp_path, path):
    prefix, recording = with_pod_logs(tmp_path), tmp_path / "run.lockprof"
    with running_in(path) as process:
        for name in f"{OWN}-web", f"sales/{OWN}-web", CONTAINER[:7]:
            subprocess.run([*prefix, harness.LOCKPROF, "record", "-o", recording, "-G", name,
                            "-d", "0.3"], check=True)
            report = json.loads(subprocess.check_output(
                [harness.LOCKPROF, "report", "--json", recording]))
            assert user_locks(report) == {("journal_lock", process.pid)}
            assert (report["pod"], report["container"]) == (f"sales/{OWN}-web", CONTAINER[:12])
            recording.unlink()


def test_watch_follows_a_unit_through_a_restart_and_labels_its_series():
    with contextlib.ExitStack() as stack:
        with running_in(UNIT):
            watch = stack.enter_context(watching.watch("-i", "100ms", "-G", UNIT))
            watch.scrape_until(lambda metrics: metrics.sum(
                "lockprof_lock_wait_seconds_total", lock="journal_lock", unit=UNIT))
        with running_in(UNIT, running(endless("slow_holder"))):
            watch.scrape_until(lambda metrics: metrics.sum(
                "lockprof_lock_wait_seconds_total", process="slow_holder", unit=UNIT))


def test_go_program_in_a_unit_has_its_mutexes_probed():
    with running_in(UNIT, shops.ready(build(DEBIAN_GO, "plain"), "mutex")) as shop:
        with harness.tracing("--json", "-G", UNIT) as terminal:
            shops.play(shop)
            terminal.press_ctrl_c()
            lock = json.loads(terminal.finish())["locks"][0]
    assert (lock["name"], lock["type"]) == ("main.tableLock", "go_mutex")
    assert lock["contended"] > 0
