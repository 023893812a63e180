"""The guest runner itself: whole-system tests are only as good as its reports."""

import base64
import gzip
import hashlib
import random
import subprocess

import pytest

import guest


@pytest.mark.parametrize("kernel", guest.KERNELS)
def test_each_kernel_boots_and_keeps_the_outputs_apart(kernel):
    result = guest.run("""
        uname -r; nproc; ls /sys/class/net
        grep -c tracefs /proc/mounts; grep -c cgroup2 /proc/mounts
        echo complaint >&2; echo '<3>from the kernel' >/dev/kmsg
        head -c 4000000 /dev/urandom >/out/noise; md5sum </out/noise >/out/sum
        exit 7""", kernel=kernel, cpus=3)
    release, *rest = result.stdout.splitlines()
    assert release.startswith(kernel.split("-")[0] + ".")
    assert ("-rt-" in release) == kernel.endswith("-rt")
    assert rest == ["3", "lo", "0", "1"]
    assert (result.status, result.stderr) == (7, "complaint\n")
    assert "from the kernel" in result.kernel_log
    assert len(result.files["noise"]) == 4000000
    assert hashlib.md5(result.files["noise"]).hexdigest() in result.files["sum"].decode()


@pytest.mark.parametrize("kernel, slow_path", [("7.3-pv", "__pv_queued_spin_lock_slowpath"),
                                               ("7.3", "native_queued_spin_lock_slowpath")])
def test_spinlocks_are_paravirtual_only_where_asked_for(kernel, slow_path):
    """The kernel's own tracer says where contention fires."""
    result = guest.run("""
        mount -t tracefs tracefs /sys/kernel/tracing
        mkdir /sys/kernel/tracing/instances/own; cd /sys/kernel/tracing/instances/own
        echo 'stacktrace:20 if flags == 1' >events/lock/contention_begin/trigger
        until grep -o '[a-z_]*queued_spin_lock_slowpath' trace; do
            kernel_spinlock -d 0.3 >/dev/null
        done""", kernel=kernel, cpus=4, timeout_s=60)
    assert set(result.stdout.split()) == {slow_path}
    assert ("PV spinlocks enabled" in result.kernel_log) == kernel.endswith("-pv")


@pytest.mark.left_to_test_vm
def test_the_command_runs_a_given_program_with_its_libraries(tmp_path):
    done = subprocess.run(
        [guest.__file__, "--file", "/bin/bash", "--out", tmp_path,
         "./bash -c 'echo ${BASH##*/}; echo kept >/out/note; exit 3'"],
        capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (3, "bash\n", "")
    assert (tmp_path / "note").read_text() == "kept\n"


def test_a_panic_is_an_error_that_shows_the_console():
    with pytest.raises(guest.GuestError, match="(?s)sysrq triggered crash.*Call Trace"):
        guest.run("echo c >/proc/sysrq-trigger")


@pytest.mark.left_to_test_vm
def test_a_fault_that_the_kernel_survives_is_an_error():
    with pytest.raises(guest.GuestError, match="kernel failed: BUG: scheduling while atomic"):
        guest.run("echo '<3>BUG: scheduling while atomic' >/dev/kmsg")


@pytest.mark.parametrize("trap, place, stale", [
    ("int3", "try_to_wake_up+0xdf/0x680", True),
    ("int3", "0xffffffffc0001234", False),
    ("int3", "bpf_prog_0123456789abcdef_on_switch+0x10/0x80", False),
    ("invalid opcode", "try_to_wake_up+0xdf/0x680", False)])
def test_only_a_breakpoint_in_a_kernel_function_is_blamed_on_qemu(trap, place, stale):
    console = (f"{guest.BOOTED}\n[ 4.48] Oops: {trap}: 0000 [#1] PREEMPT SMP NOPTI\n"
               f"[ 4.48] RIP: 0010:{place}\n"
               "[ 4.49] RIP: 0010:default_idle+0xf/0x20\n")
    assert guest.is_qemus_fault(console) == stale


@pytest.mark.parametrize("caller, other_cpu, stale", [
    ("text_poke_bp_batch", ["NMI backtrace for cpu 1", " exc_int3+0x10/0x80"], True),
    ("text_poke_bp_batch", ["NMI backtrace for cpu 1", " bpf_trace_run2+0x10/0x80"], False),
    ("text_poke_bp_batch", [], False),
    ("flush_tlb_mm_range", ["NMI backtrace for cpu 1", " exc_int3+0x10/0x80"], False)])
def test_a_lock_up_in_patching_is_blamed_on_qemu_only_if_no_cpu_is_in_bpf(caller, other_cpu, stale):
    lines = ["watchdog: BUG: soft lockup - CPU#0 stuck for 22s!",
             "RIP: 0010:smp_call_function_many_cond+0x10/0x80", f" {caller}+0x10/0x80", *other_cpu]
    console = "".join(f"[ 30.1] {line}\n" for line in [guest.BOOTED, *lines])
    assert guest.is_qemus_fault(console) == stale


def test_a_boot_that_hangs_is_tried_again_and_then_an_error(monkeypatch):
    monkeypatch.setattr(guest, "ALLOWANCE_S", 0.5)
    monkeypatch.setattr(guest, "KERNEL_ARGUMENTS", ["rdinit=/absent", "rootwait"])
    with pytest.warns(UserWarning, match="at boot") as attempts:
        with pytest.raises(guest.GuestError, match="did not boot in 3 attempts"):
            guest.run("true")
    assert len(attempts) == 3


@pytest.mark.left_to_test_vm
def test_a_time_out_is_an_error_that_shows_the_output_so_far():
    with pytest.raises(guest.GuestError, match="(?s)timed out after 2 s.*stdout ---\ngot here"):
        guest.run("echo got here; sleep 1000", timeout_s=2)


def test_files_damaged_on_the_console_are_an_error_that_shows_what_came_between():
    noise = random.Random(1).randbytes(1000)
    printed = base64.encodebytes(gzip.compress(noise)).decode()
    assert guest.decode_printed(printed) == noise
    with pytest.raises(guest.GuestError, match="(?s)damaged on its console.*from the kernel"):
        guest.decode_printed(f"{printed[:500]}[ 9.1] from the kernel\n{printed[500:]}")


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(guest.GuestError, match="absent to the guest: it is not a file"):
        guest.run("true", files=[tmp_path / "absent"])
