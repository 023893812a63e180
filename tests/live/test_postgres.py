"""Debian's PostgreSQL against pg_stat_activity."""

import contextlib
import json
import os
import signal
import subprocess

import postgres
import pytest
from answers import holder, waiter
from harness import TIMEOUT_S, functions, lockprof, tracing
from serving import await_true

SECOND_NS = 10**9
# Each kind of wait, with the mean number of clients in it.
SAMPLER = """
    create function sample(seconds float) returns table (event text, mean float) as $$
    declare
        seen text[];
        rounds int := 0;
    begin
        while clock_timestamp() < statement_timestamp() + seconds * interval '1 s' loop
            perform pg_stat_clear_snapshot(), pg_sleep(0.003);
            seen := seen || array(select wait_event_type || ':' || wait_event
                                  from pg_stat_activity);
            rounds := rounds + 1;
        end loop;
        return query select e, count(*)::float / rounds from unnest(seen) e where e > '' group by e;
    end $$ language plpgsql;
"""
TABLES = """
    create table stock (id int primary key, n int); insert into stock values (1, 0), (2, 0);
    create table orders (n int);
"""
# The backend that writes the log first sleeps this long, with the lock held.
SLOW_COMMITS = "set commit_siblings = 0; set commit_delay = {};"


def update(row):
    return f"update stock set n = n + 1 where id = {row};"


class Session:
    def __init__(self, client):
        self.client = client
        self.pid = int(self.ask("select pg_backend_pid();"))

    def send(self, sql):
        print(sql, file=self.client.stdin, flush=True)

    def ask(self, sql):
        self.send(sql)
        return self.client.stdout.readline().strip()

    def run(self, sql):
        assert self.ask(f"{sql}\n\\echo done") == "done"


class Server:
    def __init__(self, pid, programs, folder):
        self.pid = pid
        self.programs = programs
        self.folder = folder
        self.address = postgres.address(folder)
        self.psql = [programs / "psql", "-XAtq", *self.address]
        self.clients = contextlib.ExitStack()

    def query(self, sql):
        return subprocess.run([*self.psql, "-c", sql], text=True, check=True, timeout=TIMEOUT_S,
                              stdout=subprocess.PIPE).stdout.strip()

    def start(self, command, **options):
        client = self.clients.enter_context(subprocess.Popen(
            command, text=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **options))
        self.clients.callback(client.kill)
        return client

    def session(self, sql=""):
        session = Session(self.start(self.psql, stdin=subprocess.PIPE))
        session.run(sql)
        return session

    def event(self, session):
        return self.query("select wait_event_type || ':' || wait_event from pg_stat_activity "
                          f"where pid = {session.pid}")

    def block(self, session, sql, event):
        session.send(sql)
        await_true(lambda: self.event(session) == event, event)
        return session

    def repeat(self, sql, clients):
        script = self.folder / "script"
        script.write_text(sql)
        self.start([self.programs / "pgbench", "-n", f"-c{clients}", f"-T{TIMEOUT_S}",
                    f"-f{script}", *self.address])
        await_true(lambda: self.query("select count(*) from pg_stat_activity where query > '' "
                                      "and application_name = 'pgbench'") == str(clients), "load")

    def trace(self, *options, status=0):
        return json.loads(lockprof("--json", "-p", str(self.pid), "--children", "-d", "1",
                                   *options, status=status)[0])

    def trace_during(self, work, *options):
        with tracing("--json", "-p", str(self.pid), "--children", *options) as terminal:
            result = work()
            terminal.press_ctrl_c()
            return json.loads(terminal.finish()), result

    def trace_and_sample(self):
        sampler = self.session()
        report, means = self.trace_during(
            lambda: sampler.ask("select jsonb_object_agg(event, mean) from sample(2.5);"))
        return report, json.loads(means)

    def disconnect_all(self):
        self.clients.close()
        await_true(lambda: not self.query(
            "select pg_terminate_backend(pid) from pg_stat_activity "
            "where backend_type = 'client backend' and pid != pg_backend_pid()"), "their end")


@pytest.fixture(scope="module")
def cluster():
    with postgres.running() as facts:
        server = Server(*facts)
        server.query(TABLES + SAMPLER)
        yield server


