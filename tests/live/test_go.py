"""Go, started with no flags. tests/real runs the same on a newer version than Debian's."""

import contextlib
import functools
import json
import os
import random
import re
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

import shops
import watching
from answers import holder, idle_types, trace, waiter
from harness import BUILD, DEFAULT_BUDGET, LOCKPROF, TIMEOUT_S, functions, lockprof, tracing
from serving import await_true

DEBIAN_GO = "/usr/bin/go"
BUILDS = {"plain": [], "stripped": ["-ldflags=-s -w"],
          "cgo": ["-buildmode=pie", "-ldflags=-s -w -linkmode=external"]}
# From this version, the mutex profile counts the time of every waiter, and not only the first.
WHOLE_PROFILE_VERSION = 22
THRONG = 20000
DEADLOCK = {"main.tableLock": ["main.audit"], "main.auditLock": ["main.transfer"]}


@functools.cache
def version_of(go):
    return int(re.search(r"go1\.(\d+)", subprocess.check_output([go, "version"], text=True))[1])


@functools.cache
def build(go, name, source="shop"):
    program = BUILD / "go" / f"{version_of(go)}-{name}" / source
    environment = {**os.environ, "GOCACHE": str(BUILD / "go/cache"), "CC": "gcc",
                   "CGO_ENABLED": str(int(name == "cgo"))}
    subprocess.run([go, "build", *BUILDS[name], "-o", program, shops.PROGRAMS / f"{source}.go"],
                   env=environment, check=True)
    return program


def probed_bytes(pid):
    """How many bytes of the program's code differ from its file."""
    mapping = re.search(r"(\w+)-(\w+) r-xp (\w+)", Path(f"/proc/{pid}/maps").read_text())
    start, end, offset = (int(number, 16) for number in mapping.groups())
    with open(f"/proc/{pid}/mem", "rb") as memory:
        memory.seek(start)
        code = memory.read(end - start)
    return sum(a != b for a, b in zip(code, Path(f"/proc/{pid}/exe").read_bytes()[offset:]))


def await_no_probes(shop):
    await_true(lambda: probed_bytes(shop.pid) == 0, "the probes to go")
    assert shop.poll() is None


def check_survival(program, attachments):
    chance = random.Random(1)
    with shops.ready(program, "endless") as shop:
        print(file=shop.stdin, flush=True)
        for _ in range(attachments):
            with tracing("-p", str(shop.pid)) as terminal:
                time.sleep(chance.uniform(0, 0.2))
                terminal.process.send_signal(signal.SIGKILL)
                terminal.process.wait()
        await_no_probes(shop)


def stuck_callers(report):
    """For each stuck lock's name, the functions in which its goroutines wait."""
    names = {lock["id"]: lock["name"] for lock in report["locks"]}
    return {names[stuck["lock"]]: [shops.caller(waiter["stack"])["function"]
                                   for waiter in stuck["threads"]] for stuck in report["stuck"]}


def trace_hang(shop, is_played_first, *options, status):
    """Traces a second of a scene that begins just before the trace, or just after its start."""
    if is_played_first:
        shops.play(shop)
    with tracing(*options, "--fail-on-stuck", "-d", "1", "-p", str(shop.pid)) as terminal:
        if not is_played_first:
            shops.play(shop)
        return terminal.finish(status)


