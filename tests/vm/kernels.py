"""Fetch and cache Debian's kernels for the guest. Nothing is installed on the host."""

import fcntl
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

# A meta-package depends on the newest build of its series.
META_PACKAGES = {
    "6.1": "linux-image-cloud-amd64",
    "6.12": "linux-image-6.12-cloud-amd64",
    "6.12-rt": "linux-image-6.12-rt-amd64",
}


class KernelUnavailable(Exception):
    """The kernel is not in the cache and could not be fetched."""


def _call(command: Sequence[str], folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, env={**os.environ, "LC_ALL": "C"},
                          stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise KernelUnavailable(f"{command[0]}: " + " ".join(done.stderr.splitlines()[-1:]))
    return done.stdout


def _download(kernel: str, folder: Path, apt_options: Sequence[str]) -> Path:
    meta = META_PACKAGES[kernel]
    series = re.escape(kernel.removesuffix("-rt"))
    depends = _call(["apt-cache", *apt_options, "depends", meta], folder)
    image = re.search(rf"Depends: (linux-image-{series}\.\S+)", depends)
    if not image:
        raise KernelUnavailable(f"apt knows no {meta} of that series")
    _call(["apt-get", *apt_options, "-o", "Acquire::Retries=3", "download", image[1]], folder)
    return next(folder.glob("*.deb"))


def _download_with_fresh_lists(kernel: str, folder: Path) -> Path:
    """Use package lists of our own, which needs no root and leaves the host's as they are."""
    (folder / "lists/partial").mkdir(parents=True)
    options = ["-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}"]
    # One broken source fails the update, though Debian's own lists may have arrived.
    update = subprocess.run(["apt-get", "-qq", *options, "update"], stdin=subprocess.DEVNULL,
                            capture_output=True, text=True)
    try:
        return _download(kernel, folder, options)
    except KernelUnavailable as error:
        raise KernelUnavailable("; ".join([str(error), *update.stderr.splitlines()[:1]])) from None


def _fetch(kernel: str, vmlinuz: Path) -> None:
    if not shutil.which("apt-get"):
        raise KernelUnavailable("this machine has no apt")
    with tempfile.TemporaryDirectory(dir=vmlinuz.parent) as name:
        folder = Path(name)
        try:
            package = _download(kernel, folder, [])
        except KernelUnavailable:  # The host's lists are missing, or name a withdrawn build.
            package = _download_with_fresh_lists(kernel, folder)
        _call(["dpkg-deb", "-x", str(package), "tree"], folder)
        next(folder.glob("tree/boot/vmlinuz-*")).rename(vmlinuz)


def image(kernel: str, cache: Path) -> Path:
    """Return the path of the kernel's vmlinuz in `cache`, fetching it the first time."""
    vmlinuz = cache.resolve() / f"vmlinuz-{kernel}"
    if vmlinuz.exists():
        return vmlinuz
    cache.mkdir(parents=True, exist_ok=True)
    folder = os.open(cache, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if not vmlinuz.exists():
            _fetch(kernel, vmlinuz)
    except KernelUnavailable as error:
        raise KernelUnavailable(
            f"cannot fetch Linux {kernel} ({error}); give apt Debian 12's main and security "
            f"sources, or put such a kernel at {vmlinuz}") from None
    finally:
        os.close(folder)
    return vmlinuz
