"""What is traced, the ways that a trace ends, and what keeps one from starting."""

import json
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

import harness
import validate

NO_SUCH_ID = "4194305"  # above the kernel's highest pid_max


def endless(workload, *args):
    return harness.workload_command(workload, *args, seconds=10 * harness.TIMEOUT_S)


@pytest.fixture
def sleepy():
    with harness.started(endless("sleepy_mutex")) as process:
        harness.await_threads(process, 4)
        yield process


@pytest.fixture
def bystander():
    with harness.started(endless("mutex_kinds")) as process:
        harness.await_threads(process, 4)
        yield process


def trace(*args, status=0):
    return json.loads(harness.lockprof("--json", *map(str, args), status=status)[0])


def user_locks(report):
    return {(lock["name"], lock["pid"]) for lock in report["locks"] if lock["layer"] == "user"}


def assert_names_the_sleepy_mutex(report):
    lock = report["locks"][0]
    assert lock["name"] == "journal_lock"
    assert "order_commit" in harness.functions(
        validate.largest(lock["waiters"], "wait_ns")["stack"])


def test_p_traces_that_process_alone_and_leaves_it_running(sleepy, bystander):
    report = trace("-p", sleepy.pid, "-d", "300ms")
    assert user_locks(report) == {("journal_lock", sleepy.pid)}
    assert_names_the_sleepy_mutex(report)
    assert report["duration_ns"] >= 0.3e9
    assert sleepy.poll() is None


def test_p_takes_a_list(sleepy, bystander):
    report = trace("-p", f"{sleepy.pid},{bystander.pid}", "-d", 0.3)
    assert user_locks(report) == {("journal_lock", sleepy.pid), ("config_lock", bystander.pid)}


@pytest.mark.parametrize("count", [1, 2])
def test_t_counts_only_the_named_threads(count):
    with harness.started(endless("long_wait", "-t", "3")) as process:
        harness.read_until_ready(process)
        tids = harness.await_threads(process, 3)[:count]
        report = trace("-t", ",".join(map(str, tids)), "-d", 0.3)
    assert report["locks"][0]["wait_total_ns"] == pytest.approx(count * report["duration_ns"],
                                                                rel=0.03)


def test_t_still_blames_the_other_threads(sleepy):
    report = trace("-t", harness.await_threads(sleepy, 4)[0], "-d", 0.5)
    lock = report["locks"][0]
    assert_names_the_sleepy_mutex(report)
    assert lock["wait_total_ns"] <= report["duration_ns"]
    assert "journal_append" in harness.functions(
        validate.largest(lock["holders"], "blame_ns")["stack"])


def test_t_in_off_cpu_mode_shows_one_thread(sleepy):
    tid = harness.await_threads(sleepy, 4)[0]
    report = trace("--offcpu", "-t", tid, "-d", 0.3)
    assert {(entry["pid"], entry["tid"]) for entry in report["stacks"]} == {(sleepy.pid, tid)}


def test_p_and_t_intersect(sleepy, bystander):
    tids = [harness.await_threads(process, 4)[0] for process in (sleepy, bystander)]
    report = trace("-p", sleepy.pid, "-t", ",".join(map(str, tids)), "-d", 0.3)
    assert user_locks(report) == {("journal_lock", sleepy.pid)}


def test_command_is_traced_with_its_descendants_and_nothing_else(bystander):
    workload = shlex.join(harness.workload_command("sleepy_mutex", seconds=0.5))
    output, stdout, _ = harness.lockprof("--json", "--", "sh", "-c",
                                         f"{workload} & ({workload}; true); wait")
    report = json.loads(output)
    assert [name for name, _ in user_locks(report)] == ["journal_lock"] * 2
    assert_names_the_sleepy_mutex(report)
    assert sum(lock["wait_total_ns"] for lock in report["locks"][:2]) == pytest.approx(
        sum(int(truth["wait_ns"]) for truth in harness.parse_truth(stdout)), rel=0.03)


def test_command_that_lives_100_ms_keeps_its_names():
    assert_names_the_sleepy_mutex(harness.launch("sleepy_mutex", seconds=0.1).report)


@pytest.mark.parametrize("ending", ["ctrl-c", "sigterm", "target-exit"])
def test_every_ending_gives_a_report(sleepy, ending):
    with harness.tracing("--json", "-p", str(sleepy.pid)) as terminal:
        time.sleep(0.2)
        {"ctrl-c": terminal.press_ctrl_c, "sigterm": terminal.process.terminate,
         "target-exit": sleepy.kill}[ending]()
        assert_names_the_sleepy_mutex(json.loads(terminal.finish()))
    assert ending == "target-exit" or sleepy.poll() is None


def test_trace_goes_on_until_the_last_target_exits(sleepy, bystander):
    with harness.tracing("--json", "-p", f"{sleepy.pid},{bystander.pid}") as terminal:
        bystander.kill()
        time.sleep(0.4)
        sleepy.kill()
        assert json.loads(terminal.finish())["duration_ns"] >= 0.4e9


def test_trace_of_a_thread_ends_with_that_thread():
    script = ("import signal, sys, threading\n"
              "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])\n"
              "threading.Thread(target=signal.sigwait, args=[[signal.SIGUSR1]]).start()\n"
              "signal.pause()")
    with harness.started(["/usr/bin/python3", "-c", script]) as process:
        (tid,) = harness.await_threads(process, 1)
        with harness.tracing("--json", "-t", str(tid)) as terminal:
            process.send_signal(signal.SIGUSR1)
            assert json.loads(terminal.finish())["schema"] == 1
        assert process.poll() is None


