"""Rules for every test: live tests need BPF and run in a sandbox, and in CI none may be skipped."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent
LIVE = TESTS / "live"
REAL = TESTS / "real"
# Each boot takes long, so `make test-guests` leaves the other kernels to `make test-vm`.
USUAL_KERNELS = ["6.1"]

collect_ignore = ["real"]  # `make test-real` names its files

sys.path[:0] = [str(TESTS), str(LIVE)]
pytest.register_assert_rewrite("shops")

import harness  # noqa: E402
import sandbox  # noqa: E402


def traces_here(config):
    """Whether any of the paths that were asked for has tests that load BPF on this machine."""
    paths = [Path(argument.split("::")[0]).resolve() for argument in config.args]
    return any(path == TESTS or {LIVE, REAL} & {path, *path.parents} for path in paths)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session):
    if hasattr(session.config, "workerinput") or not traces_here(session.config):
        return
    trial = subprocess.run([harness.built(harness.LOCKPROF), "-q", "--offcpu", "--", "true"],
                           capture_output=True, text=True)
    if trial.returncode:
        pytest.exit(f"{trial.stderr.strip()}. make test-quick runs the tests that load no BPF.", 1)
    sandbox.enter()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        kernel = item.callspec.params.get("kernel") if hasattr(item, "callspec") else None
        if kernel or item.path.parent == TESTS / "vm":
            item.add_marker("guest")
        if kernel and kernel not in USUAL_KERNELS:
            item.add_marker("left_to_test_vm")


def fail_if_skipped_in_ci(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[-1] if isinstance(report.longrepr, tuple) else report.longrepr
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure when CI=true. {reason}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    fail_if_skipped_in_ci((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_if_skipped_in_ci((yield).get_result())
