"""Runs the bundled workloads under lockprof, and reads the report and the workload's truth."""

import contextlib
import fcntl
import json
import os
import select
import shlex
import signal
import subprocess
import tempfile
import termios
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator, Optional, Sequence

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LOCKPROF_BUILD", ROOT / "build")).resolve()
LOCKPROF = BUILD / "lockprof"
TIMEOUT_S = 60
# Whether a default budget samples a scene depends on the machine's load, so a trace gets this one.
# It runs the programs of a default budget, which one of 100% does not, and keeps the hooks.
HOOKED = ["--budget", "90%"]
# Among a test's options, this leaves the budget as a user has it. It is not passed on.
DEFAULT_BUDGET = "(the default budget)"
SETTLE_THE_BUDGET = {DEFAULT_BUDGET, "--budget", "--exact", "--max-events", "--offcpu", "--oncpu",
                     "--holds", "--lock-order", "--fail-on-inversion", "--switch-on",
                     "--switch-off"}
STACK_ROOTS = {"main", "start_thread", "clone", "__clone", "clone3", "__clone3"}

Json = dict[str, Any]
Stack = list[Json]
Truth = dict[str, str]


class RunError(Exception):
    """A program is missing, failed or did not finish."""


@dataclass
class Run:
    """One traced run of a workload."""

    workload: str
    output: str
    truths: list[Truth]
    stderr: str
    report: Json

    def facts(self, kind: str) -> list[Truth]:
        """The truth lines whose first key is `kind`, in the order printed."""
        return [truth for truth in self.truths if next(iter(truth)) == kind]

    def function(self, stack: Stack) -> Optional[str]:
        """The innermost function of a stack that is the workload's own."""
        return next((f["function"] for f in stack if f["module"] == self.workload), None)


def functions(stack: Stack) -> list[str]:
    return [frame["function"] for frame in stack if frame["function"]]


def is_whole(stack: Stack) -> bool:
    """Without libc6-dbg, a thread starts at two unnamed libc frames: start_thread and clone."""
    names = functions(stack)
    if "[truncated]" in names:
        return False
    if STACK_ROOTS.intersection(names):
        return True
    in_libc = [(frame["module"] or "").startswith("libc.so") for frame in stack]
    return in_libc[-3:] == [False, True, True] and not stack[-3]["kernel"]


def parse_truth(text: str) -> list[Truth]:
    return [dict(fact.split("=", 1) for fact in shlex.split(line)[1:])
            for line in text.splitlines() if line.startswith("truth: ")]


def workload_names() -> list[str]:
    return sorted(source.stem for source in (ROOT / "workloads").glob("*.c"))


def built(program: Path) -> str:
    if not program.is_file():
        raise RunError(f"{program} is not built: run `make`, or set LOCKPROF_BUILD")
    return str(program)


def compile_with_harness(name: str, folder: Path) -> str:
    """Builds programs/NAME.c, which uses the workloads' harness."""
    program = folder / name
    # The length of the checkout's path must not decide what fits on a report's line.
    subprocess.run(["cc", "-O2", "-g", f"-ffile-prefix-map={ROOT}/=", "-D_GNU_SOURCE", "-pthread",
                    "-I", ROOT, "-o", program, ROOT / f"tests/live/programs/{name}.c",
                    *(ROOT / "workloads/harness").glob("*.c")], check=True)
    return str(program)


def workload_command(workload: str, *args: str, seconds: float = 1) -> list[str]:
    return [built(BUILD / "workloads" / workload), "-d", str(seconds), *args]


@contextlib.contextmanager
def started(command: Sequence[str]) -> Iterator["subprocess.Popen[str]"]:
    """Runs a command for the length of a `with` block, then kills it and its descendants."""
    # The build folder is on a disk more often than /tmp is, and fsync_holder needs one.
    with subprocess.Popen(command, cwd=BUILD, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True, errors="replace",
                          start_new_session=True) as process:
        try:
            yield process
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)


def with_budget(args: Sequence[str]) -> list[str]:
    """Adds HOOKED to the arguments of a trace, unless they settle its budget."""
    end = args.index("--") if "--" in args else len(args)
    is_settled = SETTLE_THE_BUDGET.intersection(str(arg).split("=")[0] for arg in args[:end])
    return [*(arg for arg in args[:end] if arg != DEFAULT_BUDGET), *([] if is_settled else HOOKED),
            *args[end:]]


