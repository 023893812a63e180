#!/usr/bin/env bash
# truth: A Python daemon holds a pid-file flock for life, waits on a long-lived tail child and polls a nearly empty spool directory with sleeps. The few files that arrive are handled at once by an idle executor.
# state: healthy
# names: -
mkdir spool; touch commands
cat > spoold.py <<'PY'
import concurrent.futures, fcntl, os, subprocess, threading, time
def import_file(path):
    os.unlink(path); print('done', flush=True)
def scan_spool(pool):
    while True:
        list(pool.map(import_file, ['spool/' + f for f in os.listdir('spool')]))
        time.sleep(0.1)
def read_commands(child):
    for line in child.stdout: print('command', line)
pidfile = open('spoold.pid', 'w'); fcntl.flock(pidfile, fcntl.LOCK_EX | fcntl.LOCK_NB)
child = subprocess.Popen(['tail', '-f', 'commands'], stdout=subprocess.PIPE)
threading.Thread(target=read_commands, args=(child,)).start()
threading.Thread(target=scan_spool, args=(concurrent.futures.ThreadPoolExecutor(4),)).start()
child.wait()
PY
/usr/bin/python3 spoold.py >progress.log 2>app.err & P=$!
while :; do : > spool/$RANDOM; sleep 0.4; done &
sleep 1
echo READY $P; wait
