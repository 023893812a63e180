"""Builds and starts the programs in programs/, and asks probe.c what it makes of them."""

import atexit
import contextlib
import functools
import json
import os
import select
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Iterator, Sequence

from harness import BUILD, TIMEOUT_S

PROGRAMS = Path(__file__).resolve().parent / "programs"
PROBE = BUILD / "tests" / "symbols" / "probe"
SCRATCH = Path(tempfile.mkdtemp(prefix="lockprof-symbols-"))
atexit.register(shutil.rmtree, SCRATCH)

Stack = dict[str, Any]


def tool(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, text=True,
                          stdout=subprocess.PIPE, timeout=TIMEOUT_S).stdout


@functools.cache
def build(source: str, compiler: str = "gcc -O2 -g") -> Path:
    """The result is shared between tests: change only a copy()."""
    program = Path(tempfile.mkdtemp(dir=SCRATCH)) / Path(source).stem
    tool(*compiler.split(), "-D_GNU_SOURCE", "-fomit-frame-pointer", "-pthread",
         PROGRAMS / source, "-o", program)
    return program


def copy(program: Path, folder: Path) -> Path:
    return Path(shutil.copy(program, folder))


def split(program: Path, debug: Path) -> None:
    """Moves the program's symbols and DWARF to another file."""
    debug.parent.mkdir(parents=True, exist_ok=True)
    tool("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug)
    tool("strip", program)


def build_id(program: Path) -> str:
    return tool("readelf", "-n", program).split("Build ID: ")[1].split()[0]


def extents(program: Path) -> dict[str, range]:
    rows = (line.split() for line in tool("nm", "-S", program).splitlines())
    return {row[3]: range(int(row[0], 16), int(row[0], 16) + int(row[1], 16))
            for row in rows if len(row) == 4}


def line_of(mark: str, source: str = "waits.c") -> int:
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"@{mark} " in line)


def functions(stack: Stack, module: str | None = None) -> list[str | None]:
    return [frame["function"] for frame in stack["frames"] if module in (None, frame["module"])]


def functions_from(stack: Stack, function: str) -> list[str | None]:
    """From glibc 2.41, a call that can be cancelled has nameless frames inside it."""
    return functions(stack)[functions(stack).index(function):]


def frame_of(stack: Stack, function: str) -> dict[str, Any]:
    assert function in functions(stack)
    return stack["frames"][functions(stack).index(function)]


class Scene:
    """A running program, with the threads and addresses that it has told of."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.pid = process.pid
        self.told: dict[str, int] = {}
        assert process.stdout
        while (line := process.stdout.readline()) != "ready\n":
            name, value = line.rsplit(maxsplit=1)
            self.told[name] = int(value)

    def wait_for(self, tid: int, state: str) -> int:
        deadline = time.monotonic() + TIMEOUT_S
        while Path(f"/proc/{tid}/stat").read_text().rpartition(") ")[2][0] != state:
            assert time.monotonic() < deadline, f"thread {tid} never reached state {state}"
            time.sleep(0.001)
        return tid

    def end(self) -> None:
        self.process.kill()
        self.process.wait()


class Probe:
    def __init__(self, process: subprocess.Popen[str], scene: Scene) -> None:
        self.process = process
        self.scene = scene

    def ask(self, *words: object) -> Any:
        assert self.process.stdin and self.process.stdout
        print(*words, file=self.process.stdin, flush=True)
        assert select.select([self.process.stdout], [], [], TIMEOUT_S)[0], f"{words} hangs"
        answer = self.process.stdout.readline()
        assert answer, f"{words} crashed with status {self.process.wait()}"
        return json.loads(answer)

    def unwind(self, actor: str) -> None:
        self.ask("unwind", self.scene.wait_for(self.scene.told[actor], "S"))

    def stack(self, actor: str) -> Stack:
        self.unwind(actor)
        return self.ask("stacks")[0]

    def variable(self, told: str, offset: int = 0) -> Any:
        return self.ask("variable", self.scene.told[told] + offset)

    def warnings(self) -> str:
        return "\n".join(self.ask("warnings"))


@contextlib.contextmanager
def running(*command: object) -> Iterator[Scene]:
    with subprocess.Popen([str(word) for word in command], text=True,
                          stdout=subprocess.PIPE) as process:
        try:
            yield Scene(process)
        finally:
            process.kill()


@contextlib.contextmanager
def probing(scene: Scene, flags: Sequence[str] = (), **environment: str) -> Iterator[Probe]:
    """No debug folder is searched and no server is known, unless the test names one."""
    assert PROBE.exists(), "the probe is not built: run `make unit-tests`"
    environment = {**os.environ, "G_DEBUG": "fatal-warnings", "LOCKPROF_DEBUG_DIRS": "",
                   "DEBUGINFOD_URLS": "", **environment}
    with subprocess.Popen([PROBE, *flags], env=environment, text=True, errors="replace",
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            probe = Probe(process, scene)
            assert probe.ask("load", scene.pid)
            yield probe
            process.communicate(timeout=TIMEOUT_S)
            assert process.returncode == 0
        finally:
            process.kill()


@contextlib.contextmanager
def examine(*command: object, **settings: Any) -> Iterator[Probe]:
    with running(*command) as scene, probing(scene, **settings) as probe:
        yield probe
