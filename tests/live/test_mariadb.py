"""Debian's MariaDB, which has no names for InnoDB's functions, against its own statistics."""

import contextlib
import json
import subprocess

import pytest
from answers import waiter
from harness import DEFAULT_BUDGET, TIMEOUT_S, functions, lockprof, started
from serving import await_true, is_listening, only_lock, trace_a_second, trace_during

TABLES = """
    create database shop; use shop;
    create table stock (id int primary key, n int); insert into stock values (1, 0), (2, 0);
    create table legacy (n int) engine=myisam; insert into legacy values (0);
    create table orders (id int auto_increment primary key, n int);
"""
UPDATE = "update shop.stock set n = n + 1 where id = 1;"


class Server:
    def __init__(self, pid, socket):
        self.pid = pid
        self.client = ["mariadb", "--no-defaults", "-S", str(socket), "-Nn"]

    def query(self, sql):
        return subprocess.run(self.client, input=sql, text=True, check=True, timeout=TIMEOUT_S,
                              stdout=subprocess.PIPE).stdout

    def status(self, name):
        return int(self.query(f"show global status like '{name}'").split()[1])

    def count(self, state):
        return self.query("select state from information_schema.processlist").count(state)

    def run_together(self, *scripts):
        clients = [subprocess.Popen([*self.client, "-e", sql], stdout=subprocess.DEVNULL)
                   for sql in scripts]
        assert [client.wait(TIMEOUT_S) for client in clients] == [0] * len(clients)

    @contextlib.contextmanager
    def sessions(self):
        """Gives a function that sends a new connection some SQL, and leaves it open."""
        with contextlib.ExitStack() as stack:
            def send(sql):
                client = stack.enter_context(subprocess.Popen(
                    self.client, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
                stack.callback(client.kill)
                print(sql, file=client.stdin, flush=True)
                return client
            yield send
        others = "select id from information_schema.processlist where id != connection_id()"
        for connection in self.query(others).split():
            subprocess.run([*self.client, "-e", f"kill {connection}"], capture_output=True)
        await_true(lambda: not self.query(others), "the connections to end")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mariadb")
    socket = folder / "socket"
    (folder / "data").mkdir()
    with started(["/usr/sbin/mariadbd", "--no-defaults", "--user=root", f"--datadir={folder}/data",
                  f"--socket={socket}", f"--log-error={folder}/log", "--skip-networking",
                  "--skip-grant-tables", "--innodb-log-file-size=32M",
                  "--innodb-stats-persistent=0"]) as process:
        await_true(lambda: is_listening(socket), "MariaDB")
        server = Server(process.pid, socket)
        server.query(TABLES)
        yield server


def assert_all_wait_throughout(report, lock_type, waiters):
    lock = only_lock(report, lock_type)
    assert lock["in_progress"] == waiters
    assert lock["wait_total_ns"] == pytest.approx(waiters * report["duration_ns"], rel=0.05)
    assert not lock["holders"]
    assert not report["deadlocks"]
    return lock


def test_an_idle_server_trips_no_gate(server):
    with server.sessions() as send:
        send("select 1;").stdout.readline()
        send("do sleep(60);")
        report = trace_a_second(server.pid, gate="100ms")
    assert sum(wait["wait_total_ns"] for wait in report["idle_waits"]) > 2 * report["duration_ns"]


def test_threads_that_are_cached_for_the_next_clients_are_not_hung(server):
    server.run_together(*["do sleep(0.3)"] * 8)
    await_true(lambda: server.status("Threads_cached") >= 6, "the threads to be cached")
    report = trace_a_second(server.pid, gate="100ms")
    assert not report["blocked"] and report["verdict"]["kind"] in ("idle", "unseen")


def test_a_slow_transaction_is_blamed_for_a_hot_row(server):
    slow = f"begin; {UPDATE} do sleep(0.15); commit;" * 10
    server.query("set global innodb_flush_log_at_trx_commit = 0")
    before_ms = server.status("Innodb_row_lock_time")
    report = trace_during(lambda: server.run_together(slow, *[UPDATE * 10] * 3, *[
        f"{UPDATE} do sleep(0.01);" * 10] * 3), server.pid)
    waited_ms = server.status("Innodb_row_lock_time") - before_ms
    lock = only_lock(report, "innodb_row")
    assert lock["wait_total_ns"] / 1e6 == pytest.approx(waited_ms, rel=0.1)
    updates = "mysql_update", "Sql_cmd_update::update_single_table"  # in 10, and in 11
    assert waiter(lock, *updates) in updates
    # Only the slow one says COMMIT; the others commit with their statement.
    slow_ns = sum(row["blame_ns"] for row in lock["holders"]
                  if "trans_commit(THD*)" in functions(row["stack"]))
    assert slow_ns >= 0.9 * sum(row["blame_ns"] for row in lock["holders"])
    assert slow_ns >= 0.8 * lock["wait_total_ns"]


def test_quick_transactions_are_not_blamed_for_another_row_that_is_hung(server):
    hung = "update shop.stock set n = n + 1 where id = 2;"
    with server.sessions() as send:
        forgotten = send(f"begin; {hung} select 1;")
        forgotten.stdout.readline()
        for _ in range(6):
            send(hung)
        await_true(lambda: server.status("Innodb_row_lock_current_waits") == 6, "six waits")
        before_ms = server.status("Innodb_row_lock_time")
        quick = f"begin; {UPDATE} do sleep(0.02); commit; do sleep(0.001);" * 40
        report = trace_during(lambda: server.run_together(quick, quick), server.pid)
        waited_ms = server.status("Innodb_row_lock_time") - before_ms
    stuck, busy = (lock for lock in report["locks"] if lock["type"] == "innodb_row")
    assert sum(row["blame_ns"] for row in busy["holders"]) / 1e6 == pytest.approx(waited_ms,
                                                                                  rel=0.2)
    assert [(hang["lock"], len(hang["threads"])) for hang in report["stuck"]] == [(stuck["id"], 6)]
    assert not stuck["holders"]
    assert f"(pid {forgotten.pid})" in report["cause"]["text"]
    assert "sys.innodb_lock_waits" in report["verdict"]["step"]


def test_rows_held_by_an_idle_transaction(server):
    with server.sessions() as send:
        send("begin; update shop.stock set n = n + 1; select 1;").stdout.readline()
        send(UPDATE)
        send("select n from shop.stock where id = 2 for update;")
        send("insert into shop.stock values (3, 0);")
        await_true(lambda: server.status("Innodb_row_lock_current_waits") == 3, "three waits")
        assert_all_wait_throughout(trace_a_second(server.pid), "innodb_row", 3)


def test_readers_behind_an_alter_behind_an_idle_transaction(server):
    with server.sessions() as send:
        send("begin; select count(*) from shop.orders;").stdout.readline()
        for waits, sql in enumerate(["alter table shop.orders comment 'x';",
                                     *["select * from shop.orders;"] * 2], 1):
            send(sql)
            await_true(lambda: server.count("metadata lock") == waits, "a wait")
        lock = assert_all_wait_throughout(trace_a_second(server.pid), "mysql_mdl", 3)
    assert waiter(lock, "open_table", "upgrade_shared_lock") == "open_table"


def test_a_myisam_table_held_by_a_long_update(server):
    with server.sessions() as send:
        send("update shop.legacy set n = sleep(60);")
        await_true(lambda: server.count("User sleep"), "the update")
        send("select * from shop.legacy;")
        send("delete from shop.legacy where n = 5;")
        await_true(lambda: server.count("table level lock") == 2, "two waits")
        assert_all_wait_throughout(trace_a_second(server.pid), "mysql_table", 2)


def test_latches_and_the_log_are_known_without_names(server):
    server.query("set global innodb_flush_log_at_trx_commit = 1")
    script = "use shop; insert into orders (n) select seq from seq_1_to_100;" * 150
    report = trace_during(lambda: server.run_together(*[script] * 8), server.pid)
    names = [lock["name"] for lock in report["locks"] if lock["type"] == "innodb_latch"]
    assert names.count("redo log") == 1
    assert [name for name in names if name.startswith("latch in ")]
    assert not [row for wait in report["locks"] + report["idle_waits"] if wait["type"] == "futex"
                for row in wait["waiters"] if row["stack"]
                and row["stack"][0]["function"] == "syscall"]


@pytest.mark.alone
def test_requests_that_follow_each_other_on_a_unix_socket_are_not_one_old_request(server):
    load = ["sysbench", "oltp_read_only", f"--mysql-socket={server.client[3]}", "--mysql-user=root",
            "--mysql-db=shop", "--db-ps-mode=disable", "--table-size=10000", "--threads=16"]
    subprocess.run([*load, "prepare"], check=True, stdout=subprocess.DEVNULL)
    with started([*load, "--time=0", "run"]):
        report = json.loads(lockprof("--json", DEFAULT_BUDGET, "-p", str(server.pid), "-d", "4")[0])
    assert 1 < report["requests"]["unanswered"] <= 16
    assert report["requests"]["oldest_ns"] < 1e9
