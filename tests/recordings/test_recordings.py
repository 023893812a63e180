"""report and diff on version1.lockprof, which must stay readable for ever: never regenerate it.

It has three slices of 1 s. In them cache.lock has 100, 1000 and 100 waits of 2 ms, and mmap_lock
100 waits of 100 us each. The first has a shared lock and a warning, the last a deadlock.

The same holds for version2.lockprof. The first release of that format made it of the workload
`deadlock`, with --holds --lock-order; only its host and kernel were renamed afterwards.
"""

import calendar
import contextlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from harness import LOCKPROF, ROOT, TIMEOUT_S, built

SAMPLE = Path(__file__).with_name("version1.lockprof")
MS = 10**6
BEFORE_MIDNIGHT_S = calendar.timegm((2027, 1, 1, 21, 59, 58))


def run(*args, status=0):
    result = subprocess.run([built(LOCKPROF), *map(str, args)], capture_output=True, text=True,
                            timeout=TIMEOUT_S)
    assert result.returncode == status, result.stderr
    return result


def refused(*args, status=1):
    result = run(*args, status=status)
    assert result.stdout == "" and len(result.stderr.splitlines()) == 1
    return result.stderr


def report(*args):
    return json.loads(run("report", "--json", *args).stdout)


def waits_ms(document):
    return {lock["name"]: lock["wait_total_ns"] / MS for lock in document["locks"]}


@pytest.fixture
def edited(tmp_path):
    def edit(sql, name="edited"):
        path = shutil.copyfile(SAMPLE, tmp_path / name)
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.executescript(sql)
        return path
    return edit


def test_version_1_reads(edited):
    document = report(SAMPLE)
    cache = document["locks"][0]
    named = {lock["name"]: lock for lock in document["locks"]}
    assert waits_ms(document) == {"cache.lock": 2400, "account_a": 1000, "account_b": 1000,
                                  "mmap_lock": 30, "segment.lock": 5}
    assert (document["duration_ns"], cache["contended"]) == (3000 * MS, 1200)
    assert cache["wait_p50_ns"] == pytest.approx(2 * MS, rel=0.15)
    assert cache["holders"][0]["blame_ns"] == 2160 * MS
    assert [frame["function"] for frame in cache["holders"][0]["stack"]] == [
        "pthread_mutex_unlock", "cache_flush", "flush_timer"]
    assert cache["holder_activity"][0]["state"] == "io"
    assert named["mmap_lock"]["address"] == "0xffff888000001000"
    assert named["segment.lock"]["mappings"][1] == {"pid": 200, "address": "0x8040"}
    assert document["idle_waits"][0]["name"] == "pool.ready"
    assert [thread["tid"] for thread in document["deadlocks"][0]["threads"]] == [101, 102]
    assert document["layers"]["spinlock"]["coverage"] == "partial"
    assert (document["lost"]["stacks"], document["warnings"]) == (
        7, ["Kernel addresses are hidden."])
    row, = report(edited("UPDATE trace SET mode = 'offcpu'"))["stacks"]
    assert (row["reason"], row["time_ns"], row["runqueue_ns"]) == ("io", 1500 * MS, 150 * MS)


def test_version_2_reads():
    path = SAMPLE.with_name("version2.lockprof")
    with contextlib.closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)
        waits_ns = dict(database.execute(
            "SELECT name, sum(wait_ns) FROM waits JOIN locks ON locks.id = lock GROUP BY name"))
        running_ns, = database.execute("SELECT sum(running_ns) FROM usages").fetchone()
        warning, = database.execute("SELECT DISTINCT text FROM warnings").fetchone()
    document = report(path)
    assert (document["duration_ns"], document["warnings"]) == (1800 * MS, [warning])
    assert {lock["name"]: lock["wait_total_ns"]
            for lock in document["locks"] + document["idle_waits"] if lock["contended"]} == waits_ns
    assert document["thread_time"]["running_ns"] == pytest.approx(running_ns, rel=0.02)
    assert [thread["tid"] for thread in document["deadlocks"][0]["threads"]] == [10692, 10693]
    assert document["inversions"][0]["locks"] == ["accounts[0].lock", "accounts[1].lock"]
    assert len(document["stuck"]) == 2
    # Nobody waited for this lock, so only its timed holds can have brought it in.
    assert "libc lock in pthread_create" in [lock["name"] for lock in document["locks"]]


