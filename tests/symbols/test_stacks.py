"""Stacks are whole and truly named, whatever built the program."""

import pytest

from scenes import build, copy, examine, frame_of, functions, line_of, tool

SYSTEM_DEBUG = "/usr/lib/debug"
NO_CFI = "gcc -O2 -g -fno-asynchronous-unwind-tables"
BUILDS = [
    "gcc -O0 -g", "gcc -O2 -g", "gcc -O3 -flto -g",
    "clang -O0 -g", "clang -O2 -g", "clang -O3 -flto -g -fuse-ld=lld",
    "gcc -O2 -g -no-pie -fno-pie", "gcc -O2 -g -static", "gcc -O2 -g -static-pie",
    "gcc -O2 -gdwarf-4 -gz=zlib-gnu -fuse-ld=gold", "gcc -O2 -g -fuse-ld=mold",
    "gcc -O2 -g -fno-plt", "gcc -O2 -g -fcf-protection -Wl,-z,ibtplt,-z,now", NO_CFI,
]
LOCKED = ["inner_step", "outer_step"]
# For each thread of waits.c: the function of libc that it called, and its own frames, leaf first.
WAITS = {
    "plain": ("pthread_mutex_lock", LOCKED),
    "main": ("pthread_mutex_lock", LOCKED),
    "jumper": ("pthread_mutex_lock", ["ends_in_lock", "ends_in_jump"]),
    "quitter": ("pause", ["stop_for_ever", "ends_in_noreturn"]),
    "aligner": ("pthread_mutex_lock", [*LOCKED, "realigned"]),
    "timed": ("pthread_mutex_timedlock", ["lock_in_an_hour"]),
    "joiner": ("pthread_join", []),
    "sem_waiter": ("sem_wait", []),
    "once_waiter": ("pthread_once", []),
    "pi_waiter": ("pthread_mutex_lock", []),
    "robust_waiter": ("pthread_mutex_lock", []),
}


def assert_waits(probe, actors=tuple(WAITS)):
    for actor in actors:
        called, own = WAITS[actor]
        stack = probe.stack(actor)
        names = functions(stack)
        assert stack["whole"] and called in names, (actor, names)
        assert names[names.index(called) + 1:][:len(own) + 1] == [*own, actor]
        assert stack["learned"] == stack["depth"]


@pytest.mark.parametrize("compiler", BUILDS)
def test_waits_are_whole_and_named_without_libc_debug_file(compiler):
    with examine(build("waits.c", compiler)) as probe:
        assert_waits(probe)
        for actor, function in (("plain", "inner_step"), ("plain", "outer_step"),
                                ("jumper", "ends_in_lock"), ("quitter", "ends_in_noreturn")):
            frame = frame_of(probe.stack(actor), function)
            assert frame["file"].endswith("waits.c")
            assert (frame["line"], frame["inlined"]) == (line_of(function), "inner" in function)
        stack = probe.stack("signalled")
        names = functions(stack)
        assert stack["whole"]
        assert names[names.index("on_signal") + 1] == "[signal]"
        assert names[names.index("signalled") - 1] == "raise"


def test_libc_debug_file_names_every_frame():
    with examine(build("waits.c"), LOCKPROF_DEBUG_DIRS=SYSTEM_DEBUG) as probe:
        assert_waits(probe)
        for actor in WAITS:
            assert None not in functions(probe.stack(actor))
        assert frame_of(probe.stack("plain"), "start_thread")["file"].endswith("pthread_create.c")
        assert probe.warnings() == ""


def test_stripped_libc_gives_advice_once():
    with examine(build("waits.c")) as probe:
        assert functions(probe.stack("plain"))[0] is None
        assert "libc6-dbg" in probe.warnings()
        probe.stack("joiner")
        assert probe.warnings() == ""


@pytest.mark.parametrize("compiler", ["musl-gcc -O2 -g", "musl-gcc -O2 -g -static"])
def test_musl_unwinds_without_cfi(compiler):
    with examine(build("waits.c", compiler)) as probe:
        # musl's pthread_once leaves by a jump to code that has neither symbol nor CFI.
        assert_waits(probe, set(WAITS) - {"once_waiter"})