class GoChecks:
    @pytest.mark.parametrize("is_played_first", [True, False])
    def test_deadlock_is_two_stuck_locks(self, go, is_played_first):
        with shops.ready(build(go, "plain"), "deadlock") as shop:
            report = json.loads(trace_hang(shop, is_played_first, "--json", status=3))
        assert stuck_callers(report) == DEADLOCK
        for stuck in report["stuck"]:
            assert 0.75e9 <= stuck["unreleased_ns"] <= report["duration_ns"]

    @pytest.mark.parametrize("kind, scene, name", [
        ("plain", "mutex", "main.tableLock"), ("plain", "rwmutex", "main.indexLock"),
        ("stripped", "mutex", "mutex in main.lookUp"), ("cgo", "rwmutex", "rwmutex in main.serve"),
    ])
    def test_lock_has_its_waiter_and_holder_and_other_goroutines_idle(self, go, kind, scene, name):
        report, truth = shops.trace_scene(build(go, kind), scene)
        lock = shops.check_first_lock(report, truth, f"go_{scene}",
                                      "main.lookUp" if scene == "mutex" else "main.serve",
                                      "main.rebuild")
        assert lock["name"] == name and not lock["estimated_ns"]
        assert not any("Not seen" in warning for warning in report["warnings"])
        rows = [row for row in lock["holders"] if "main.rebuild" in functions(row["stack"])]
        hold_ns = sum(row["held_ns"] for row in rows) / sum(row["count"] for row in rows)
        # A hold is timed from its first waiter, who comes after a pause of a tenth of a hold.
        assert 0.75 < hold_ns / truth["hold"] < 1.1
        if scene == "mutex":
            assert shops.largest_caller(lock["waiters"], "wait_ns") == (
                "shop.go", shops.line_of("shop.go", "the waiters wait here"))

    def test_total_agrees_with_the_mutex_profile(self, go):
        report, truth = shops.trace_scene(build(go, "stripped"), "mutex", "profile")
        lock = report["locks"][0]
        found_ns = (lock["wait_total_ns"] if version_of(go) >= WHOLE_PROFILE_VERSION
                    else sum(row["held_ns"] for row in lock["holders"]))
        assert found_ns == pytest.approx(truth["profile"], rel=shops.TOTAL_TOLERANCE)

    def test_goroutines_that_were_stuck_before_the_trace_wait_until_they_go_on(self, go):
        with shops.ready(build(go, "stripped"), "stuck") as shop:
            with tracing("--json", "-p", str(shop.pid)) as terminal:
                assert probed_bytes(shop.pid) >= 3
                time.sleep(0.5)
                shops.play(shop)
                time.sleep(1)
                terminal.press_ctrl_c()
                report = json.loads(terminal.finish())
            assert probed_bytes(shop.pid) == 0
        index, table = sorted(report["locks"][:2], key=lambda lock: lock["type"], reverse=True)
        assert (index["type"], index["in_progress"]) == ("go_rwmutex", 2)
        assert index["wait_total_ns"] == pytest.approx(2 * report["duration_ns"], rel=0.01)
        assert [(stuck["lock"], len(stuck["threads"])) for stuck in report["stuck"]] == [
            (index["id"], 2)]
        assert table["name"] == "mutex in main.lookUp"
        assert (table["contended"], table["in_progress"]) == (3, 0)
        assert 3 * 0.5e9 < table["wait_total_ns"] < 3 * (report["duration_ns"] - 0.9e9)

    @pytest.mark.alone
    def test_storm_is_an_estimate_and_says_so(self, go):
        report, truth = shops.trace_scene(build(go, "stripped"), "storm", options=[DEFAULT_BUDGET])
        lock = report["locks"][0]
        assert (lock["type"], lock["estimated"]) == ("go_mutex", True)
        assert 0 < lock["wait_error_ns"] < lock["wait_total_ns"] / 10 and not report["stuck"]
        assert lock["wait_total_ns"] == pytest.approx(truth["wait"], rel=0.1)

    def test_stall_beside_a_storm_has_its_length(self, go):
        report, truth = shops.trace_scene(build(go, "plain"), "storm-and-stall",
                                          options=[DEFAULT_BUDGET, "-Lmain.auditLock", "--worst=1"])
        assert report["cost"]["traced_share"] < 0.7
        assert report["worst_waits"][0]["wait_ns"] == pytest.approx(truth["stall"], rel=0.05)
        assert "main.stall" in functions(report["worst_waits"][0]["stack"])

    def test_more_waiters_than_can_be_listed_are_all_counted(self, go):
        with shops.ready(build(go, "stripped"), "throng") as shop:
            shops.play(shop)
            report = json.loads(lockprof("--json", "-d1", "-p", str(shop.pid))[0])
        waiters = report["locks"][0]["wait_total_ns"] / report["duration_ns"]
        assert waiters == pytest.approx(THRONG, rel=0.05)

    def test_channel_lock_in_a_stripped_program(self, go):
        lock = trace("env", "GOMAXPROCS=8", build(go, "stripped"), "channel")["locks"][0]
        assert lock["type"] == "go_runtime" and lock["name"].startswith("runtime lock in main.")
        assert waiter(lock, "runtime.chan") == "runtime.chan"
        assert holder(lock, "main.passOrders") == "main.passOrders"

    def test_busy_goroutines_that_share_nothing_have_no_lock_of_note(self, go):
        report = trace("env", "GOMAXPROCS=6", build(go, "stripped"), "pool")
        # Six threads run for a second.
        assert sum(lock["wait_total_ns"] for lock in report["locks"]
                   if lock["layer"] == "user") < 0.02 * 6e9
        assert idle_types(report) == {"park"}


