"""Rules for every test: live tests need root, and in CI no test may be skipped."""

import os
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent
LIVE = TESTS / "live"
REAL = TESTS / "real"
# Each boot takes long, so `make test` leaves the other kernels to `make test-vm`.
USUAL_KERNELS = ["6.1"]

collect_ignore = ["real"]  # `make test-real` names its files

sys.path[:0] = [str(TESTS), str(LIVE)]
pytest.register_assert_rewrite("shops")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        kernel = item.callspec.params.get("kernel") if hasattr(item, "callspec") else None
        if kernel and kernel not in USUAL_KERNELS:
            item.add_marker("left_to_test_vm")


def pytest_runtest_setup(item):
    if {LIVE, REAL} & set(item.path.resolve().parents) and os.geteuid() != 0:
        pytest.fail("live tests load BPF programs, which needs root: run `sudo make test`",
                    pytrace=False)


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