def test_code_with_no_tables_at_all_unwinds(tmp_path):
    program = copy(build("waits.c", NO_CFI), tmp_path)
    with examine(program) as probe:
        expected = probe.stack("plain")["depth"]
    tool("strip", program)
    with examine(program) as probe:
        stack = probe.stack("plain")
    assert (stack["whole"], stack["depth"]) == (True, expected)


def test_assembly_that_pushes_in_a_loop_unwinds_by_its_frame_pointer():
    with examine(build("busy.c", "gcc -O2"), "builtin") as probe:
        stack = probe.stack("interpreter")
    assert stack["whole"]
    assert functions(stack, "busy") == ["called_back", "builtin", "interpreter"]


@pytest.mark.parametrize("actor, entered", [("chooser", "either_way"), ("hooked", "hook_or_lock")])
def test_only_certain_tail_calls_are_restored(actor, entered):
    with examine(build("waits.c")) as probe:
        stack = probe.stack(actor)
    assert functions(stack, "waits") == [entered, actor]
    assert frame_of(stack, entered)["line"] == 0


def test_deep_recursion_keeps_the_leaf_end_and_is_cut():
    with examine(build("waits.c")) as probe:
        stack = probe.stack("recurser")
    assert (stack["whole"], stack["depth"]) == (False, 64)
    assert functions(stack, "waits") == LOCKED + ["recurse"] * 61


def test_process_whose_main_thread_has_exited():
    with examine(build("waits.c"), "exit") as probe:
        probe.scene.wait_for(probe.scene.pid, "Z")
        assert probe.ask("load", probe.scene.pid)
        assert_waits(probe, ["plain"])


@pytest.mark.parametrize("compiler", [
    "gcc -O0", "gcc -O2", "clang -O2 -fuse-ld=lld", "gcc -O2 -fuse-ld=mold", "gcc -O2 -fno-plt",
    "gcc -O2 -static", "musl-gcc -O2",
])
def test_every_instruction_unwinds_through_plt_vdso_and_unlock(compiler):
    with examine(build("busy.c", compiler)) as probe:
        probe.ask("step", probe.scene.told["looper"], 600)
        stacks = probe.ask("stacks")
    for stack in stacks:
        assert stack["whole"] and "looper" in functions(stack), stack
        assert not stack["spinning"]
    unlocking = [functions(stack) for stack in stacks if "pthread_mutex_unlock" in functions(stack)]
    assert {names[names.index("looper") - 1] for names in unlocking} == {"flush"}
    in_vdso = [functions(stack) for stack in stacks if stack["frames"][0]["module"] == "[vdso]"]
    assert {names[names.index("looper") - 1] for names in in_vdso} == {"read_clock"}


@pytest.mark.parametrize("compiler", ["gcc -O2", "clang -O2 -fuse-ld=lld", "gcc -O2 -fuse-ld=mold"])
def test_lazy_binding_unwinds_in_the_plt_and_is_cut_only_in_the_dynamic_linker(compiler):
    with examine("env", "LD_BIND_NOT=1", build("busy.c", compiler)) as probe:
        probe.ask("step", probe.scene.told["looper"], 6000)
        stacks = probe.ask("stacks")
    linking = [stack["frames"][-1]["module"].startswith("ld-linux") for stack in stacks]
    assert (False, True) in zip(linking, linking[1:])
    for stack, is_linking in zip(stacks, linking):
        assert bool(stack["whole"]) == ("looper" in functions(stack)) == (not is_linking), stack


@pytest.mark.parametrize("compiler", ["gcc -O2", "gcc -O2 -static", "gcc -O2 -static-pie"])
def test_spinning_is_flagged(compiler):
    with examine(build("busy.c", compiler), "spinner") as probe:
        for _ in range(100):
            probe.ask("step", probe.scene.told["spinner"], 100)
            stack = probe.ask("stacks")[-1]
            if functions(stack)[:2] == ["pthread_spin_lock", "spinner"]:
                break
    assert stack["spinning"] and stack["whole"]
