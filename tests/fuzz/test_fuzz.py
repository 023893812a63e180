"""A brief, seeded pass of each fuzz target. `make fuzz` runs them for longer."""

import os
import subprocess

import pytest

import fuzzing
from harness import BUILD, ROOT

RUNS = 500


@pytest.fixture(scope="module", autouse=True)
def fuzzers():
    subprocess.run(["make", "-s", f"-j{os.cpu_count()}", f"BUILD={BUILD}", "fuzzers"], cwd=ROOT,
                   env={**os.environ, "MAKEFLAGS": ""}, check=True)


@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_mutated_input_does_no_harm(target, tmp_path):
    passed, log = fuzzing.run(target, tmp_path, "-seed=1", f"-runs={RUNS}")
    assert passed and f"Done {RUNS} runs" in log, log[-8000:]