class TestDebianGo(GoChecks):
    @pytest.fixture
    def go(self):
        return DEBIAN_GO


def test_command_that_becomes_a_go_program_is_probed():
    text, stdout, _ = lockprof("--json", "--", "env", str(build(DEBIAN_GO, "stripped")), "mutex")
    truth = {"wait": int(re.search(r"wait_ns=(\d+)", stdout)[1])}
    shops.check_first_lock(json.loads(text), truth, "go_mutex", "main.lookUp", "main.rebuild")


@pytest.mark.parametrize("is_played_first", [True, False])
@pytest.mark.parametrize("scene, waiters", [("queue", range(100, 200)), ("crowd", [1])])
def test_long_waits_in_a_program_that_makes_progress_are_not_stuck(scene, waiters, is_played_first):
    with shops.ready("env", "GODEBUG=asyncpreemptoff=1", build(DEBIAN_GO, "plain"), scene) as shop:
        report = json.loads(trace_hang(shop, is_played_first, "--json", status=0))
    (lock,) = [lock for lock in report["locks"] if lock["name"] == "main.tableLock"]
    assert lock["in_progress"] in waiters and lock["wait_max_ns"] > 0.75 * report["duration_ns"]
    assert not report["stuck"]


def test_report_tells_the_time_of_goroutines_from_that_of_threads(tmp_path):
    recording = str(tmp_path / "shop.lockprof")
    subprocess.run([LOCKPROF, "record", "-o", recording, "--", build(DEBIAN_GO, "plain"), "mutex"],
                   stdin=subprocess.DEVNULL, check=True)
    report = json.loads(subprocess.check_output([LOCKPROF, "report", "--json", "-n0", recording]))
    text = " ".join(subprocess.check_output([LOCKPROF, "report", recording], text=True).split())
    threads_ns = sum(lock["wait_total_ns"] for lock in report["locks"]
                     if lock["type"] != "go_mutex")
    idle_ns = sum(wait["wait_total_ns"] for wait in report["idle_waits"])
    assert report["thread_time"]["lock_ns"] == pytest.approx(threads_ns, abs=20e6)
    assert 1e9 < idle_ns < sum(report["thread_time"][f"{part}_ns"]
                               for part in ("idle", "unknown", "runqueue"))
    assert re.search(r"goroutines waiting .* \S+ goroutines wait for main.tableLock", text)
    assert re.search(r"Goroutines have \S+ of it, which is not thread time", text)


def test_recording_of_a_deadlock_is_stuck(tmp_path):
    recording = str(tmp_path / "hang.lockprof")
    with shops.ready(build(DEBIAN_GO, "plain"), "deadlock") as shop:
        shops.play(shop)
        subprocess.run([LOCKPROF, "record", "-o", recording, "-d", "1", "-p", str(shop.pid)],
                       check=True)
    done = subprocess.run([LOCKPROF, "report", "--fail-on-stuck", recording], text=True,
                          capture_output=True)
    assert done.returncode == 3
    assert "DEADLOCK: 2 goroutines wait for one another" in done.stdout
    assert sorted(re.findall(r"waits for #\d+ ([\w.]+)", done.stdout)) == sorted(DEADLOCK)
    assert done.stdout.count(f"a goroutine of process {shop.pid} waits for") == 2


