"""The locks of Abseil, TBB, OpenMP and two allocators, and musl's broadcast."""

import functools
import subprocess
from pathlib import Path

import pytest

from answers import caller_share, check_cache_and_index, compile_to, trace, trace_with_truth

PROGRAMS = Path(__file__).parent / "programs"
# For each build: the library, its type of lock, and what to link with. Debian has no static TBB.
BUILDS = {
    "abseil": ("ABSEIL", "absl_mutex", "$(pkg-config --libs absl_synchronization)"),
    "abseil-static": ("ABSEIL", "absl_mutex",
                      "-static -Wl,--start-group $(pkg-config --libs absl_synchronization) "
                      "-Wl,--end-group"),
    "tbb": ("TBB", "tbb_mutex", "-ltbb"),
    "libgomp": ("OPENMP", "omp_lock", "-lgomp"),
    "libgomp-static": ("OPENMP", "omp_lock", "-static -lgomp"),
    "libomp": ("OPENMP", "omp_lock", "-l:libomp.so.5"),
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")

    @functools.cache
    def compiled(library):
        return compile_to(folder / f"{library}.o", "g++", "-std=c++17", "-O2", "-g", "-fopenmp",
                          f"-D{library}", "-c", PROGRAMS / "library_locks.cc")

    @functools.cache
    def linked(build):
        library, _, flags = BUILDS[build]
        subprocess.run(f"g++ -pthread -o {build} {compiled(library)} {flags}", shell=True,
                       cwd=folder, check=True)
        return str(folder / build)

    return linked


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.alone
def test_two_locks_are_two_rows_with_their_own_totals_and_holders(program, build):
    check_cache_and_index(program(build), "locks", lock_type=BUILDS[build][1])


@pytest.mark.parametrize("build", ["tbb", "libgomp", "libgomp-static", "libomp"])
@pytest.mark.alone
def test_busy_pool_that_shares_nothing_has_no_lock_of_note(program, build):
    report = trace(program(build), "pool")
    ranked_ns = sum(lock["wait_total_ns"] for lock in report["locks"] if lock["layer"] == "user")
    # Six threads run for a second.
    assert ranked_ns < 0.02 * 6e9
    assert not any(lock["inferred"] for lock in report["locks"])


@pytest.mark.parametrize("library", ["libjemalloc.so", "libjemalloc.a",
                                     "libtcmalloc_minimal.so", "libtcmalloc_minimal.a"])
def test_allocator_is_plumbing_and_its_lock_is_malloc(library, tmp_path):
    allocate = compile_to(tmp_path / "allocate", "gcc", "-O2", "-g", "-pthread",
                          PROGRAMS / "allocate.c", f"-l:{library}", "-lstdc++", "-lm")
    report = trace("env", "MALLOC_CONF=narenas:1", allocate)
    lock = next(lock for lock in report["locks"] if lock["layer"] == "user")
    assert lock["type"] == "malloc"
    assert caller_share(lock["waiters"], "wait_ns", "build_response") > 0.99
    assert caller_share(lock["holders"], "blame_ns", "build_response") > 0.99


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_waiters_that_musl_requeues_wait_for_the_mutex(flags, tmp_path):
    report, truth = trace_with_truth(compile_to(tmp_path / "broadcast", "musl-gcc", "-O2", "-g",
                                                *flags, PROGRAMS / "broadcast.c"))
    lock = report["locks"][0]
    assert (lock["type"], lock["name"]) == ("pthread_mutex", "topic_lock")
    assert 0.95 * truth["waited"] <= lock["wait_total_ns"] <= 1.05 * truth["waited"] + truth["lag"]
    assert caller_share(lock["holders"], "blame_ns", "consume") > 0.9
    assert not any(lock["inferred"] for lock in report["locks"])