def test_additions_to_the_format_are_passed_over(edited):
    path = edited("ALTER TABLE waits ADD COLUMN novelty; CREATE TABLE extra (x);"
                  "CREATE INDEX by_lock ON waits (lock); CREATE VIEW mine AS SELECT * FROM waits;"
                  "UPDATE activities SET state = 'dreaming'")
    document = report(path)
    assert waits_ms(document) == waits_ms(report(SAMPLE))
    assert {row["state"] for row in document["locks"][0]["holder_activity"]} == {"unknown"}


@pytest.mark.parametrize("window, wait_ms", [
    ("--from 1 --to 2", 2000), ("--from 0 --to 1", 200), ("--from 1", 2200),
    ("--from 0.9 --to 2.1", 2000), ("--from 1200ms --to 1300ms", 2000)])
def test_a_window_takes_whole_slices(window, wait_ms):
    assert waits_ms(report(SAMPLE, *window.split()))["cache.lock"] == wait_ms


@pytest.fixture
def before_midnight(edited, monkeypatch):
    """It begins at 23:59:58 on 1 January 2027, in a zone that is two hours east."""
    monkeypatch.setenv("TZ", "EET-2")
    return edited(f"UPDATE trace SET host = 'web1', epoch_ns = {BEFORE_MIDNIGHT_S * 10**9}")


@pytest.mark.parametrize("window, wait_ms", [
    ("--from 23:59:59 --to 00:00:00", 2000), ("--from 0:00", 200), ("--from 23:00", 2400),
    ("--to 23:59:59", 200), ("--from 23:59:59.200 --to 23:59:59.300", 2000),
    ("--from 2027-01-01T23:59:59", 2200), ("--from 1 --to 00:00", 2000)])
def test_a_window_may_be_in_the_clock_that_reports_print(before_midnight, window, wait_ms):
    assert waits_ms(report(before_midnight, *window.split()))["cache.lock"] == wait_ms


@pytest.mark.parametrize("window, cause", [
    ("--from 00:10", "from 2027-01-01 23:59:58 EET"), ("--to 23:00", "no slice lies"),
    ("--from 2027-01-02T23:59:59", "no slice lies"), ("--from 00:00 --to 23:59", "later than"),
    ("--from 24:00", "give a local time"), ("--to 2027-02-30T10:00", "give a local time")])
def test_a_time_that_is_not_in_the_recording_is_refused(before_midnight, window, cause):
    assert cause in refused("report", before_midnight, *window.split(), status=2)


def test_a_time_of_day_is_one_moment_for_all_hosts(before_midnight, edited):
    later = edited(f"UPDATE trace SET host = 'web2', epoch_ns = {(BEFORE_MIDNIGHT_S + 1) * 10**9}",
                   "later")
    document = report(before_midnight, later, "--from", "23:59:59", "--to", "00:00")
    assert (waits_ms(document)["cache.lock"], document["host"]) == (2000 + 200, None)
    assert "does not say when" in refused(
        "report", edited("UPDATE trace SET epoch_ns = 0", "undated"), "--from", "10:00", status=2)


def test_a_report_has_its_host_and_date(before_midnight):
    title = run("report", before_midnight, "--from", "2").stdout.splitlines()[0]
    assert title.endswith(" [web1, 2027-01-02 00:00:00 EET]")
    document = report(before_midnight, "--from", "2")
    assert (document["host"], document["begin_unix_ns"]) == (
        "web1", (BEFORE_MIDNIGHT_S + 2) * 10**9)