def test_watch_counts_the_locks_of_a_deadlock_that_began_while_the_probes_were_out():
    with shops.ready(build(DEBIAN_GO, "plain"), "storm-then-deadlock") as shop:
        with watching.watch(DEFAULT_BUDGET, "-i", "200ms", "-p", shop.pid) as watch:
            watch.scrape_until(lambda metrics: metrics.sum("lockprof_traced_seconds_total"))
            shops.play(shop)
            watch.scrape_until(lambda metrics: metrics.sum("lockprof_stuck_locks") == 2)
            assert watch.scrape_until(lambda metrics: metrics.sum("lockprof_rested_seconds_total"))


def test_program_outlives_lockprofs_that_are_killed():
    check_survival(build(DEBIAN_GO, "stripped"), attachments=3)


def find_prober(pid):
    """Threads are listed oldest first. The short-lived ones that it starts have its name too."""
    for stat in Path(f"/proc/{pid}/task").glob("*/stat"):
        with contextlib.suppress(OSError):
            if "(prober)" in stat.read_text():
                return stat
    pytest.fail("lockprof has no prober")


def await_change_of_probes(pid):
    """Returns as the thread that makes it, after a pause, begins to wait for the kernel."""
    prober = find_prober(pid)
    began_s = busy_s = time.monotonic()
    while (now_s := time.monotonic()) < began_s + TIMEOUT_S:
        if "(prober) D" in prober.read_text():
            if now_s > busy_s + 0.03:
                return
            busy_s = now_s
    pytest.fail("the probes never changed")


@pytest.mark.parametrize("changes", [1, 2])
def test_kill_while_probes_go_in_or_out_leaves_none(changes):
    with shops.ready(build(DEBIAN_GO, "stripped"), "endless") as shop:
        print(file=shop.stdin, flush=True)
        with tracing(DEFAULT_BUDGET, "-p", str(shop.pid)) as terminal:
            for _ in range(changes):
                await_change_of_probes(terminal.process.pid)
            # Some kernels take out a forgotten probe when it is hit.
            shop.send_signal(signal.SIGSTOP)
            os.killpg(terminal.process.pid, signal.SIGKILL)
            terminal.process.wait()
        await_no_probes(shop)


def test_mutex_that_cannot_be_probed_is_sampled_and_the_report_says_so(monkeypatch):
    monkeypatch.setenv("LOCKPROF_WITHOUT", "uprobes")
    report, _ = shops.trace_scene(build(DEBIAN_GO, "stripped"), "mutex")
    lock = report["locks"][0]
    assert (lock["type"], lock["name"]) == ("go_mutex", "mutex in main.lookUp")
    assert lock["estimated"]
    (warning,) = [text for text in report["warnings"] if "Go's" in text]
    assert warning.startswith("Not probed: Go's sync.Mutex") and "needs uprobes" in warning


def test_warning_on_a_crowd_of_go_programs_gives_the_limit_as_its_cause():
    text, _, _ = lockprof("--json", "--", "sh", "-c", 'for i in $(seq 66); do "$0" & done; wait',
                          str(build(DEBIAN_GO, "stripped", "nap")))
    assert {line.split(". ")[1].rstrip(".") for line in json.loads(text)["warnings"]
            if "Go's" in line} == {"Only the first 64 Go programs of a trace are probed"}


def test_child_that_a_go_program_forks_is_no_cause_for_a_warning():
    report, _ = shops.trace_scene(build(DEBIAN_GO, "stripped"), "spawn", options=["--children"])
    assert report["thread_count"] > 100
    assert not [text for text in report["warnings"] if "Go's" in text]


def test_unknown_version_is_not_probed_and_keeps_its_names(tmp_path):
    image = bytearray(build(DEBIAN_GO, "stripped").read_bytes())
    version = image.index(b"go1.", image.rindex(b"\xff Go buildinf:"))
    struct.pack_into("6s", image, version, b"go1.99")
    future = tmp_path / "shop"
    future.write_bytes(image)
    future.chmod(0o755)
    report, _ = shops.trace_scene(future, "mutex")
    assert "go_mutex" not in {lock["type"] for lock in report["locks"]}
    (warning,) = [text for text in report["warnings"] if "Go's sync.Mutex" in text]
    assert "only in programs of Go 1.19 to" in warning
    assert "runtime.futex" in functions(report["idle_waits"][0]["waiters"][0]["stack"])
