"""Functions and variables are named as their source spells them."""

import re

import pytest

from scenes import build, copy, examine, extents, functions, functions_from, line_of, tool

PATHS = ["cache.shards[3].lock", "cache.resize", "accounts[1].lock", "grid[299][7]", "held"]
CXX_BUILDS = ["g++ -std=c++17 -O2 -g", "clang++ -std=c++17 -O2 -g -fdebug-types-section"]


@pytest.mark.parametrize("compiler", [
    "gcc -O2 -g", "gcc -O3 -flto -g", "clang -O2 -g", "clang -O3 -flto -g -fuse-ld=lld",
    "gcc -O2 -g -no-pie -fno-pie", "gcc -O2 -g -static", "gcc -O2 -g -fuse-ld=mold",
    "gcc -O2 -gdwarf-4 -gz=zlib-gnu -fuse-ld=gold",
])
def test_any_word_of_a_lock_gives_its_path(compiler):
    with examine(build("waits.c", compiler)) as probe:
        for path in PATHS:
            for offset in (0, 12):
                found = probe.variable(path, offset)
                assert (found["name"], found["address"]) == (path, probe.scene.told[path])
        found = probe.variable("accounts[1].lock")
        assert (found["symbol"], found["line"]) == ("accounts", line_of("accounts"))
        assert found["file"].endswith("waits.c")
        assert probe.variable("cache.generation")["name"] == "cache.generation"
        assert probe.variable("local_lock")["name"] == "tell_variables::local_lock"
        assert probe.variable("heap") is None


def test_without_dwarf_a_lock_is_a_symbol_and_offset():
    with examine(build("waits.c", "gcc -O2")) as probe:
        assert probe.variable("accounts[1].lock")["name"] == "accounts+0x38"
        assert probe.variable("held")["name"] == "held"
        assert probe.variable("local_lock")["name"] == "local_lock"


@pytest.mark.parametrize("compiler", CXX_BUILDS)
def test_cxx_locks_templates_and_lambdas(compiler):
    with examine(build("registry.cc", compiler)) as probe:
        for path in set(probe.scene.told) - {"reader"}:
            assert probe.variable(path, 4)["name"] == path
        *_, lock, guard, closure, visit, reader = functions(probe.stack("reader"), "registry")
    assert lock == "std::mutex::lock()"
    assert guard == "std::lock_guard<std::mutex>::lock_guard(std::mutex&)"
    assert closure in ("reader::{lambda}::operator()", "reader(void*)::$_0::operator()() const")
    assert visit.startswith("ns::Registry::visit<reader(void*)::")
    assert reader == "reader(void*)"


def test_rust_and_cloned_symbols_are_demangled():
    with examine(build("names.c", "gcc -O2")) as probe:
        assert functions(probe.stack("main"), "names") == [
            "shop::cache::Cache<T>::get", "shop::cache::flush", "shop::main",
            "ns::Table::find(int)", "main.worker.func1", "_ZN9short", "a",
            f"f({', '.join(['Item'] * 300)})", "main", "_start"]


def test_stripped_go_is_named_by_its_own_table():
    with examine(build("go_table.c", "gcc -O2 -s")) as probe:
        stack = probe.stack("main")
    assert stack["whole"]
    assert functions_from(stack, "pause")[:4] == ["pause", "main.(*Pool).park", "main.run", None]


def test_static_function_of_a_stripped_library_is_an_offset(tmp_path):
    library = copy(build("library.c", "gcc -O2 -shared -fPIC -fno-toplevel-reorder"), tmp_path)
    symbols = extents(library)
    assert 0 <= symbols["concealed"].start - symbols["exported"].stop < 16
    tool("strip", library)
    with examine(build("library.c", "gcc -O2 -DLOADER"), library) as probe:
        stack = probe.stack("main")
        assert re.search("some functions have no name in [^:]*library", probe.warnings())
    assert stack["whole"]
    assert functions_from(stack, "pause")[:4] == ["pause", None, "exported", "main"]
    concealed = stack["frames"][functions(stack).index("pause") + 1]
    assert concealed["module"] == "library"
    assert concealed["offset"] in symbols["concealed"]