def test_advice_on_symbols_comes_only_with_a_frame_that_has_no_name(edited):
    advise = ("UPDATE warnings SET text = 'some functions have no name in libc.so.6: "
              "install libc6-dbg';")
    named = edited(advise)
    unnamed = edited(advise + "UPDATE frames SET function = NULL", "unnamed")
    assert "libc6-dbg" not in run("report", named).stderr
    assert "libc6-dbg" not in run("report", named, "-i", "1").stderr
    assert "libc6-dbg" not in run("report", unnamed, "-L", "nothing", "--to", "1").stderr
    assert "libc6-dbg" in run("report", unnamed).stderr
    assert "libc6-dbg" in run("report", unnamed, "-i", "1").stderr
    assert "libc6-dbg" in run("report", named, "--folded").stderr


def test_intervals_are_reported_one_by_one():
    text = run("report", SAMPLE, "-i", "2", "-L", "cache.lock").stdout
    assert re.findall(r"at (\S+) s of shop", text) == ["0.00", "2.00"]
    assert re.findall(r"^(.*) waiting for locks", text, re.M) == ["2.2 s", "200 ms"]


def test_targets_and_gates_work_on_a_recording():
    assert waits_ms(report(SAMPLE, "-t", "101", "--to", "1"))["cache.lock"] == 200
    assert waits_ms(report(SAMPLE, "-p", "7", "--to", "1")) == {}
    run("report", SAMPLE, "--fail-on-deadlock", status=3)
    run("report", SAMPLE, "--fail-on-deadlock", "--to", "2")


def test_hosts_merge_by_name(edited):
    other = edited("UPDATE trace SET host = 'web2';"
                   "UPDATE locks SET identity = 'other' || id, address = address + 64")
    document = report(SAMPLE, other)
    assert len(document["locks"]) == 5 and waits_ms(document)["cache.lock"] == 4800
    assert document["locks"][0]["address"] is None
    assert "2 recordings of 2 hosts" in run("report", SAMPLE, other).stdout


def test_parts_of_one_trace_join(edited):
    later = edited("UPDATE slices SET start_ns = start_ns + 3000000000")
    document = report(later, SAMPLE, "--from", "2", "--to", "5")
    assert waits_ms(document)["cache.lock"] == 2400
    assert document["locks"][0]["address"] == "0x4040"
    assert "count twice" in refused("report", SAMPLE, edited("", "copy"))


def test_diff_filters_both_sides(edited):
    worse = edited("UPDATE waits SET wait_ns = wait_ns * 2")
    changes = json.loads(run("diff", SAMPLE, worse, "--json", "-Y", "rwsem").stdout)
    assert changes["schema"] == 1
    assert [(lock["name"], lock["before_ns_per_s"], lock["after_ns_per_s"])
            for lock in changes["locks"]] == [("mmap_lock", 10 * MS, 20 * MS)]
    run("diff", SAMPLE, worse, "--fail-over", "800ms")
    assert "cache.lock" in run("diff", SAMPLE, worse, "--fail-over", "799ms", status=3).stderr
    run("diff", worse, SAMPLE, "--fail-over", "1ms")


def test_names_stay_text_in_a_diff(edited):
    path = edited("UPDATE locks SET name = 'a\"' || char(27) || CAST(x'ff' AS TEXT);"
                  "UPDATE frames SET function = char(27) || '[2J'; UPDATE trace SET target = "
                  "char(27); UPDATE warnings SET text = char(27)")
    result = run("diff", SAMPLE, path)
    assert "a\"\\x1b" in result.stdout and "\x1b" not in result.stdout + result.stderr
    changes = json.loads(run("diff", SAMPLE, path, "--json").stdout)
    assert changes["locks"][0]["name"] == "a\"\x1b\ufffd"


@pytest.mark.parametrize("content, cause", [
    (b"", "is empty"), (b"main;work 12\n" * 50, "not a recording"),
    (SAMPLE.read_bytes()[:50], "cut short"), (SAMPLE.read_bytes()[:-1], "cut short"),
    (SAMPLE.read_bytes()[:100].ljust(SAMPLE.stat().st_size, b"\xff"), "damaged"),
], ids=["empty", "text", "half a header", "a byte short", "overwritten"])
def test_a_broken_file_is_refused(tmp_path, content, cause):
    (tmp_path / "broken").write_bytes(content)
    assert cause in refused("report", tmp_path / "broken")
    assert cause in refused("diff", SAMPLE, tmp_path / "broken")


