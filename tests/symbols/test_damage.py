"""Files that vanish, change or are corrupt cost at worst their own names."""

import os
import random
import re
import shutil

import pytest

from scenes import build, copy, examine, functions, probing, running, split, tool

NAMED = ["inner_step", "outer_step", "plain"]
ROUNDS = int(os.environ.get("LOCKPROF_MUTATIONS", "150"))


def put_other_build(path):
    shutil.copy(build("waits.c", "gcc -O0 -g"), path)


@pytest.mark.parametrize("replace", [lambda path: None, put_other_build, os.mkfifo],
                         ids=["nothing", "another build", "fifo"])
def test_program_replaced_before_tracing_keeps_its_names(tmp_path, replace):
    program = copy(build("waits.c"), tmp_path)
    with running(program) as scene:
        program.unlink()
        replace(program)
        with probing(scene) as probe:
            assert functions(probe.stack("plain"), "waits") == NAMED


def after_exit(folder, change):
    program = copy(build("waits.c"), folder)
    with examine(program) as probe:
        probe.unwind("plain")
        probe.scene.end()
        change(program)
        (stack,) = probe.ask("stacks")
        return functions(stack, "waits"), probe.variable("held"), probe.warnings()


@pytest.mark.parametrize("change", [os.unlink, lambda path: os.utime(path, (1, 1))],
                         ids=["deleted", "touched"])
def test_names_outlive_the_process(tmp_path, change):
    names, variable, _ = after_exit(tmp_path, change)
    assert (names, variable["name"]) == (NAMED, "held")


@pytest.mark.parametrize("change", [put_other_build, lambda path: os.truncate(path, 0)],
                         ids=["another build", "emptied"])
def test_program_overwritten_in_place_has_no_names(tmp_path, change):
    names, variable, warnings = after_exit(tmp_path, change)
    assert (names, variable) == ([None, None], None)
    assert "cannot read waits (deleted, overwritten" in warnings


def sections(path):
    rows = re.findall(r"\] (\.\S+) +(\S+) +\w{16} (\w+) (\w+)", tool("readelf", "-SW", path))
    return {name: range(int(start, 16), int(start, 16) + int(size, 16))
            for name, kind, start, size in rows if kind != "NOBITS" and int(size, 16)}


def test_truncated_program_gives_a_warning(tmp_path):
    program = copy(build("waits.c"), tmp_path)
    os.truncate(program, sections(program)[".debug_info"].start)
    with examine(program) as probe:
        stack = probe.stack("plain")
        assert f"of {program} (corrupt" in probe.warnings()
    assert stack["whole"] and "pthread_mutex_lock" in functions(stack)


@pytest.mark.parametrize("section, left", [
    (".debug_info", ["outer_step", "plain"]), (".debug_abbrev", ["outer_step", "plain"]),
    (".debug_line", NAMED), (".strtab", NAMED),
])
def test_destroyed_section_gives_a_warning_and_the_rest_is_used(tmp_path, section, left):
    program = copy(build("waits.c"), tmp_path)
    extent = sections(program)[section]
    with program.open("r+b") as file:
        file.seek(extent.start)
        file.write(b"\xfe" * len(extent))
    with examine(program) as probe:
        assert functions(probe.stack("plain"), "waits") == left
        assert f"of {program} (corrupt" in probe.warnings()


def mutate(generator, original, extents, min_bytes):
    data = bytearray(original)
    extent = generator.choice(extents)
    for _ in range(generator.choice([1, 4, 32])):
        at = generator.choice(extent)
        patch = generator.choice([generator.randbytes(1), b"\0", b"\xff" * 4, b"\x7f" * 8])
        data[at:at + len(patch)] = patch
    if generator.random() < 0.1:
        del data[generator.randrange(min_bytes, len(data)):]
    return data


def assert_survives(probe, actors, path, original, extents, min_bytes=1):
    """Each load forgets all files, so one running program serves for every mutation."""
    generator = random.Random(path.name)
    outcomes = set()
    for _ in range(ROUNDS):
        with path.open("r+b") as file:
            file.write(mutate(generator, original, extents, min_bytes))
            file.truncate()
        assert probe.ask("load", probe.scene.pid)
        for actor in actors:
            probe.unwind(actor)
        stacks = probe.ask("stacks")
        assert {"pthread_mutex_lock", "pause"} & set(functions(stacks[0], "libc.so.6"))
        variables = [probe.variable(name) for name in probe.scene.told]
        outcomes.add(repr((stacks, variables)))
    assert len(outcomes) > 5, "the mutations did not reach the probe"


def header_extents(data):
    return [range(64), range(64, 800), range(int.from_bytes(data[40:48], "little"), len(data))]


@pytest.mark.parametrize("source, compiler, actors", [
    ("waits.c", "gcc -O2 -g", ["plain", "jumper"]),
    ("waits.c", "clang -O2 -g", ["plain", "signalled"]),
    ("registry.cc", "g++ -std=c++17 -O2 -g", ["reader"]),
])
def test_mutated_debug_file(tmp_path, source, compiler, actors):
    program, debug = copy(build(source, compiler), tmp_path), tmp_path / "debug"
    split(program, debug)
    tool("objcopy", "--decompress-debug-sections", debug)
    tool("objcopy", f"--add-gnu-debuglink={debug}", program)
    original = debug.read_bytes()
    extents = [*sections(debug).values(), *header_extents(original)]
    with examine(program) as probe:
        assert_survives(probe, actors, debug, original,
                        extents + [sections(debug)[".debug_info"]] * 8)


def test_mutated_program(tmp_path):
    """The kernel forbids writing to a running program, but not to one that ld.so has mapped."""
    program = copy(build("waits.c"), tmp_path)
    original = program.read_bytes()
    extents = [*sections(program).values(), *header_extents(original)]
    with examine("/lib64/ld-linux-x86-64.so.2", program) as probe:
        for tid in os.listdir(f"/proc/{probe.scene.pid}/task"):
            probe.scene.wait_for(tid, "S")
        assert_survives(probe, ["plain", "jumper", "aligner"], program, original, extents,
                        min_bytes=sections(program)[".comment"].start)


def test_mutated_go_table(tmp_path):
    program = copy(build("go_table.c", "gcc -O2 -s"), tmp_path)
    original = program.read_bytes()
    with examine("/lib64/ld-linux-x86-64.so.2", program) as probe:
        assert_survives(probe, ["main"], program, original, [sections(program)[".gopclntab"]],
                        min_bytes=sections(program)[".comment"].start)
