"""What a run of the tests leaves behind when it is killed."""

import subprocess
import sys
from pathlib import Path

import harness
from serving import await_true

RUN = """
import os, subprocess, sys, time
import gains, sandbox
sandbox.enter()
os.chdir(sys.argv[1])
subprocess.run("mkfs.ext4 -q image 8M && mkdir disk && mount -o loop image disk", shell=True,
               check=True, stdout=subprocess.DEVNULL)
with gains.quota(1) as confined:
    child = subprocess.Popen([*confined, "sleep", "600"], cwd="disk", start_new_session=True)
    print(child.pid, confined[-1], flush=True)
    time.sleep(600)
"""


def test_killed_run_leaves_no_process_mount_loop_device_or_cgroup(tmp_path):
    def has_loop_device():
        return bool(subprocess.check_output(["losetup", "--associated", tmp_path / "image"]))

    with harness.started(["env", f"PYTHONPATH={Path(__file__).parent}", sys.executable, "-c", RUN,
                          str(tmp_path)]) as run:
        child, cgroup = run.stdout.readline().split()
        assert has_loop_device() and Path(cgroup).exists() and Path(f"/proc/{child}/cwd").exists()
        assert not (tmp_path / "disk/lost+found").exists()
    await_true(lambda: not (has_loop_device() or Path(cgroup).exists()
                            or Path(f"/proc/{child}/cwd").exists()), "all is gone")
