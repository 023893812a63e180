"""The locks of glibc, musl and C++, and sysbench's."""

from pathlib import Path

import pytest

from answers import compile_to, holder, idle_types, ranked_functions, trace, waiter
from harness import lockprof

PROGRAMS = Path(__file__).parent / "programs"
# The programs' idle threads wait for 400 ms or more at a time, and their locks are held for 2 ms.
IDLE_NS = 350_000_000


@pytest.fixture(scope="module", params=["gcc", "gcc -static", "musl-gcc", "musl-gcc -static"])
def libc_locks(request, tmp_path_factory):
    return compile_to(tmp_path_factory.mktemp("libc") / "libc_locks", *request.param.split(),
                      "-O2", "-g", "-pthread", PROGRAMS / "libc_locks.c")


@pytest.fixture(scope="module")
def std_locks(tmp_path_factory):
    return compile_to(tmp_path_factory.mktemp("std") / "std_locks", "g++", "-std=c++20", "-O2",
                      "-g", "-pthread", PROGRAMS / "std_locks.cc")


def with_compilers(*compilers):
    return pytest.mark.parametrize("libc_locks", compilers, indirect=True)


def test_mutex_ranks_and_idle_threads_do_not(libc_locks):
    report = trace(libc_locks, "mutex")
    lock = report["locks"][0]
    assert (lock["type"], lock["name"]) == ("pthread_mutex", "table.lock")
    assert waiter(lock, "look_up", "rebuild") == "look_up"
    assert holder(lock, "look_up", "rebuild") == "rebuild"
    assert not ranked_functions(report, IDLE_NS)
    idle = {wait["type"]: waiter(wait, "await_job", "await_ticket")
            for wait in report["idle_waits"] if (wait["wait_max_ns"] or 0) > IDLE_NS}
    assert idle == {"condvar": "await_job", "posix_sem": "await_ticket"}


def test_thread_that_waits_on_a_glib_queue_is_idle():
    report = trace("/usr/bin/python3", "-c", "import ctypes\n"
                   "glib = ctypes.CDLL('libglib-2.0.so.0')\n"
                   "glib.g_async_queue_new.restype = ctypes.c_void_p\n"
                   "queue = ctypes.c_void_p(glib.g_async_queue_new())\n"
                   "glib.g_async_queue_timeout_pop(queue, 400_000)")
    assert not ranked_functions(report, IDLE_NS)
    assert report["idle_waits"][0]["wait_total_ns"] > IDLE_NS


@with_compilers("musl-gcc")
def test_musl_rwlock(libc_locks):
    lock = trace(libc_locks, "rwlock")["locks"][0]
    assert (lock["type"], lock["name"]) == ("pthread_rwlock", "table.index_lock")
    assert waiter(lock, "read_index", "write_index") == "read_index"
    assert holder(lock, "read_index", "write_index") == "write_index"


@pytest.mark.parametrize("libc_locks, scene, name", [
    ("gcc", "stdout", "stdout"),
    ("gcc", "file", "stream in write_line"),
    ("musl-gcc -static", "stdout", "stdout"),
], indirect=["libc_locks"])
def test_stdio(libc_locks, scene, name):
    lock = trace(libc_locks, scene)["locks"][0]
    assert (lock["type"], lock["name"]) == ("stdio", name)
    assert waiter(lock, "write_line", "write_record") == "write_line"
    assert holder(lock, "write_line", "write_record") == "write_record"


@pytest.mark.parametrize("libc_locks, debug_dirs, name", [
    ("gcc", "/usr/lib/debug", "main_arena.mutex"),
    ("musl-gcc", "", "malloc arena in allocate"),
], indirect=["libc_locks"])
def test_malloc_is_one_lock_whichever_call_takes_it(libc_locks, debug_dirs, name, monkeypatch):
    monkeypatch.setenv("LOCKPROF_DEBUG_DIRS", debug_dirs)
    report = trace("env", "MALLOC_ARENA_MAX=1", libc_locks, "malloc")
    lock, *others = [lock for lock in report["locks"] if lock["layer"] == "user"]
    assert (lock["type"], lock["name"]) == ("malloc", name)
    assert waiter(lock, "allocate", "grow_heap") == "allocate"
    assert holder(lock, "allocate", "grow_heap") in ("allocate", "grow_heap")
    assert lock["address"] not in [other["address"] for other in others]


@pytest.mark.parametrize("member, kind", [("plain", "pthread_mutex"),
                                          ("timed", "pthread_mutex"),
                                          ("shared", "pthread_rwlock")])
def test_cpp_lock_ranks_and_futures_latches_and_atomic_waits_do_not(std_locks, member, kind):
    report = trace(std_locks, member)
    lock = report["locks"][0]
    assert (lock["type"], lock["name"]) == (kind, f"shop::registry.{member}")
    assert waiter(lock, "shop::look_up", "shop::rebuild") == "shop::look_up"
    assert holder(lock, "shop::look_up", "shop::rebuild") == "shop::rebuild"
    assert not ranked_functions(report, IDLE_NS)
    assert {"park", "condvar"} <= idle_types(report)


@pytest.mark.parametrize("arguments, count", [
    ("threads --thread-locks=2 --time=1", 2),
    # Long enough to outweigh the mutex of the barrier at which the threads start.
    ("mutex --mutex-num=1 --mutex-locks=4000000 --mutex-loops=0", 1),
])
def test_stripped_sysbench_has_its_mutexes_named_by_place(arguments, count):
    locks = trace("sysbench", "--threads=8", *arguments.split(), "run")["locks"][:count]
    assert len({lock["address"] for lock in locks}) == count
    for lock in locks:
        assert lock["type"] == "pthread_mutex"
        assert lock["name"].startswith("mutex in sysbench+0x")
        assert waiter(lock, "pthread_mutex_lock") == "pthread_mutex_lock"
        assert holder(lock, "pthread_mutex_unlock") == "pthread_mutex_unlock"


@with_compilers("musl-gcc -static")
def test_text_leaves_out_the_insides_of_a_static_libc(libc_locks):
    words = " ".join(lockprof("--", libc_locks, "mutex")[0].split())
    assert "waiters 100% look_up (libc_locks.c:" in words
    assert "asleep: usleep < rebuild (libc_locks.c:" in words
