"""Locks and idle threads in Rust."""

import subprocess
from pathlib import Path

import pytest

from answers import (check_cache_and_index, compile_to, holder, idle_types, ranked_functions, trace,
                     waiter)

PROGRAMS = Path(__file__).parent / "programs"
# The programs' idle threads wait for 500 ms or more at a time, and their locks are held for 2 ms.
IDLE_NS = 450_000_000


@pytest.fixture(scope="module", params=["-O -g", "-O", "-g", "-O -Cstrip=debuginfo"])
def rust_shop(request, tmp_path_factory):
    return compile_to(tmp_path_factory.mktemp("rust") / "shop", "rustc", *request.param.split(),
                      PROGRAMS / "shop.rs")


@pytest.mark.parametrize("scene, name, waits, holds", [
    ("mutex", "shop::TABLE", "shop::look_up", "shop::rebuild"),
    ("rwlock", "shop::INDEX", "shop::read_index", "shop::write_index"),
])
def test_rust_lock_ranks_and_channels_and_parked_threads_do_not(rust_shop, scene, name, waits,
                                                                holds):
    report = trace(rust_shop, scene)
    lock = report["locks"][0]
    assert (lock["type"], lock["name"]) == (f"rust_{scene}", name)
    assert waiter(lock, waits, holds) == waits
    assert holder(lock, waits, holds) == holds
    assert not ranked_functions(report, IDLE_NS)
    assert {"park", "condvar"} <= idle_types(report)


def test_parking_lot_locks_rank_apart_and_its_condvar_does_not(tmp_path):
    (tmp_path / "Cargo.toml").write_text(f"""
        package = {{ name = "shop", version = "0.1.0", edition = "2021" }}
        bin = [{{ name = "shop", path = "{PROGRAMS / 'parking_lot.rs'}" }}]
        dependencies = {{ parking_lot = "0.12" }}""")
    (tmp_path / ".cargo").mkdir()
    (tmp_path / ".cargo/config.toml").write_text("""
        source.crates-io.replace-with = "debian"
        source.debian.directory = "/usr/share/cargo/registry" """)
    subprocess.run(["cargo", "build", "--offline", "--release"], cwd=tmp_path, check=True)
    report = check_cache_and_index(str(tmp_path / "target/release/shop"), lock_type="parking_lot")
    assert {"park", "condvar"} <= idle_types(report)
