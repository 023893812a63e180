"""`lockprof watch`: its server, its signals and its recordings."""

import contextlib
import json
import select
import signal
import socket
import subprocess
import urllib.error
import urllib.parse

import pytest

import harness
import watching


@pytest.fixture
def program():
    with harness.started([watching.shifting_locks()]) as process:
        harness.read_until_ready(process)
        yield process


def run(*args):
    return subprocess.run([harness.LOCKPROF, *map(str, args)], stdin=subprocess.DEVNULL, text=True,
                          capture_output=True, timeout=harness.TIMEOUT_S)


def traced_s(metrics):
    return metrics.sum("lockprof_traced_seconds_total")


def test_bare_port_is_on_loopback_and_a_silent_client_holds_nobody_up(program):
    with watching.watch("-i", "50ms", "-p", program.pid) as watch:
        address = urllib.parse.urlsplit(watch.url)
        assert address.hostname == "127.0.0.1"
        with socket.create_connection((address.hostname, address.port)) as silent:
            silent.sendall(b"GET /metr")
            watch.scrape_until(lambda metrics: metrics.wait_s("steady_lock"))
            with pytest.raises(urllib.error.HTTPError, match="404"):
                watching.get(watch.url + "x")
            status, report, _ = watch.stop()
    assert status == 0 and "#1 steady_lock" in report


def test_a_scrape_gets_through_more_stalled_clients_than_the_server_has_room_for(program):
    with watching.watch("-p", program.pid) as watch, contextlib.ExitStack() as stack:
        address = urllib.parse.urlsplit(watch.url)
        stalled = [stack.enter_context(socket.create_connection((address.hostname, address.port)))
                   for _ in range(80)]
        assert "lockprof_" in watch.scrape().text
        # Had the scrape waited for their time to run out, the first 64 would all be closed.
        closed = select.select(stalled, [], [], 0)[0]
        assert stalled[0] in closed and stalled[40] not in closed