ENDLESS = "WITH RECURSIVE n(text) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT * FROM n"


@pytest.mark.parametrize("sql, cause", [
    ("PRAGMA application_id = 1", "another program's"),
    ("PRAGMA user_version = 4", "use a newer lockprof"),
    ("DROP TABLE holds", "'holds' is not a plain table"),
    (f"DROP TABLE warnings; CREATE VIEW warnings AS {ENDLESS}", "not a plain table"),
    ("DROP TABLE warnings; CREATE VIRTUAL TABLE warnings USING fts5(slice, text)", "plain table"),
    ("ALTER TABLE warnings ADD COLUMN x AS (zeroblob(1e9))", "not a plain table"),
    ("ALTER TABLE frames ADD COLUMN rowid", "not a plain table"),
    ("ALTER TABLE waits DROP COLUMN sleeps", "sleeps"),
    ("UPDATE progress SET slices = 4000000000", "row 4 of table slices is missing"),
    ("UPDATE progress SET slices = 0", "bad count"),
    ("DELETE FROM frames WHERE id = 2", "row 2 of table frames is missing"),
    ("UPDATE waits SET slice = 4 - slice", "out of order"),
    ("UPDATE waits SET slice = 9 WHERE id = 2", "bad slice"),
    ("UPDATE waits SET slice = 9 WHERE id = 2; UPDATE progress SET complete = 0", "out of order"),
    ("UPDATE waits SET wait_ns = -1", "bad wait_ns"),
    ("UPDATE waits SET wait_ns = 1 << 61", "bad wait_ns"),
    ("UPDATE waits SET thread = 'x'", "bad thread"),
    ("UPDATE waits SET histogram = '[[256,1]]'", "bad histogram"),
    ("UPDATE stacks SET frames = '[1,'", "bad list of frames"),
    ("UPDATE stacks SET frames = '[1' || replace(hex(zeroblob(9000)), '00', ',1') || ']'",
     "bad list of frames"),
    ("UPDATE locks SET layer = 'attic'", "bad layer"),
    ("UPDATE locks SET name = hex(zeroblob(40000))", "bad name"),
    ("UPDATE warnings SET text = hex(zeroblob(1000000))", "too big"),
    ("UPDATE threads SET pid = 1 << 32", "bad pid"),
])
def test_a_tampered_file_is_refused(edited, sql, cause):
    path = edited(sql)
    before = path.read_bytes()
    assert cause in refused("report", path)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


def test_a_bin_for_a_time_just_under_zero_loses_nothing(edited):
    path = edited("UPDATE waits SET histogram = json_insert(histogram, '$[#]', json('[251,-1]'))")
    assert waits_ms(report(path)) == waits_ms(report(SAMPLE))


@pytest.fixture
def unclosed(tmp_path):
    """A folder with a recording whose last commit, which doubles all waits, is only in its log."""
    source = shutil.copyfile(SAMPLE, tmp_path / "run")
    folder = tmp_path / "a?b#c%20"
    folder.mkdir()
    with contextlib.closing(sqlite3.connect(source)) as database:
        database.executescript("UPDATE progress SET complete = 0; PRAGMA journal_mode = WAL;"
                               "UPDATE waits SET wait_ns = wait_ns * 2")
        for name in "run", "run-wal":
            shutil.copy(tmp_path / name, folder)
    return folder


def test_a_log_is_read_and_left_as_it_is(unclosed, tmp_path):
    before = {path: path.read_bytes() for path in unclosed.iterdir()}
    (tmp_path / "link").symlink_to(unclosed / "run")
    for path in unclosed / "run", tmp_path / "link":
        document = report(path)
        assert waits_ms(document)["cache.lock"] == 4800
        assert not any("-wal" in warning for warning in document["warnings"])
    assert {path: path.read_bytes() for path in unclosed.iterdir()} == before