@pytest.fixture
def server(cluster):
    yield cluster
    cluster.disconnect_all()


def first_lock(report, lock_type, name):
    lock = report["locks"][0]
    assert (lock["type"], lock["name"]) == (lock_type, name)
    assert [other["name"] for other in report["locks"]].count(name) == 1
    return lock


def mean_waiters(report, *names):
    return sum(lock["wait_total_ns"] for lock in report["locks"]
               if lock["name"] in names) / report["duration_ns"]


def blame_ns(lock, session):
    return sum(row["blame_ns"] for row in lock["holders"] if row["pid"] == session.pid)


def test_hot_row_agrees_with_the_samples(server):
    server.repeat(f"begin;\n{update(1)}\nselect pg_sleep(0.005);\ncommit;", clients=6)
    report, means = server.trace_and_sample()
    names = ["Lock:transactionid", "Lock:tuple"]
    first_lock(report, "postgres_lock", max(names, key=lambda name: means.get(name, 0)))
    assert mean_waiters(report, *names) == pytest.approx(
        sum(means.get(name, 0) for name in names), rel=0.1)
    lock, = (lock for lock in report["locks"] if lock["name"] == "Lock:transactionid")
    assert lock["pid"] == server.pid
    assert waiter(lock, "XactLockTableWait") == "XactLockTableWait"
    assert holder(lock, "CommitTransactionCommand") == "CommitTransactionCommand"


def test_log_lock_agrees_with_the_samples(server):
    server.repeat(SLOW_COMMITS.format(10_000) + "\ninsert into orders values (1);", clients=6)
    report, means = server.trace_and_sample()
    lock = first_lock(report, "postgres_lwlock", "LWLock:WALWrite")
    assert mean_waiters(report, lock["name"]) == pytest.approx(means[lock["name"]], rel=0.1)
    assert waiter(lock, "XLogFlush") == holder(lock, "XLogFlush") == "XLogFlush"


def test_lwlock_that_was_awaited_before_the_trace_has_its_name(server):
    writer, committer = server.session(SLOW_COMMITS.format(100_000)), server.session()
    writer.send("do $$ begin loop insert into orders values (1); commit; end loop; end $$;")

    def stop_the_holder():
        os.kill(writer.pid, signal.SIGCONT)
        committer.send("insert into orders values (1);")
        server.query("select pg_sleep(0.03)")
        os.kill(writer.pid, signal.SIGSTOP)
        return server.event(committer) == "LWLock:WALWrite"

    try:
        await_true(stop_the_holder, "a stopped holder")
        lock = first_lock(server.trace(), "postgres_lwlock", "LWLock:WALWrite")
    finally:
        os.kill(writer.pid, signal.SIGCONT)
    assert lock["wait_max_ns"] == pytest.approx(SECOND_NS, rel=0.05)


def test_idle_transaction_is_named_for_all_who_queue_behind_it(server):
    readers = [server.session(), server.session()]
    idler = server.session("begin; select from stock limit 0;")
    server.block(server.session(), "begin; lock table stock;", "Lock:relation")
    for reader in readers:
        server.block(reader, "select from stock;", "Lock:relation")
    lock = first_lock(server.trace(), "postgres_lock", "Lock:relation")
    assert lock["wait_total_ns"] == pytest.approx(3 * SECOND_NS, rel=0.05)
    assert blame_ns(lock, idler) == pytest.approx(3 * SECOND_NS, rel=0.05)
    assert "secure_read" in functions(lock["holders"][0]["stack"])
    text = lockprof("-p", str(readers[0].pid), "-d", "0.5")[0]
    assert "Lock:relation" in text and f"[owner: pid {idler.pid}, postgres]" in text


def test_time_off_the_cpu_for_a_row_is_a_locks(server):
    idler = server.session(f"begin; {update(1)}")
    blocked = server.block(server.session(), update(1), "Lock:transactionid")
    report = server.trace("--offcpu")
    longest = {row["pid"]: row for row in sorted(report["stacks"], key=lambda row: row["time_ns"])}
    assert (longest[blocked.pid]["reason"], longest[idler.pid]["reason"]) == ("lock", "network")
    assert report["host"] == os.uname().nodename


