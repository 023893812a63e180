"""Keeps a run of the tests from leaving anything behind, even if it is killed.

The run gets mount and IPC namespaces of its own, so its mounts, their loop devices and its System V
semaphores go with its last process. A cleaner in another session waits for the run to end. It then
kills what is left in that IPC namespace, all of which the run has started, and removes its cgroups.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

CLONE_NEWNS = 0x20000
CLONE_NEWIPC = 0x8000000
PATIENCE_S = 10


def _namespace(process: str = "self") -> int:
    return os.stat(f"/proc/{process}/ns/ipc").st_ino


def cgroup_name(suffix: object = "") -> str:
    """A name that the cleaner will know. It is short enough to be a thread's name too."""
    return f"lp{_namespace() % 100000}-{os.getpid()}{suffix}"


def enter() -> None:
    """For root, before any thread or child is started."""
    machines = _namespace()
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(CLONE_NEWNS | CLONE_NEWIPC):
        raise OSError(ctypes.get_errno(), "cannot give the tests namespaces of their own")
    subprocess.run(["mount", "--make-rslave", "/"], check=True)
    # The writing end is left open, and closes as this process ends.
    ended, _ = os.pipe()
    subprocess.Popen([sys.executable, __file__, str(machines)], stdin=ended, cwd="/",
                     stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)
    os.close(ended)


def _kill_others(namespace: int) -> bool:
    """False if there were none."""
    found = False
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if int(name) != os.getpid() and _namespace(name) == namespace:
                os.kill(int(name), signal.SIGKILL)
                found = True
    return found


def _remove_cgroups() -> None:
    prefix = cgroup_name().split("-")[0]
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    for top in (top for _, root, kind, *_ in mounts if kind.startswith("cgroup")
                for top in Path(root).glob(f"{prefix}-*")):
        for folder, _, _ in os.walk(top, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(folder)


def _clean(machines: int) -> None:
    """`machines` is the namespace that the run came from, in which nothing may be killed."""
    sys.stdin.read()
    if (namespace := _namespace()) == machines:
        return
    deadline_s = time.monotonic() + PATIENCE_S
    while _kill_others(namespace) and time.monotonic() < deadline_s:
        time.sleep(0.1)
    time.sleep(0.1)  # a process leaves its cgroup just after its namespaces
    _remove_cgroups()


if __name__ == "__main__":
    _clean(int(sys.argv[1]))
