"""Programs that several files of tests run."""

import pytest

import harness
from answers import compile_to


@pytest.fixture(scope="session")
def orders(tmp_path_factory):
    return compile_to(tmp_path_factory.mktemp("orders") / "orders", "g++", "-std=c++17", "-O2",
                      "-g", "-pthread", harness.ROOT / "tests/live/programs/orders.cc")


@pytest.fixture(scope="session")
def incidents(tmp_path_factory):
    return harness.compile_with_harness("incidents", tmp_path_factory.mktemp("incidents"))


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    return harness.compile_with_harness("service", tmp_path_factory.mktemp("service"))
