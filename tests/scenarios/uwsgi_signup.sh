#!/usr/bin/env bash
# truth: Five uWSGI workers send a 100 ms welcome mail inside an open SQLite write transaction. One holds the write lock while the others sleep and retry in SQLite's busy handler.
# state: trouble
# names: create_user application
sqlite3 site.db 'pragma journal_mode=wal; create table users(id integer primary key, name text)' >/dev/null
cat > site_app.py <<'PY'
import sqlite3, time
def send_welcome_mail(name): time.sleep(0.1)
def create_user(name):
    db = sqlite3.connect('site.db', timeout=60)
    try:
        db.execute('pragma synchronous=off')
        with db:
            db.execute('insert into users(name) values (?)', (name,))
            send_welcome_mail(name)
    finally: db.close()
def application(env, start_response):
    create_user('ann'); start_response('200 OK', [('Content-Length', '2')]); return [b'ok']
PY
uwsgi --plugin python3 --master --processes 5 --die-on-term --http-socket 127.0.0.1:8000 --wsgi-file site_app.py >progress.log 2>&1 & P=$!
for _ in $(seq 50); do curl -sf -o /dev/null 127.0.0.1:8000/ && break; sleep 0.05; done
wrk -t1 -c10 -d120s --timeout 60s http://127.0.0.1:8000/ >/dev/null &
sleep 0.7
echo READY $P; wait