def test_port_in_use_is_an_error_before_the_command_runs(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        done = run("watch", "--listen", port, "--", "touch", tmp_path / "ran")
    assert done.returncode == 1 and not (tmp_path / "ran").exists()
    assert done.stderr.startswith(f"lockprof: cannot listen on {port}: Address already in use; ")


@pytest.mark.parametrize("args, status, cause", [
    ("--listen 65536", 2, "bad --listen '65536'"),
    ("--listen :0", 2, "an IP address and a port"),
    ("--listen 0:0", 2, "an IP address and a port"),
    ("--listen [:0", 2, "an IP address and a port"),
    ("--max-disk 500", 2, "as in 500M"),
    ("--max-disk 10K", 2, "1M or more"),
    ("--max-series 0", 2, "from 1 to"),
    ("--offcpu", 2, "does not work with lockprof watch"),
    ("--listen 0 --rotate 1m", 2, "with --dir"),
    ("--listen 0 --dir /dev/null/a", 1, "cannot keep recordings in '/dev/null/a'"),
    ("--listen 0 -o /dev/null/a", 1, "cannot write '/dev/null/a'"),
])
def test_bad_input_gets_one_line_with_its_cause(args, status, cause):
    done = run("watch", *args.split(), "--", "true")
    assert done.returncode == status and cause in done.stderr and done.stderr.count("\n") == 1


def test_command_gets_no_signal_mask_and_no_socket_and_its_failure_is_the_status():
    script = "grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; exit 7"
    alone = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    done = run("watch", "--listen", "0", "--", "sh", "-c", script)
    assert done.returncode == 7 and done.stdout.startswith(alone.stdout + "lockprof: ")


def test_lock_that_turns_hot_late_gets_a_series_and_no_counter_falls(program):
    scrapes = []

    def has_late_lock(metrics):
        scrapes.append(metrics)
        return metrics.wait_s("late_lock")

    def is_gauge(name):
        return f"# TYPE {name} gauge" in last.text

    with watching.watch("-i", "50ms", "--max-series", 2, "--layer", "user",
                        "-p", program.pid) as watch:
        watch.scrape_until(lambda metrics: metrics.wait_s("rare_lock"))
        program.send_signal(signal.SIGUSR1)
        last = watch.scrape_until(has_late_lock)
    assert last.wait_s("steady_lock") and not last.wait_s("rare_lock")
    for before, after in zip(scrapes, scrapes[1:]):
        assert len(after.values("lockprof_lock_wait_seconds_total")) == 2
        for key in before.samples.keys() & after.samples.keys():
            assert after.samples[key] >= before.samples[key] or is_gauge(key[0]), key


def test_sigusr1_dumps_and_sigusr2_resets_the_dump_but_not_the_counters(program, tmp_path):
    path = tmp_path / "dump.json"

    def dump():
        watch.process.send_signal(signal.SIGUSR1)
        watching.eventually(path.exists)
        report = json.loads(path.read_text())
        path.unlink()
        return report

    # No slice ends by itself.
    with watching.watch("-i", "1h", "-o", path, "-p", program.pid) as watch:
        watching.eventually(lambda: dump()["duration_ns"] > 0.5e9)
        first = dump()
        assert first["locks"][0]["name"] == "steady_lock"
        counted = watch.scrape()
        assert first["locks"][0]["wait_total_ns"] / 1e9 == pytest.approx(
            counted.wait_s("steady_lock"))
        watch.process.send_signal(signal.SIGUSR2)
        at_reset = watch.scrape_until(lambda metrics: traced_s(metrics) > traced_s(counted))
        second = dump()
        assert second["duration_ns"] / 1e9 == pytest.approx(
            traced_s(watch.scrape()) - traced_s(at_reset))


def test_recordings_rotate_under_the_cap_and_other_files_stay(program, tmp_path):
    old = [tmp_path / f"watch-2001010{day}T000000.000Z.lockprof" for day in (1, 2)]
    others = [tmp_path / "notes.lockprof", tmp_path / f"{old[0].name}.kept"]
    for path in old + others:
        path.write_bytes(bytes(600_000))

    def recordings():
        return sorted(tmp_path.glob("watch-*Z.lockprof"))

    with watching.watch("-i", "50ms", "--dir", tmp_path, "--rotate", "100ms", "--max-disk", "1M",
                        "-p", program.pid) as watch:
        watching.eventually(lambda: not old[0].exists())
        assert old[1].exists()
        second = run("watch", "--listen", "0", "--dir", tmp_path, "--", "true")
        assert second.returncode == 1 and "another lockprof watch" in second.stderr
        watching.eventually(lambda: not old[1].exists())
        assert watch.stop()[0] == 0
    assert all(path.exists() for path in others)
    assert len(recordings()) > 2 and sum(path.stat().st_size for path in recordings()) <= 1 << 20
    for paths in (recordings()[:1], recordings()):
        done = run("report", "--json", *paths)
        assert json.loads(done.stdout)["locks"][0]["name"] == "steady_lock"
        assert "incomplete" not in done.stdout + done.stderr


def test_full_disk_is_counted_and_said_once_and_recording_resumes(program, tmp_path):
    script = 'mount -t tmpfs -o size=1m none "$0" && fallocate -l 1m "$0/filler" && exec "$@"'
    failures = "lockprof_recording_failures_total"
    with watching.watch("-i", "50ms", "--dir", tmp_path, "-p", program.pid,
                        prefix=["unshare", "--mount", "sh", "-c", script, str(tmp_path)]) as watch:
        full = watch.scrape_until(lambda metrics: metrics.sum(failures) >= 3)
        assert full.wait_s("steady_lock")
        subprocess.run(["rm", f"/proc/{watch.process.pid}/root{tmp_path}/filler"], check=True)
        watch.scrape_until(lambda metrics: metrics.sum("lockprof_recordings_size_bytes"))
        status, _, log = watch.stop()
    assert status == 0 and log.count("free some space") == 1


def test_every_warning_is_logged_however_many_there_are(tmp_path):
    names = [f"stripped-{number:02}" for number in range(80)]
    subprocess.run(["cc", "-s", "-pthread", "-o", tmp_path / "churn",
                    harness.ROOT / "tests/bench/churn.c"], check=True)
    for name in names:
        subprocess.run(["cp", tmp_path / "churn", tmp_path / name], check=True)
    done = run("watch", "--listen", "0", "-i", "10ms", *harness.HOOKED, "--", "sh", "-c",
               'for each in "$0"/stripped-*; do "$each" job; sleep 0.05; done', tmp_path)
    assert [name for name in names if name not in done.stderr] == []


def test_deadlock_is_a_gauge():
    with watching.watch("-i", "100ms", "--", *harness.workload_command("deadlock", seconds=60)) \
            as watch:
        metrics = watch.scrape_until(lambda metrics: metrics.sum("lockprof_deadlocks"))
    assert metrics.values("lockprof_deadlocks") == [1]


def test_systemd_accepts_the_unit_and_lockprof_its_options(tmp_path):
    text = (harness.ROOT / "docs/lockprof.service").read_text()
    text = text.replace("/usr/local/bin/lockprof", str(harness.LOCKPROF))
    (tmp_path / "lockprof.service").write_text(text)
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / "lockprof.service"], text=True,
                          capture_output=True)
    assert done.returncode == 0 and "lockprof" not in done.stderr, done.stderr
    (line,) = [line for line in text.splitlines() if line.startswith("ExecStart=")]
    args = line.replace("/var/lib/lockprof", str(tmp_path)).split()[1:]
    assert run(*args, "--listen", "0", "--", "true").returncode == 0
    assert (tmp_path / "report.txt").exists()
