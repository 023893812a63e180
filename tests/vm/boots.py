"""One long boot for each kernel, whose outputs many tests read."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import guest
import harness
from harness import Json

# `step NAME COMMAND...` leaves what Boot reads.
STEP = 'step() { to=/out/$1; shift; "$@" >"$to.out" 2>"$to.err"; echo $? >"$to.status"; }'


class Boot:
    """Runs a script. Its files stay in the build folder, for a look at a failure."""

    def __init__(self, title: str, kernel: str, script: str, files: Iterable[Path | str] = (),
                 **machine: Any):
        self.is_rt = kernel.endswith("-rt")
        self.result = guest.run(f"{STEP}\n{script}", kernel=kernel, files=files, **machine)
        self.folder = harness.BUILD / "vm" / f"{title}-{kernel}"
        self.folder.mkdir(parents=True, exist_ok=True)
        for name, data in self.result.files.items():
            (self.folder / name).write_bytes(data)
        assert self.result.status == 0, self.result.stderr

    def text(self, name: str) -> str:
        return self.result.files[name].decode(errors="replace")

    def output(self, step: str, status: int = 0) -> str:
        assert int(self.text(f"{step}.status")) == status, self.text(f"{step}.err")
        return self.text(f"{step}.out")

    def report(self, step: str) -> Json:
        report: Json = json.loads(self.output(step))
        return report
