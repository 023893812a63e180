"""The command line as a user meets it: wrong usage, where output goes, and exit statuses."""

import fcntl
import json
import os
import pty
import re
import resource
import shlex
import stat
import struct
import subprocess
import termios

import pytest

import harness
from harness import LOCKPROF, TIMEOUT_S


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*args, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([harness.built(LOCKPROF), *args], stdin=subprocess.DEVNULL, text=True,
                          timeout=TIMEOUT_S, **options)


def contended():
    return ["--", *harness.workload_command("sleepy_mutex", seconds=0.2)]


def assert_refused(result, status, *parts):
    assert result.returncode == status
    assert not result.stdout
    assert re.fullmatch(r"lockprof: [^\n]+\n", result.stderr)
    for part in parts:
        assert part in result.stderr


def test_help_and_version_go_to_standard_output():
    result = run("--help")
    assert (result.returncode, result.stderr) == (0, "")
    assert "lockprof -p 4121 -d 10" in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert not re.search(r"--[a-z-]+ [A-Z]{2,}[a-z]", result.stdout), "a value runs into its help"
    assert re.fullmatch(r"lockprof \d+\.\d+\.\d+\n", run("--version").stdout)


@pytest.mark.parametrize("args, remedy", [
    *[(f"-d '{text}'", "500ms") for text in ("", "abc", "-1", "5x", "1e3", "0x10", "inf", "nan",
                                             "1,5", "1.2.3", ".", "5 s")],
    *[(f"-d {text}", "more than 0") for text in ("0", "0ms", "0.1ns", "9" * 400)],
    *[(f"-p '{text}'", "ids above 0") for text in ("", "0", "-5", "12x", " , ", "4294967297")],
    ("-t " + ",".join(map(str, range(1, 70))), "at most 64"),
    ("-n -1", "whole number"),
    ("-n 1.5", "whole number"),
    ("--max-stack 0", "from 1 to 256"),
    ("--max-stack 257", "from 1 to 256"),
    ("--max-entries 99999999999", "whole number"),
    ("-k speed", "wait_total, wait_max"),
    ("--color yes", "auto, always, never"),
    ("--as-lock ''", "function's name"),
    ("-o ''", "file's name"),
    ("-o --json", "-o FILE"),
    ("-d", "-d T"),
    ("--json=yes", "no value"),
    ("--json --folded", "one format"),
    ("--offcpu --fail-on-deadlock", "--offcpu"),
    ("-a", "leave out -a"),
    ("-p 1", "leave out -p"),
    ("--bogus", "--help"),
    ("-Z", "--help"),
    ("--fold", "did you mean --folded"),
    ("ls", "put -- before it"),
    ("4121", "-p 4121"),
    ("-p 4121 4122", "-p 4121,4122"),
    ("-k '\033[2J\n'", r"\x1b[2J\x0a"),
], ids=lambda text: ascii(text)[1:-1][:30])
def test_wrong_usage_is_one_line_and_runs_nothing(args, remedy):
    assert_refused(run(*shlex.split(args), "--", "touch", "ran"), 2, remedy)
    assert not os.listdir()


@pytest.mark.parametrize("path, cause", [
    ("missing/report", "No such file"),
    (".", "Is a directory"),
    ("new/", "Is a directory"),
    ("/dev/null/report", "Not a directory"),
    ("loop", "symbolic links"),
    ("/dev/fd/77", "Bad file descriptor"),
    ("n" * 300, "too long"),
], ids=lambda text: text[:20])
def test_an_unwritable_output_is_found_before_tracing(path, cause):
    os.symlink("loop", "loop")
    assert_refused(run("-o", path, "--", "touch", "ran"), 1, cause, "-o")
    assert os.listdir() == ["loop"]


def test_a_filter_is_read_in_any_case_and_spacing():
    result = run("--json", "--layer", "User", "--type", " Pthread_Mutex, ", *contended())
    assert {lock["type"] for lock in json.loads(result.stdout)["locks"]} == {"pthread_mutex"}


def test_an_extension_of_a_format_that_cannot_be_written_gets_a_warning(tmp_path):
    assert "writes text" in run("-o", "out.png", "--", "true").stderr
    assert (tmp_path / "out.png").read_text().startswith("lockprof: true")


@pytest.mark.limits_address_space
def test_running_out_of_memory_is_one_line(tmp_path):
    most = 64 << 20
    (tmp_path / "huge").write_text("".join(f"a;b{i};c{i};d{i} 1\n" for i in range(1_000_000)))
    result = run("flamegraph", "huge",
                 preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (most, most)))
    # A newer GLib may have its own say first.
    result.stderr = re.sub(r"\A\S*gprintf.*\n", "", result.stderr)
    assert_refused(result, 1, "out of memory")


