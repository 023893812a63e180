"""The files that lockprof writes: what they may replace, and who may read them."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import LOCKPROF, ROOT, TIMEOUT_S, built

RECORDING = ROOT / "tests/recordings/version1.lockprof"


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
