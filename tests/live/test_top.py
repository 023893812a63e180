"""`lockprof top`, by keys and screen in tmux, and through a pipe."""

import json
import os
import re
import shlex
import signal
import subprocess
import time

import pytest

import harness
import watching

# The shell outlives lockprof, and shows how it left the terminal.
SCRIPT = """trap : INT QUIT; ulimit -c 0; before=$(stty -g); echo shell text
sh -c 'echo $$ > pid; exec "$@"' sh "$@"; echo "status $?"
[ "$before" = "$(stty -g)" ] && echo same modes; echo over; exec sleep 60"""


class Tmux:
    def __init__(self, folder):
        self.folder = folder

    def call(self, *args):
        return subprocess.run(["tmux", "-u", "-S", "socket", "-f", "/dev/null", *args],
                              cwd=self.folder, check=True, capture_output=True, text=True).stdout

    def start(self, *args, environment=()):
        (self.folder / "script").write_text(SCRIPT)
        self.call("new-session", "-d", "-x", "80", "-y", "24", "env", "LC_ALL=C.UTF-8",
                  *environment, "sh", "script", harness.built(harness.LOCKPROF), "top", "-i",
                  "100ms", *map(str, args))

    def screen(self):
        return self.call("capture-pane", "-p")

    def until(self, holds):
        """A frame arrives in pieces, from the top down: wait for all that a test will look at."""
        return watching.eventually(lambda: [s for s in [self.screen()] if holds(s)], self.screen)[0]

    def shows(self, *patterns):
        return self.until(lambda screen: all(re.search(p, screen, re.MULTILINE) for p in patterns))

    def press(self, *keys):
        self.call("send-keys", *keys)

    def resize(self, width, height):
        self.call("resize-window", "-x", str(width), "-y", str(height))

    def pid(self):
        return int((self.folder / "pid").read_text())

    def assert_restored(self, status):
        self.shows("^over$")
        text = self.call("capture-pane", "-p", "-J", "-S", "-")
        assert text.startswith("shell text") and f"status {status}\nsame modes\n" in text
        assert self.call("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"
        return text


@pytest.fixture
def tmux(tmp_path):
    server = Tmux(tmp_path)
    yield server
    server.call("kill-server")


@pytest.fixture
def program():
    with harness.started([watching.shifting_locks()]) as process:
        harness.read_until_ready(process)
        yield process


def ranked(screen):
    return re.findall(r"^ +\d+ .* (\w+_lock)$", screen, re.MULTILINE)


def total_s(screen):
    number, unit = re.search(r"total of ([\d.]+) (\w+)", screen).groups()
    return float(number) / {"s": 1, "ms": 1e3, "us": 1e6}[unit]


def saved_report(tmux):
    tmux.press("w")
    name = re.search(r"Saved (\S+)", tmux.shows(r"Saved \S+\.lockprof"))[1]
    return json.loads(subprocess.run([harness.LOCKPROF, "report", "--json", tmux.folder / name],
                                     check=True, capture_output=True).stdout)


def test_keys_sort_filter_explain_and_help(tmux, program):
    tmux.start("-p", program.pid, "--layer", "user")
    tmux.until(lambda screen: ranked(screen) == ["steady_lock", "rare_lock"])
    tmux.shows(r"[▁-▇]  +steady_lock$", r"\A(.*\n){23}\? help  q quit")
    tmux.press("t", "s")
    tmux.until(lambda s: "by wait_max" in s and ranked(s) == ["rare_lock", "steady_lock"])
    tmux.press("Down", "Enter")
    screen = tmux.shows(r"waiters .* steady_worker(.*\n)+  holders .* steady_worker(.*\n)+"
                        r"  waits .* #+$", "#2 steady_lock", "Esc back")
    assert not ranked(screen)
    tmux.press("v")
    tmux.shows(r"^ +\S*pthread_mutex_lock")
    tmux.press("v", "Left", "/", "R", "a", "r", "x", "BSpace", "Enter")
    tmux.until(lambda screen: "filter: Rar " in screen and ranked(screen) == ["rare_lock"])
    tmux.press("/", "q", "Enter")
    tmux.shows("No lock matches")
    tmux.press("Escape")
    tmux.until(lambda screen: len(ranked(screen)) == 2)
    tmux.press("?")
    tmux.shows("write a recording")
    tmux.press("q")
    assert "steady_lock" not in tmux.assert_restored(0)


def test_pause_freezes_reset_forgets_and_a_recording_holds_the_rest(tmux, program):
    tmux.start("-p", program.pid)
    tmux.shows("steady_lock")
    # The prompt is on the last line, so it tells that the paused frame is whole.
    tmux.press("t", "p", "/")
    paused = tmux.shows("PAUSED", "filter: _  Enter keep  Esc clear$")
    program.send_signal(signal.SIGUSR1)
    time.sleep(1)
    assert tmux.screen() == paused
    tmux.press("Enter", "p")
    resumed = tmux.until(lambda screen: ranked(screen)[:1] == ["late_lock"])
    assert total_s(resumed) > total_s(paused) + 0.8
    tmux.press("r")
    tmux.until(lambda screen: "total of" in screen and total_s(screen) < total_s(resumed))
    assert saved_report(tmux)["locks"][0]["name"] == "late_lock"


def test_recording_holds_more_than_the_slices_that_are_kept_one_by_one(tmux, program):
    tmux.start("-p", program.pid, "-i", "10ms")
    tmux.shows("steady_lock")
    tmux.press("t")
    shown_s = total_s(tmux.shows(r"total of ([2-9]|1\.[2-9])\S* s"))
    assert saved_report(tmux)["duration_ns"] / 1e9 > shown_s - 0.05


def test_layout_follows_every_size(tmux, program):
    tmux.start("-p", program.pid)
    assert "p99" not in tmux.shows("rare_lock")
    tmux.press("p")
    tmux.shows("PAUSED")
    tmux.resize(160, 50)
    tmux.shows(r"p99 .* process +lock$", r"\A(.*\n){49}\? help")
    for key in ("Enter", "?", "?"):
        tmux.press(key)
        for size in ((1, 1), (7, 2), (300, 3), (2, 40)):
            tmux.resize(*size)
            time.sleep(0.02)
    tmux.resize(36, 6)
    tmux.shows(r"\APAUSED lockprof top.*\n +[\d.]+ s  steady_lock\n(.*\n){3}\? help")


@pytest.mark.parametrize("locale, wide", [("C.UTF-8", "界"), ("C", "?")])
def test_hostile_names_stay_text(tmux, locale, wide):
    tmux.start("--", watching.shifting_locks() + "-hostile", watching.HOSTILE_NAME,
               environment=[f"LC_ALL={locale}"])
    name = re.escape(watching.HOSTILE_AS_TEXT.replace("界", wide))
    screen = tmux.shows(r"\Alockprof top", rf"^  1 .*  {name}$", rf"^#1 {name}")
    assert screen.isascii() == (locale == "C")


@pytest.mark.parametrize("ending, status", [
    ("C-c", 0), ("C-\\", 0), (signal.SIGTERM, 0), (signal.SIGABRT, 128 + signal.SIGABRT)])
def test_terminal_is_restored_however_it_ends(tmux, program, ending, status):
    tmux.start("-p", program.pid)
    tmux.shows("steady_lock")
    if isinstance(ending, str):
        tmux.press(ending)
    else:
        os.kill(tmux.pid(), ending)
    assert ("#1 steady_lock" in tmux.assert_restored(status)) == (status == 0)


def test_command_neither_draws_nor_reads_and_its_output_and_status_come_after(tmux):
    os.mkfifo(tmux.folder / "go")
    tmux.start("--", "sh", "-c", "seq 100000; echo first words >&2; cat; read a < go; exit 5")
    assert "first words" not in tmux.shows("last .* by wait_total")
    (tmux.folder / "go").write_text("\n")
    tmux.shows("^over$")
    assert re.search(r"\n100000\nfirst words\nlockprof: sh .*status 5\nsame modes",
                     tmux.call("capture-pane", "-p", "-S", "-"), re.DOTALL)


def test_error_is_shown_on_the_plain_terminal(tmux):
    tmux.start("--", "./missing")
    assert "command not found" in tmux.assert_restored(127)


def test_terminal_that_cannot_move_its_cursor_gets_plain_tables(tmux, program):
    tmux.start("-p", program.pid, "-d", "0.3", environment=["TERM=dumb"])
    assert tmux.assert_restored(0).count("wait/s") > 1


def test_pipe_gets_a_plain_table_every_interval_until_its_reader_leaves(program):
    top = shlex.join([str(harness.LOCKPROF), "top", "-i", "200ms", "-n", "1", "-p",
                      str(program.pid)])
    text = subprocess.run(["sh", "-c", f"{top} | sed -u /Lost:/d | head -n 18"],
                          capture_output=True, text=True, timeout=harness.TIMEOUT_S).stdout
    table = (r"\d\d:\d\d:\d\d shifting_locks .* waiting per second: user .*\n +# +wait/s .* lock\n"
             r" +1 +([\d.]+) s .* pthread_mutex +shifting_locks? ?\S* +steady_lock\n"
             r"Locks are the bottleneck: .*\nNext: .*\n\n")
    rates = re.fullmatch(table * 3, text)
    assert rates, text
    # Of its four threads, one holds the lock.
    assert all(1 < float(rate) < 4 for rate in rates.groups())
