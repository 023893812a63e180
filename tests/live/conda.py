"""Installs programs from conda-forge, which needs micromamba."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

from harness import BUILD

PREFIXES = Path(os.environ.get("LOCKPROF_RUNTIMES", BUILD / "runtimes"))


@functools.cache
def install(package, *options):
    prefix = PREFIXES / package.replace("=", "-")
    if not (prefix / "conda-meta").exists():
        assert shutil.which("micromamba"), "put micromamba on the PATH: it installs these versions"
        subprocess.run(["micromamba", "create", "--quiet", "--yes", "--prefix", prefix,
                        "--override-channels", "--channel", "conda-forge", *options, package],
                       check=True)
    return prefix
