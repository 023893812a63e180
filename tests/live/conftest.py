"""Programs that several files of tests run."""

import pytest

import harness


@pytest.fixture(scope="session")
def incidents(tmp_path_factory):
    return harness.compile_with_harness("incidents", tmp_path_factory.mktemp("incidents"))


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    return harness.compile_with_harness("service", tmp_path_factory.mktemp("service"))
