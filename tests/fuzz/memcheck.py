"""The offline commands under valgrind's memcheck. `make test-valgrind` runs this file."""

import gzip
import os
import subprocess

import pytest

import fuzzing
from harness import LOCKPROF, built

FOUND_A_FAULT = 99
FORMATS = ["json", "csv", "folded", "svg", "html", "pprof", "callgrind", "dot"]
SUCCEEDING = [
    *(f"report {mode} --{form} -o out" for mode in ("locks", "wall") for form in FORMATS),
    "report locks", "report wall", "report offcpu --wakers", "report locks --timeline -o out",
    "report locks -v --hist --holders --idle", "report locks --by caller -i 1",
    "report locks --from 1 --to 2 -L cache.lock",
    "diff locks locks", "diff locks locks --json", "diff locks locks --svg", "diff wall wall",
    "flamegraph stacks", "flamegraph stacks.gz --unit us", "flamegraph pairs",
    "generate man", "generate bash", "generate zsh", "--help",
]
REFUSED = {"report stacks": 1, "report damaged": 1, "diff locks wall": 1, "flamegraph locks": 1,
           "report locks --from x": 2, "report locks --fail-on-deadlock": 3}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    files = {mode: fuzzing.recording(mode) for mode in ("locks", "offcpu", "wall")}
    files["damaged"] = files["locks"].replace(b"exclusive", b"excessive")
    files["stacks"] = fuzzing.FOLDED.encode()
    files["stacks.gz"] = gzip.compress(fuzzing.FOLDED.encode("utf-16"))
    files["pairs"] = b"a;b 1 2\na;c 3 0\n"
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize("line", [*SUCCEEDING, *REFUSED])
def test_no_bad_access_and_no_leak(inputs, line):
    result = subprocess.run(
        ["valgrind", "-q", f"--error-exitcode={FOUND_A_FAULT}", "--leak-check=full",
         "--errors-for-leak-kinds=definite,indirect,possible", built(LOCKPROF), *line.split()],
        cwd=inputs, env={**os.environ, "G_SLICE": "always-malloc", "G_DEBUG": "fatal-warnings"},
        capture_output=True, text=True, errors="replace")
    assert result.returncode == REFUSED.get(line, 0), result.stderr
