#!/usr/bin/env bash
# truth: A scheduler daemon holds its pid-file lock for life, uncontended, and runs a short SQLAlchemy job five times a second. Other threads wait on an empty queue, a stop event and the output of a quiet tail -F child; every job runs on time.
# state: healthy
# names: -
cat > scheduler.py <<'E'
import fcntl, queue, subprocess, threading
import sqlalchemy as sa
pidfile = open("scheduler.pid", "w"); fcntl.flock(pidfile, fcntl.LOCK_EX | fcntl.LOCK_NB)
engine = sa.create_engine("sqlite:///jobs.db", poolclass=sa.pool.QueuePool, pool_size=4, connect_args={"check_same_thread": False})
with engine.begin() as c: c.execute(sa.text("create table reminders(due integer)"))
jobs = queue.Queue(50); stop = threading.Event()
def check_reminders():
    with engine.connect() as c: c.execute(sa.text("select count(*) from reminders")).scalar()
def worker_loop():
    while True: jobs.get()()
def watch_commands():
    for line in subprocess.Popen(["tail", "-F", "commands"], stdout=subprocess.PIPE).stdout:
        if line.strip() == b"stop": stop.set()
def tick_loop():
    while not stop.wait(0.2): jobs.put(check_reminders)
open("commands", "w").close()
for f in [worker_loop] * 6 + [watch_commands, tick_loop]: threading.Thread(target=f, daemon=True).start()
open("started", "w").close()
stop.wait()
E
/usr/bin/python3 scheduler.py & P=$!
for _ in $(seq 160); do [ -e started ] && break; sleep 0.05; done; sleep 0.5
echo "READY $P"
wait
