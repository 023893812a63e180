"""lockprof flamegraph reads folded files as people save them, and says why it refuses one."""

import gzip
import random
from pathlib import Path

import pytest

from drawing import (HOSTILE_NAMES, data_of, draw, drawn_totals, folded_totals, run, shapes_of)
from harness import ROOT

CLEAN = ("shop;main;parse;r\u00e9sum\u00e9 \U0001f600 30\n"
         "shop;main;serve;write_[k] 50\n"
         "shop;main;worker 7 15\n"
         "shop;main 5\n")
SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "joined files": b"".join(line.encode("utf-8-sig") for line in CLEAN.splitlines(True)),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 with no bom": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "blank lines": ("\n" + CLEAN.replace("\n", "\n \t\n\n")).encode(),
    "comments": ("# shop, 10 s\n  # old;stack 9\n" + CLEAN + "#\n").encode(),
    "tabs": "".join("\t".join(line.rsplit(" ", 1)) for line in CLEAN.splitlines(True)).encode(),
    "spaces": CLEAN.replace("\n", "  \t\n  ").replace(";", "; ").encode(),
    "no-break spaces": CLEAN.replace(" ", "\u00a0").encode(),
    "grep's colours": CLEAN.replace("main", "\x1b[01;31m\x1b[Kmain\x1b[m\x1b[K").encode(),
    "fractions": CLEAN.replace(" 30", " 3e1").replace(" 5\n", " 4.75\nshop;main .25\n").encode(),
    "no final newline": CLEAN.rstrip().encode(),
    "another order": "".join(reversed(CLEAN.splitlines(True))).encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip of utf-16": gzip.compress(CLEAN.encode("utf-16")),
    "joined gzip": b"".join(gzip.compress(line.encode()) for line in CLEAN.splitlines(True)),
}
PERF_SCRIPT = (b"shop  4121 [001] 1234.567890:   10101010 cpu-clock:pppH: \n"
               b"\t    7f3a1c0e4b2d __write+0x1d (/usr/lib/libc.so.6)\n\n")
REFUSED = {
    "no count": (b"a;b 1\r\n\r\n# c\r\na;lost\r\n", "line 4 of standard input has no count"),
    "an address for a count": (b"a 1\na;b 0x10\n", "line 2 of standard input has no count"),
    "negative": (b"a 1\nb -2\n", "line 2 of standard input has the bad count '-2'"),
    "comma": (b"a 1,234\n", "line 1 of standard input has the bad count '1,234'"),
    "too large": (b"a 1e999\n", "bad count '1e999'"),
    "nan": (b"a 1\nb nan\n", "line 2 of standard input has no count"),
    "empty": (b"", "is empty, not folded text"),
    "only comments": (b"# a\n\n", "only blank lines and comments, not folded text"),
    "only zeros": (b"a 0\n", "every count in standard input is 0"),
    "prose": (b"Tracing... Hit Ctrl-C to end.\n", "is not folded text: line 1 has no count"),
    "perf script": (PERF_SCRIPT, "perf script output (line 1), not folded text"),
    "perf.data": (b"PERFILE2h\0\0\0", "perf's own data, not folded text"),
    "a recording": (b"SQLite format 3\0\x10", "use lockprof report --svg"),
    "binary": (b"a;b 1\nc\0d 2\n", "binary from line 2 on"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-12], "damaged or cut short"),
    "cut utf-16": (CLEAN.encode("utf-16")[:-1], "begins as UTF-16LE but does not stay so"),
    "too deep": (b"a 1\n" + b"f;" * 4096 + b"f 1\n", "line 2 of standard input is deeper than"),
    "too long": (b"f" * (4 << 20) + b" 1\n", "line 1 of standard input is longer than"),
}


def random_profile(seed, lines):
    rng = random.Random(seed)
    names = ["a", "b c", "\u00e9\U0001f600", "Vec<T>::new", "sys_[k]", "operator()"]
    return "".join(f"{';'.join(rng.choices(names, k=rng.randint(1, 5)))} {rng.randint(1, 999)}\n"
                   for _ in range(lines))


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_file_draws_the_same_however_it_was_saved(saved):
    assert draw(saved) == draw(CLEAN.encode())


@pytest.mark.parametrize("text, message", REFUSED.values(), ids=REFUSED)
def test_bad_input_gets_one_message_and_spoils_no_file(text, message, tmp_path):
    earlier = tmp_path / "earlier.svg"
    earlier.write_text("kept")
    result = run("flamegraph", "-o", earlier, stdin=text)
    assert result.returncode == 1
    assert message in result.stderr.decode() and result.stderr.count(b"\n") == 1
    assert earlier.read_text() == "kept"