def test_a_failed_trace_leaves_the_old_file(tmp_path):
    (tmp_path / "report").write_text("old")
    assert_refused(run("-o", "report", "--", "./no-such-program"), 127, "no-such-program")
    assert (tmp_path / "report").read_text() == "old"
    assert os.listdir() == ["report"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "report").write_text("old")
    result = run("-q", "--json", "-o", "report", "--", "true",
                 preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    assert_refused(result, 1, "File too large")
    assert (tmp_path / "report").read_text() == "old"
    assert os.listdir() == ["report"]


def test_a_full_disk_is_an_error_that_outranks_the_commands():
    with open("/dev/full", "w") as full:
        assert_refused(run("-q", "--", "false", stdout=full), 1, "No space left")


def test_a_command_without_an_output_option_does_not_suggest_one():
    with open("/dev/full", "w") as full:
        result = run("top", "-q", "--", "true", stdout=full)
    assert_refused(result, 1, "or redirect it")
    assert " -o" not in result.stderr


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    result = run("-q", "--", "true", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_stays_and_its_target_is_written(tmp_path, exists):
    target = tmp_path / "target"
    if exists:
        target.write_text("old")
        target.chmod(0o604)
        os.chown(target, 1234, 1234)
    os.symlink("target", "link.txt")
    assert run("-o", "link.txt", "--", "true", umask=0o027).returncode == 0
    assert os.readlink("link.txt") == "target"
    assert target.read_text().startswith("lockprof: ")
    assert stat.S_IMODE(target.stat().st_mode) == (0o604 if exists else 0o640)
    assert target.stat().st_uid == (1234 if exists else 0)


def test_a_fifo_is_written_in_place():
    os.mkfifo("fifo")
    with open(os.open("fifo", os.O_RDONLY | os.O_NONBLOCK)) as fifo:
        assert run("-o", "fifo", "--", "true").returncode == 0
        assert fifo.read().startswith("lockprof: ")
    assert stat.S_ISFIFO(os.stat("fifo").st_mode)


def test_dev_stdout_appends_to_a_redirection(tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    with open("log", "a") as log:
        assert run("-o", "/dev/stdout", "--", "true", stdout=log).returncode == 0
    assert (tmp_path / "log").read_text().startswith("earlier\nlockprof: ")


@pytest.mark.parametrize("args, stream", [
    ("", "stdout"),
    ("--json -o report", "stdout"),
    ("--json", "stderr"),
    ("--folded -o -", "stderr"),
    ("--json -o /dev/stdout", "stderr"),
])
def test_a_commands_output_stays_out_of_data(args, stream):
    result = run(*args.split(), "--", "printf", r"%s-%s\n", "own", "output")
    assert [name for name in ("stdout", "stderr")
            if "own-output" in getattr(result, name)] == [stream]


@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -USR1 $$", 138)])
def test_a_commands_failure_follows_the_report(script, status):
    result = run("--json", "--", "sh", "-c", script)
    assert result.returncode == status
    assert json.loads(result.stdout)["schema"] == 1


def test_only_a_deadlock_trips_the_gate():
    gate = "--fail-on-deadlock"
    assert harness.attach("deadlock", options=[gate], seconds=0.3, status=3).report["deadlocks"]
    assert run(gate, *contended()).returncode == 0


def on_terminal(*args, **environment):
    """What lockprof shows on a terminal of 80 columns."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    quiet_command = ["--", "sh", "-c", '"$@" >/dev/null', "sh", *contended()[1:]]
    with subprocess.Popen([LOCKPROF, "-q", *args, *quiet_command], stdout=theirs,
                          env={"PATH": os.environ["PATH"], "TERM": "xterm", **environment}):
        os.close(theirs)
        screen = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
            while True:  # The end of a terminal's output is EIO.
                screen += terminal.read(4096)
    return screen.decode()


def test_colour_is_for_terminals_and_lines_fit_them():
    assert "\033[" in on_terminal()
    assert "\033[" in run("--color", "always", "--", "true").stdout
    assert "\033[" not in run("--", "true").stdout
    for screen in (on_terminal(NO_COLOR="1"), on_terminal("--color", "never")):
        assert "\033" not in screen
        assert "pthread_mutex" in screen
        assert max(map(len, screen.splitlines())) <= 80
