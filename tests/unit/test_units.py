"""Runs the C unit tests: each case of a GLib test program is a test here."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, TIMEOUT_S

PROGRAMS = BUILD / "tests" / "unit"


def run(name, *args):
    return subprocess.run([PROGRAMS / name, *args], stdin=subprocess.DEVNULL, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace",
                          timeout=TIMEOUT_S)


def cases():
    """A program that is missing, or lists no cases, is run whole and fails there."""
    for source in sorted(Path(__file__).parent.glob("test_*.c")):
        name = source.stem
        listing = run(name, "-l").stdout if (PROGRAMS / name).exists() else ""
        paths = re.findall(r"^(?:# )?(/.*)", listing, re.M)
        for path in paths or [""]:
            yield pytest.param(name, path, id=name + path)


@pytest.mark.parametrize("name, path", cases())
def test_case_passes(name, path):
    assert (PROGRAMS / name).exists(), f"{name} is not built: run `make unit-tests`"
    result = run(name, *(["-p", path] if path else []))
    assert result.returncode == 0, result.stdout
    verdicts = [line for line in result.stdout.splitlines() if line.startswith("ok ")]
    assert verdicts, f"no case ran:\n{result.stdout}"
    for verdict in verdicts:
        if "# SKIP" in verdict:
            pytest.skip(verdict)
