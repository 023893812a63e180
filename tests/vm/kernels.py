"""Fetch and cache Debian's kernels for the guest. Nothing is installed on the host."""

from pathlib import Path

import arm64
import debs

# The release that has each kernel, and the packages of its builds, of which the newest is taken.
PACKAGES = {
    "6.1": ("bookworm", r"linux-image-6\.1\.0-\d+-cloud-amd64"),
    "6.12": ("bookworm", r"linux-image-6\.12\.\d+\+deb12-cloud-amd64"),
    "6.12-rt": ("bookworm", r"linux-image-6\.12\.\d+\+deb12-rt-amd64"),
    "7.3": ("trixie-backports", r"linux-binary-7\.3\.\d+\+deb13-cloud-amd64"),
    "6.1-arm64": ("bookworm", r"linux-image-6\.1\.0-\d+-cloud-arm64"),
    "6.12-16k-arm64": ("trixie", r"linux-image-6\.12\.\d+\+deb13-arm64-16k"),
}


class KernelUnavailable(Exception):
    """The kernel is not in the cache and could not be fetched."""


def image(kernel: str, cache: Path) -> Path:
    """Return the path of the kernel's vmlinuz in `cache`, fetching it the first time."""
    vmlinuz = cache.resolve() / f"vmlinuz-{kernel}"
    release, package = PACKAGES[kernel]
    try:
        debs.extract(package, "**/vmlinuz*", vmlinuz, release,
                     "arm64" if arm64.is_its(kernel) else debs.ARCHITECTURE)
    except debs.Unavailable as error:
        raise KernelUnavailable(
            f"cannot fetch Linux {kernel} ({error}); give apt a Debian mirror that has {release}, "
            f"or put such a kernel at {vmlinuz}") from None
    return vmlinuz