def test_an_endless_line_is_refused_without_reading_on():
    result = run("flamegraph", "/dev/zero")
    assert result.returncode == 1 and b"not folded text" in result.stderr


def test_the_limits_themselves_are_drawn():
    assert drawn_totals(draw(b"f;" * 4095 + b"f 3\n"))[("f",) * 4096] == 3
    assert drawn_totals(draw(b"f" * ((4 << 20) - 2) + b" 3\n"))[()] == 3


def test_wrong_files_are_refused_by_name(tmp_path):
    folded = tmp_path / "stacks"
    folded.write_text(CLEAN)
    for args, status, message in [
            ([tmp_path / "absent"], 1, "absent': No such file"),
            ([tmp_path], 1, "Is a directory"),
            ([folded, "-o", folded], 2, "would replace"),
            ([folded, "-o", tmp_path / "a.html"], 2, "writes SVG")]:
        result = run("flamegraph", *args)
        assert (result.returncode, message in result.stderr.decode()) == (status, True), args
    assert folded.read_text() == CLEAN


def test_a_stack_that_reads_as_a_comment_is_pointed_out():
    result = run("flamegraph", stdin=b"a;b 1\n#2 worker;main 9\n")
    assert b"Line 2 of standard input looks like a stack" in result.stderr
    assert drawn_totals(result.stdout)[()] == 1


def test_every_frame_has_the_right_total():
    """Also for any real profiles in a folder beside the project."""
    real = sorted(Path(ROOT.parent, "shared", "folded").glob("*"))
    for text in [CLEAN, random_profile(1, 3000), *(path.read_text() for path in real)]:
        assert drawn_totals(draw(text.encode())) == folded_totals(text)


def test_characters_and_line_ends_survive_the_ends_of_buffers():
    text = random_profile(2, 20000)
    expected = draw(text.encode())
    for shift in range(8):
        padded = " " * shift + text.replace("\n", "\r\n")
        assert draw(padded.encode("utf-16")) == expected
        assert b"line 20001 " in run("flamegraph", stdin=(padded + "x").encode()).stderr


def test_the_still_picture_is_to_scale():
    shapes = shapes_of(draw(CLEAN.encode(), "--unit", "ms"))
    root, parse = shapes["all (100 ms, 100.00%)"], shapes["parse (30.0 ms, 30.00%)"]
    serve, write = shapes["serve (50.0 ms, 50.00%)"], shapes["write (50.0 ms, 50.00%)"]
    whole = float(root["width"])
    assert float(serve["width"]) == pytest.approx(whole / 2, abs=1)
    assert float(serve["x"]) - float(parse["x"]) == pytest.approx(0.3 * whole, abs=1)
    assert float(write["y"]) < float(serve["y"]) == float(parse["y"]) < float(root["y"])
    assert write["fill"] != serve["fill"]


def test_a_frame_keeps_its_colour_in_another_profile():
    assert (shapes_of(draw(b"a;parse 1\nb 1\n"))["parse (1, 50.00%)"]["fill"]
            == shapes_of(draw(b"parse 7\n"))["parse (7, 100.00%)"]["fill"])


def test_two_counts_on_every_line_make_a_comparison():
    shapes = shapes_of(draw(b"main;gone 10 0\nmain;same 5 5\nmain;new 0 10\n"))
    gone, same, new = (bytes.fromhex(shapes[title]["fill"][1:]) for title in
                       ["gone (10 \u2192 0)", "same (5 \u2192 5)", "new (0 \u2192 10)"])
    assert gone[2] > gone[0] + 100 and new[0] > new[2] + 100 and max(same) - min(same) < 10


def test_a_huge_profile_keeps_its_widest_frames_and_its_total():
    text = "".join(f"main;f{i} {i + 1}\n" for i in range(60000))
    picture = draw(text.encode())
    totals = drawn_totals(picture)
    assert totals[("main",)] == 60000 * 60001 // 2 and totals["main", "f59999"] == 60000
    assert len(totals) == 50000 and data_of(picture)["flame"]["omitted"] == 10002


def test_hostile_names_stay_text():
    odd = {b"\x1b[2J": r"\x1b[2J", b"\xff\xc0": r"\xff\xc0", "\uffff".encode(): r"\uffff",
           "a\u202eb".encode(): r"a\u202eb"}
    names = {**{name.encode(): name for name in HOSTILE_NAMES}, **odd}
    picture = draw(b"".join(name + b";x 1\n" for name in names),
                   "--title", HOSTILE_NAMES[0], "--unit", HOSTILE_NAMES[1])
    assert {path[0] for path in drawn_totals(picture) if path} == set(names.values())
    assert {title.split(" (1 ")[0] for title in shapes_of(picture)} >= set(names.values())
    assert data_of(picture)["title"] == HOSTILE_NAMES[0]