def test_a_missing_log_is_warned_of(unclosed):
    (unclosed / "run-wal").unlink()
    document = report(unclosed / "run")
    assert waits_ms(document)["cache.lock"] == 2400 and os.listdir(unclosed) == ["run"]
    assert any("without its -wal file" in warning for warning in document["warnings"])


def test_another_files_log_is_passed_over(unclosed):
    shutil.copyfile(SAMPLE, unclosed / "run")
    assert waits_ms(report(unclosed / "run"))["cache.lock"] == 2400


def test_the_manuals_command_makes_one_file_of_a_killed_recording(unclosed):
    manual = (ROOT / "docs" / "recordings.md").read_text()
    sql, = re.findall(r"^    sqlite3 run.lockprof '(.*)'$", manual, re.M)
    subprocess.run(["sqlite3", "run", sql], cwd=unclosed, check=True, timeout=TIMEOUT_S)
    assert os.listdir(unclosed) == ["run"]
    assert waits_ms(report(unclosed / "run"))["cache.lock"] == 4800


@pytest.mark.parametrize("suffix", ["-wal", "-shm", "-journal"])
def test_a_fifo_beside_a_recording_is_refused(edited, suffix):
    path = edited("PRAGMA journal_mode = WAL")
    os.mkfifo(f"{path}{suffix}")
    assert f"{suffix}': it is not a regular file" in refused("report", path)


def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    assert "No such file" in refused("report", tmp_path / "absent")
    for path in tmp_path, tmp_path / "fifo":
        assert "regular file" in refused("report", path)
        assert "regular file" in refused("record", "-o", path, "--", "true")
    assert "create its folder" in refused("record", "-o", tmp_path / "a" / "b", "--", "true")
    assert "too long" in refused("record", "-o", tmp_path / ("n" * 253), "--", "true")


def test_modes_do_not_mix(edited):
    offcpu = edited("UPDATE trace SET mode = 'offcpu'")
    for command in "report", "diff":
        assert "of offcpu" in refused(command, SAMPLE, offcpu)
    assert "about locks" in refused("report", offcpu, "--holders", status=2)


@pytest.mark.parametrize("line, cause", [
    ("report", "name is missing"), ("diff @", "name is missing"), ("diff @ @ @", "unexpected"),
    ("report @ -C 0", "-C only works while tracing"), ("report @ -m 1ms", "-m only works"),
    ("report @ -D 1", "-D only works"), ("report @ --exact", "--exact only works"),
    ("report @ --from 2 --to 1", "later than"), ("report @ --from 5", "3.00 s"),
    ("report @ --from x", "bad --from"), ("report @ -o @", "is a recording"),
    ("report @ -Y mutx", "pthread_mutex"), ("diff @ @ -Y mutx", "pthread_mutex"),
    ("diff @ @ --hist", "does not work with lockprof diff"), ("diff @ @ -o @.csv", "--json"),
    ("record -- true", "needs a file"), ("record -o - -- true", "needs a file"),
    ("record -o @.json -- true", "named like a report"),
    ("record -o @ --json -- true", "does not work with lockprof record"),
    ("--from 1 -- true", "another command"),
])
def test_wrong_usage_is_refused(edited, line, cause):
    assert cause in refused(*line.replace("@", str(edited(""))).split(), status=2)


def test_the_manual_names_every_column_and_its_queries_run():
    manual = (ROOT / "docs" / "recordings.md").read_text()
    queries = re.findall(r"```sql\n(.*?)```", manual, re.S)
    with contextlib.closing(sqlite3.connect(f"{SAMPLE.as_uri()}?mode=ro", uri=True)) as database:
        assert queries and all(database.execute(query).fetchall() for query in queries)
        for table, column in database.execute(
                "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c"):
            line, = re.findall(rf"^\| `{table}` \|.*", manual, re.M)
            assert column in ("id", "slice") or f"`{column}`" in line
