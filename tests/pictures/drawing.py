"""Runs lockprof on files, and reads a flame graph back from its shapes and from its data."""

import json
import re
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any, Union
from xml.etree import ElementTree

from harness import LOCKPROF, TIMEOUT_S, built

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE_NAMES = [
    "</script><script>document.title='taken'</script>", "<img src=x onerror=alert(1)>",
    "]]><!--", "a&amp\"b'c", "@DATA@ @SCRIPT@ %s%n", "__proto__",
]

Stacks = dict[tuple[str, ...], float]


def run(*args: Union[str, Path], stdin: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
    return subprocess.run([built(LOCKPROF), *args], input=stdin, capture_output=True,
                          timeout=TIMEOUT_S, check=False)


def output(*args: Union[str, Path], stdin: bytes = b"") -> bytes:
    result = run(*args, stdin=stdin)
    assert result.returncode == 0, result.stderr
    return result.stdout


def draw(folded: bytes, *options: str) -> bytes:
    return output("flamegraph", *options, stdin=folded)


def data_of(picture: bytes) -> dict[str, Any]:
    script = ElementTree.fromstring(picture).find(f"{SVG}script[@id='data']")
    assert script is not None and script.text
    return json.loads(script.text)


def totals_of(flame: dict[str, Any], before: bool = False) -> Stacks:
    """What each frame counts, by its path from the root."""
    totals: Stacks = Counter()
    path: list[str] = []
    for depth, name, value, value_before, *_ in flame["frames"]:
        path[depth:] = [flame["names"][name]]
        totals[tuple(path[1:])] += value_before if before else value
    return totals


def drawn_totals(picture: bytes, before: bool = False) -> Stacks:
    return totals_of(data_of(picture)["flame"], before)


def folded_totals(folded: str) -> Stacks:
    """The same, worked out from clean folded text."""
    totals: Stacks = Counter()
    for line in folded.splitlines():
        stack, count = line.rsplit(" ", 1)
        names = [re.sub(r"_\[[kjiw]\]$", "", name.strip()) for name in stack.split(";")]
        for depth in range(len(names) + 1):
            totals[tuple(names[:depth])] += float(count)
    return totals


def shapes_of(picture: bytes) -> dict[str, dict[str, str]]:
    """The rectangles of the still picture, by their titles."""
    return {group[0].text or "": group[1].attrib
            for group in ElementTree.fromstring(picture).iter(f"{SVG}g")
            if group[0:1] and group[0].tag == f"{SVG}title"}