def test_command_that_outlasts_d_is_ended_and_that_is_no_failure():
    report = trace("-d", 0.5, "--", *endless("sleepy_mutex"))
    assert_names_the_sleepy_mutex(report)
    assert not Path(f"/proc/{report['locks'][0]['pid']}").exists()


@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 7", 7), ("kill -KILL $$", 137),
                                            ("kill -TERM $$", 143)])
def test_commands_own_status_follows_the_report(script, status):
    assert trace("--", "sh", "-c", script, status=status)["schema"] == 1


def test_command_gets_the_signal_mask_limits_and_descriptors_that_lockprof_got():
    command = ["sh", "-c", "ulimit -Sn; ls /proc/self/fd; "
                           "exec grep -E '^Sig(Blk|Ign)' /proc/self/status"]
    direct = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert harness.lockprof("--", *command)[1] == direct.stdout


def test_commands_output_stays_out_of_a_report_on_standard_output():
    done = subprocess.run([harness.LOCKPROF, "--json", "--", "echo", "greeting"],
                          capture_output=True, text=True, timeout=harness.TIMEOUT_S)
    assert json.loads(done.stdout)["schema"] == 1
    assert "greeting" in done.stderr


def test_ctrl_c_reaches_the_command_which_gives_130():
    with harness.tracing("--json", "--", *endless("sleepy_mutex")) as terminal:
        terminal.expect("sleepy_mutex: ")
        time.sleep(0.2)
        terminal.press_ctrl_c()
        assert_names_the_sleepy_mutex(json.loads(terminal.finish(status=130)))


def test_command_may_clean_up_after_ctrl_c():
    script = "trap 'sleep 0.5; exit 9' INT; echo trapped; while :; do sleep 0.05; done"
    with harness.tracing("--json", "--", "sh", "-c", script) as terminal:
        terminal.expect("trapped")
        terminal.press_ctrl_c()
        assert json.loads(terminal.finish(status=9))["schema"] == 1


def test_progress_line_names_the_target_and_keeps_to_one_line(sleepy):
    with harness.tracing("-p", str(sleepy.pid), "-d", "1.2") as terminal:
        text = terminal.finish()
    assert f"sleepy_mutex (pid {sleepy.pid})" in terminal.screen
    updates = terminal.screen[terminal.screen.index("tracing"):terminal.screen.rindex("tracing")]
    assert "\r" in updates and "\n" not in updates
    assert "journal_lock" in text and "\x1b" not in text and "\r" not in text


def test_there_is_no_progress_line_without_a_terminal(sleepy):
    _, _, stderr = harness.lockprof("-p", str(sleepy.pid), "-d", "0.3")
    assert "tracing" not in stderr and "\x1b" not in stderr


def assert_refused(command, status, *words, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=harness.TIMEOUT_S,
                          **options)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    (line,) = done.stderr.splitlines()
    assert line.startswith("lockprof: ") and all(word in line for word in words), line


@pytest.mark.parametrize("args, status, words", [
    (["-p", NO_SUCH_ID], 1, ["no such process", NO_SUCH_ID]),
    (["-t", NO_SUCH_ID], 1, ["no such thread", NO_SUCH_ID]),
    (["--", "no-such-command"], 127, ["no-such-command", "not found"]),
    (["--", "/etc/passwd"], 126, ["/etc/passwd", "chmod"])])
def test_missing_target_is_one_line(args, status, words):
    assert_refused([harness.LOCKPROF, *args], status, *words)


def test_thread_given_to_p_gets_both_remedies(sleepy):
    tid = harness.await_threads(sleepy, 4)[0]
    assert_refused([harness.LOCKPROF, "-p", str(tid)], 1, f"-t {tid}", f"-p {sleepy.pid}")


def test_failed_exec_leaves_an_existing_report_alone(tmp_path):
    script, report = tmp_path / "script", tmp_path / "report"
    script.write_text("#!/nonexistent/shell\n")
    script.chmod(0o700)
    report.write_text("earlier")
    assert_refused([harness.LOCKPROF, "-o", report, "--", script], 126, "interpreter")
    assert report.read_text() == "earlier"


@pytest.mark.parametrize("drop", ["--reuid=65534 --regid=65534 --clear-groups",
                                  "--bounding-set=-all"], ids=["nobody", "root-without-caps"])
def test_no_privileges_is_one_line_and_the_command_does_not_run(drop):
    # By descriptor, since another user may not reach the build folder.
    with open(harness.LOCKPROF, "rb") as program:
        assert_refused(["setpriv", *drop.split(), "--inh-caps=-all",
                        f"/proc/self/fd/{program.fileno()}", "--", "/bin/echo", "ran"],
                       1, "sudo", pass_fds=[program.fileno()])


def test_no_btf_is_one_line_and_the_command_does_not_run():
    assert_refused(["unshare", "--mount", "--propagation", "private", "sh", "-c",
                    'mount -t tmpfs none /sys/kernel/btf && exec "$0" -- echo ran',
                    harness.LOCKPROF], 1, "CONFIG_DEBUG_INFO_BTF")
