"""Fetch and cache Debian's kernels for the guest. Nothing is installed on the host."""

import re
from pathlib import Path

import debs

# A meta-package depends on the newest build of its series.
META_PACKAGES = {
    "6.1": "linux-image-cloud-amd64",
    "6.12": "linux-image-6.12-cloud-amd64",
    "6.12-rt": "linux-image-6.12-rt-amd64",
}


class KernelUnavailable(Exception):
    """The kernel is not in the cache and could not be fetched."""


def image(kernel: str, cache: Path) -> Path:
    """Return the path of the kernel's vmlinuz in `cache`, fetching it the first time."""
    vmlinuz = cache.resolve() / f"vmlinuz-{kernel}"
    series = re.escape(kernel.removesuffix("-rt"))
    try:
        debs.extract(META_PACKAGES[kernel], "boot/vmlinuz-*", vmlinuz,
                     dependency=rf"linux-image-{series}\.\S+")
    except debs.Unavailable as error:
        raise KernelUnavailable(
            f"cannot fetch Linux {kernel} ({error}); give apt Debian 12's main and security "
            f"sources, or put such a kernel at {vmlinuz}") from None
    return vmlinuz
