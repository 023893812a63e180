"""asyncio on other versions of Python than the host's, under uvloop, and in aiohttp."""

import json
from pathlib import Path

import pytest

import shops
import test_asyncio
from harness import lockprof
from serving import free_port
from test_asyncio import BAZAAR, look_at
from test_versions import PYTHONS, install, python_of

SERVER = Path(__file__).parent / "programs/aiohttp_server.py"


class TestPython(test_asyncio.AsyncioChecks):
    @pytest.fixture(scope="class", params=PYTHONS)
    def python(self, request):
        return python_of(request, request.param)


@pytest.fixture(scope="module")
def python():
    return install("aiohttp", "python=3.13", "uvloop") / "bin/python"


def test_tasks_are_listed_under_uvloop(python):
    """Its sock_recv() is compiled, and has no frame."""
    test_asyncio.check_zoo(look_at(python, BAZAAR, "zoo", "uvloop"), recv="future")


def test_busy_uvloop_keeps_ready_tasks_waiting(python):
    look = look_at(python, BAZAAR, "stuck", "uvloop")
    assert look.each("thread") == dict.fromkeys(["main", "woken", "new"], look.facts["thread"])


def test_lock_has_the_programs_own_total_under_uvloop(python):
    test_asyncio.check_lock(python, "lock", "asyncio_lock", "uvloop")


def test_semaphore_is_a_pool(python):
    test_asyncio.check_lock(python, "semaphore", "pool")


def test_aiohttp_has_the_stacks_that_asyncio_gives(python):
    look = look_at(python, SERVER, free_port())
    assert len(look.tasks) >= 4
    look.check_stacks()


def test_idle_aiohttp_gets_an_all_clear(python):
    with shops.ready(python, SERVER, free_port()) as server:
        report = json.loads(lockprof("--json", "-d", "2", "-p", str(server.pid))[0])
    assert report["verdict"]["kind"] == "idle", report["verdict"]
