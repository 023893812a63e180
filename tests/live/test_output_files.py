"""The files that lockprof writes: what they may replace, and who may read them."""

import gzip
import json
import os
import shlex
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from harness import LOCKPROF, ROOT, TIMEOUT_S, built, workload_command

RECORDING = ROOT / "tests/recordings/version1.lockprof"
SUDO = {**os.environ, "SUDO_UID": "1234", "SUDO_GID": "5678"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*args, status=0, **options):
    result = subprocess.run([built(LOCKPROF), *args], stdin=subprocess.DEVNULL, text=True,
                            capture_output=True, timeout=TIMEOUT_S, umask=0o022, **options)
    assert result.returncode == status, result.stderr
    return result


def test_forgetting_record_is_refused_with_a_line_that_records():
    (line,) = run("-n", "3", "-o", "my run.lockprof", "--offcpu", "--", "touch", "a b",
                  status=2).stderr.splitlines()
    assert not os.listdir()
    words = shlex.split(line.partition("type: ")[2])
    assert words == ["lockprof", "record", "-o", "my run.lockprof", "--offcpu",
                     "--", "touch", "a b"]
    run(*words[1:])
    assert sorted(os.listdir()) == ["a b", "my run.lockprof"]


@pytest.mark.parametrize("name", ["kept", "link", "kept-wal"])
@pytest.mark.parametrize("before, after", [
    ([], ["--", "true"]), (["watch"], ["--", "true"]), (["report"], [RECORDING]),
    (["diff"], [RECORDING, RECORDING]), (["flamegraph"], ["stacks.folded"]),
], ids=["trace", "watch", "report", "diff", "flamegraph"])
def test_no_report_replaces_a_recording_or_its_log(name, before, after):
    shutil.copy(RECORDING, "kept")
    Path("kept-wal").write_text("log")
    Path("link").symlink_to("kept")
    Path("stacks.folded").write_text("main;work 1\n")
    (line,) = run(*before, "-o", name, *after, status=2).stderr.splitlines()
    assert f"'{name}' is a recording" in line and f"-o {name}." in line
    assert Path("kept").read_bytes() == RECORDING.read_bytes()
    assert Path("kept-wal").read_text() == "log"


def test_a_flame_graph_does_not_replace_its_input():
    Path("stacks").write_text("main;work 1\n")
    assert "would replace its input" in run("flamegraph", "stacks", "-o", "stacks", status=2).stderr
    assert Path("stacks").read_text() == "main;work 1\n"


def test_a_recording_that_appears_during_the_trace_is_kept_and_so_is_the_report():
    result = run("-o", "late", "--", "cp", RECORDING, "late", status=1)
    assert Path("late").read_bytes() == RECORDING.read_bytes()
    (report,) = Path().glob(".lockprof-*")
    assert report.name in result.stderr and report.read_text().startswith("lockprof: ")


def access(path):
    status = os.stat(path)
    return stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid


@pytest.mark.parametrize("command", [["record", "-o", "kept/run"],
                                     ["watch", "--listen", "127.0.0.1:0", "--dir", "kept"]],
                         ids=["record", "watch"])
def test_a_recording_and_its_log_are_for_the_user_behind_sudo_alone(command):
    os.mkdir("kept")
    script = ("until [ -e kept/*-shm ]; do sleep 0.05; done; sleep 0.2; "
              "stat -c '%a %u %g' kept/* >seen")
    run(*command, "-i", "0.1", "--", "timeout", "30", "sh", "-c", script, env=SUDO)
    assert Path("seen").read_text().splitlines() == ["600 1234 5678"] * 3
    assert [access(path) for path in Path("kept").iterdir()] == [(0o600, 1234, 5678)]
    assert access("kept")[1:] == (0, 0)


@pytest.mark.parametrize("sudo", [{}, {"SUDO_UID": "-1", "SUDO_GID": "x"}])
def test_a_recording_takes_nothing_from_a_file_that_was_put_in_its_way(sudo):
    Path("planted").touch()
    os.chmod("planted", 0o666)
    os.chown("planted", 4321, 4321)
    os.link("planted", "run")
    run("record", "-o", "run", "--", "true", env={"PATH": os.environ["PATH"], **sudo})
    assert (access("run"), access("planted")) == ((0o600, 0, 0), (0o666, 4321, 4321))


def test_the_reports_that_show_kernel_addresses_are_private_and_no_others():
    run("record", "-o", "run", "--", *workload_command("kernel_mutex", seconds=0.3))
    locks = json.loads(run("report", "run", "--json").stdout)["locks"]
    addresses = [lock["address"][2:].encode() for lock in locks
                 if (lock["address"] or "").startswith("0xffff")]
    assert addresses
    forms = "-q -v --json --csv --html --folded --svg --pprof --callgrind --dot --timeline".split()
    for command in [*(["report", form] for form in forms), ["report", "--json", "-i", "1"],
                    ["diff", "run"], ["diff", "run", "--json"], ["diff", "run", "--svg"]]:
        run(*command, "run", "-o", "out", env=SUDO)
        content = Path("out").read_bytes()
        content = gzip.decompress(content) if "--pprof" in command else content
        shows = any(address in content for address in addresses)
        assert access("out") == ((0o600, 1234, 5678) if shows else (0o644, 0, 0)), command
        os.unlink("out")