def lockprof(*args: str, status: int = 0) -> tuple[str, str, str]:
    """Runs lockprof with `-o FILE`. Returns the file's text, standard output and standard error."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "report"
        command = [built(LOCKPROF), "-o", str(output), *with_budget(args)]
        with started(command) as process:
            try:
                stdout, stderr = process.communicate(timeout=TIMEOUT_S)
            except subprocess.TimeoutExpired:
                raise RunError(f"{shlex.join(command)} ran for over {TIMEOUT_S} s") from None
        if process.returncode != status or not output.exists():
            raise RunError(f"{shlex.join(command)} should write a report and exit with {status}; "
                           f"it exited with {process.returncode}: {stderr.strip()}")
        return output.read_text(), stdout, stderr


def launch(workload: str, *args: str, options: Sequence[str] = (), seconds: float = 1,
           form: str = "--json", status: int = 0) -> Run:
    """Traces a workload from start to end. `report` is empty unless `form` is --json."""
    command = workload_command(workload, *args, seconds=seconds)
    output, stdout, stderr = lockprof(form, *options, "--", *command, status=status)
    truths = parse_truth(stdout)
    if not truths:
        raise RunError(f"{workload} printed no truth: {stderr.strip()}")
    return Run(workload, output, truths, stderr, json.loads(output) if form == "--json" else {})


def read_until_ready(process: "subprocess.Popen[str]") -> str:
    assert process.stdout and process.stderr
    text = ""
    for line in process.stdout:
        if line == "ready\n":
            return text
        text += line
    raise RunError(f"the workload ended before it was ready: {process.stderr.read().strip()}")


def await_threads(process: "subprocess.Popen[str]", count: int) -> list[int]:
    """Returns the ids of the threads other than the main one, once there are `count` of them."""
    while True:
        tids = {int(task.name) for task in Path(f"/proc/{process.pid}/task").iterdir()}
        if len(tids) > count:
            return sorted(tids - {process.pid})
        if process.poll() is not None:
            raise RunError(f"{process.args!r} ended before it had {count} threads")
        time.sleep(0.01)


class Terminal:
    """lockprof as the foreground job of a terminal. Its standard output goes to a file."""

    def __init__(self, process: "subprocess.Popen[bytes]", master: int, output: Path):
        self.process = process
        self.master = master
        self.output = output
        self.screen = ""

    def read(self, timeout_s: float) -> bool:
        """Adds to `screen`. False if nothing came, or if all have closed the terminal."""
        try:
            if not select.select([self.master], [], [], timeout_s)[0]:
                return False
            self.screen += os.read(self.master, 65536).decode(errors="replace")
        except OSError:
            return False
        return True

    def expect(self, text: str) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while text not in self.screen:
            if time.monotonic() > deadline or not self.read(TIMEOUT_S):
                raise RunError(f"the terminal should show {text!r}: {self.screen!r}")

    def press_ctrl_c(self) -> None:
        os.write(self.master, b"\x03")

    def finish(self, status: int = 0) -> str:
        """Waits for lockprof's exit, and returns its standard output."""
        self.process.wait(TIMEOUT_S)
        while self.read(0):
            pass
        if self.process.returncode != status:
            raise RunError(f"lockprof should exit with {status}; it exited with "
                           f"{self.process.returncode}: {self.screen!r}")
        return self.output.read_text()


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # ignored if the tests run in the background


@contextlib.contextmanager
def tracing(*args: str) -> Iterator[Terminal]:
    """Starts lockprof on a terminal. The block begins once the progress line shows."""
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, (24, 120))
    with tempfile.NamedTemporaryFile() as output, subprocess.Popen(
            [built(LOCKPROF), *with_budget(args)], cwd=BUILD, env={**os.environ, "TERM": "xterm"},
            stdin=slave, stdout=output, stderr=slave, start_new_session=True,
            preexec_fn=_take_terminal) as process:
        os.close(slave)
        try:
            terminal = Terminal(process, master, Path(output.name))
            terminal.expect("tracing")
            yield terminal
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
            os.close(master)


def attach(workload: str, *args: str, options: Sequence[str] = (), seconds: float = 1,
           status: int = 0) -> Run:
    """Attaches to a workload once it has printed "ready". The truth is what came before that."""
    with started(workload_command(workload, *args, seconds=TIMEOUT_S)) as process:
        truths = parse_truth(read_until_ready(process))
        output, _, stderr = lockprof("--json", "-p", str(process.pid), "-d", str(seconds),
                                     *options, status=status)
    return Run(workload, output, truths, stderr, json.loads(output))