@pytest.mark.parametrize("budget", ["90%", "1%"], ids=["hooked", "sampled"])
def test_long_wait_is_not_charged_to_quick_holders_of_other_rows(server, budget):
    """The waiter wakes after a second to look for a deadlock, which does not end its wait."""
    slow, blocked = server.session(f"begin; {update(2)}"), server.session()
    server.repeat(update(1), clients=2)

    def wait_for_slow():
        """A rollback has a stack of its own, and so a row of its own among the holders."""
        server.block(blocked, update(2), "Lock:transactionid")
        server.query("select pg_sleep(1.6)")
        waited_s = slow.ask("select extract(epoch from clock_timestamp() - query_start) "
                            f"from pg_stat_activity where pid = {blocked.pid}; rollback;")
        # A wait that ends within one tick of the trace's end is still waiting, to the sampler.
        blocked.run("do $$ begin perform pg_sleep(0.1); end $$;")
        return float(waited_s)

    report, waited_s = server.trace_during(wait_for_slow, "--budget", budget)
    lock = first_lock(report, "postgres_lock", "Lock:transactionid")
    assert blame_ns(lock, slow) == pytest.approx(waited_s * SECOND_NS, rel=0.1)
    assert lock["wait_max_ns"] == pytest.approx(waited_s * SECOND_NS, rel=0.1)


def test_session_that_cancels_a_waiter_is_no_holder(server):
    server.session("do $$ begin perform pg_advisory_lock(7); end $$;")
    blocked = server.block(server.session(), "select pg_advisory_lock(7);", "Lock:advisory")
    report, _ = server.trace_during(
        lambda: server.query(f"select pg_sleep(0.6), pg_cancel_backend({blocked.pid})"))
    assert first_lock(report, "postgres_lock", "Lock:advisory")["holders"] == []


def test_deadlock_is_found_before_the_server_breaks_it(server):
    one, two = (server.session(f"set deadlock_timeout = '60s'; begin; {update(row)}")
                for row in (1, 2))
    server.block(one, update(2), "Lock:transactionid")
    server.block(two, update(1), "Lock:transactionid")
    deadlock, = server.trace("--fail-on-deadlock", status=3)["deadlocks"]
    assert {thread["tid"]: thread["held_by"] for thread in deadlock["threads"]} == {
        one.pid: two.pid, two.pid: one.pid}


def test_idle_server_has_no_lock_of_note(server):
    server.session(f"begin; {update(1)}")
    server.session().send("select pg_sleep(60);")
    report = server.trace("--fail-over", "50ms", "--fail-on-deadlock")
    assert report["thread_count"] > 5


def test_a_client_that_waits_for_a_row_is_followed_to_the_forgotten_transaction(server):
    forgotten = server.session(f"begin; {update(1)}")
    server.block(server.session(), update(1), "Lock:transactionid")
    client = server.block(server.session(), update(1), "Lock:tuple").client
    report = json.loads(lockprof("--json", "-p", str(client.pid), "-d", "2", "--fail-on-stuck",
                                 status=3)[0])
    assert [step["pid"] for step in report["cause"]["path"]][-2:] == [forgotten.pid,
                                                                      forgotten.client.pid]
    assert "idle in transaction" in report["cause"]["text"]
    assert "stock" not in json.dumps(report), "no statement's text is kept"
    assert server.query(report["verdict"]["step"].split(": ")[1]) == "t"
    await_true(lambda: not server.query("select 1 from pg_locks where not granted"), "the row")


def test_sessions_on_a_busy_row_are_not_blamed_for_one_that_is_hung(server):
    forgotten = server.session(f"begin; {update(1)}")
    first = server.block(server.session(), update(1), "Lock:transactionid")
    server.repeat(f"begin;\n{update(2)}\nselect pg_sleep(0.02);\ncommit;", clients=3)
    report = server.trace("--fail-on-stuck", status=3)
    stuck, = report["stuck"]
    lock, = (lock for lock in report["locks"] if lock["id"] == stuck["lock"])
    assert [thread["tid"] for thread in stuck["threads"]] == [first.pid]
    assert {row["pid"] for row in lock["holders"]} == {forgotten.pid}
