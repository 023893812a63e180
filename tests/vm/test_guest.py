"""The guest runner itself: whole-system tests are only as good as its reports."""

import hashlib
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
    assert release.startswith(kernel.removesuffix("-rt") + ".")
    assert ("-rt-" in release) == kernel.endswith("-rt")
    assert rest == ["3", "lo", "0", "1"]
    assert (result.status, result.stderr) == (7, "complaint\n")
    assert "from the kernel" in result.kernel_log
    assert len(result.files["noise"]) == 4000000
    assert hashlib.md5(result.files["noise"]).hexdigest() in result.files["sum"].decode()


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


def test_a_fault_that_the_kernel_survives_is_an_error():
    with pytest.raises(guest.GuestError, match="kernel failed: BUG: scheduling while atomic"):
        guest.run("echo '<3>BUG: scheduling while atomic' >/dev/kmsg")


def test_a_time_out_is_an_error_that_shows_the_output_so_far():
    with pytest.raises(guest.GuestError, match="(?s)timed out after 2 s.*stdout ---\ngot here"):
        guest.run("echo got here; sleep 1000", timeout_s=2)


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(guest.GuestError, match="absent to the guest: it is not a file"):
        guest.run("true", files=[tmp_path / "absent"])
