"""Pack programs, with the shared libraries that they need, into the guest's root file system."""

import re
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

# glibc loads this with dlopen for pthread_cancel and pthread_exit, so ldd does not list it.
LIBGCC = Path("/lib/x86_64-linux-gnu/libgcc_s.so.1")


def _is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _libraries(files: Iterable[Path]) -> set[Path]:
    programs = [path for path in files if _is_elf(path)]
    # ldd fails for a static program, and still lists the others.
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {Path(name) for name in re.findall(r"^\t(?:\S+ => )?(/.*) \(0x", listing, re.M)}


def pack(contents: Mapping[str, Path], folder: Path) -> Path:
    """Write an uncompressed initramfs in `folder`. `contents` maps guest paths to host files."""
    libraries = {str(path): path for path in _libraries([*contents.values(), LIBGCC]) | {LIBGCC}}
    root = folder / "root"
    for name, source in {**libraries, **contents}.items():
        link = root / name.lstrip("/")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(source.resolve())
    for path in root.rglob("*/"):
        if not path.is_symlink():
            path.chmod(0o755)  # whatever the umask, for scripts that drop root
    names = b"".join(bytes(path.relative_to(root)) + b"\0" for path in sorted(root.rglob("*")))
    archive = folder / "initramfs"
    with archive.open("wb") as output:
        subprocess.run(["cpio", "--create", "--format=newc", "--null", "--dereference", "--quiet",
                        "--owner=0:0", "--io-size=65536"],
                       cwd=root, input=names, stdout=output, check=True)
    return archive
