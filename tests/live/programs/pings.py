"""Clients that ask a server again and again, and measure how long they wait.

Usage: pings.py PORT CLIENTS QUICK [SLOW]. With SLOW, one more client sends that, with a pause in
between. It prints "ready", and at a line of input the average number of quick requests under way.
"""

import socket
import sys
import threading
import time

waits = []


def ask(request, pause_s, is_timed):
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as server:
        while True:
            asked = time.monotonic()
            server.sendall(request.encode())
            assert server.recv(65536)
            if is_timed:
                waits.append(time.monotonic() - asked)
            time.sleep(pause_s)


for _ in range(int(sys.argv[2])):
    threading.Thread(target=ask, args=(sys.argv[3], 0.005, True), daemon=True).start()
if sys.argv[4:]:
    threading.Thread(target=ask, args=(sys.argv[4], 0.02, False), daemon=True).start()
began = time.monotonic()
print("ready", flush=True)
sys.stdin.readline()
print(sum(waits) / (time.monotonic() - began), flush=True)
