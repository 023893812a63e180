"""A server and its clients in one state: python3 conversation.py serve|ask MODE [ADDRESS].

The server prints its port, and each side then prints "ready" and stays.
"""

import socket
import sys
import threading
import time

CLIENTS = 6
# In these modes the clients only ever send.
STREAMS = ["stream", "stream-read-in-spells"]
role, mode = sys.argv[1:3]
host = sys.argv[3] if len(sys.argv) > 3 else "127.0.0.1"


def serve():
    listener = socket.create_server((host, 0))
    print(listener.getsockname()[1], flush=True)
    connections = [listener.accept()[0] for _ in range(0 if mode == "backlog" else CLIENTS)]
    for connection in connections:
        # The whole exchange takes less than one of the kernel's ticks, as on a busy connection.
        connection.sendall(b"go")
        connection.recv(100)
        connection.sendall(b"first answer")
        if mode != "answered":
            connection.recv(100)
    print("ready", flush=True)
    while mode in STREAMS:
        for connection in connections:
            connection.recv(100)
        if mode == "stream-read-in-spells":
            time.sleep(0.03)
    threading.Event().wait()


def ask():
    port = int(input())
    connections = [socket.create_connection((host, port)) for _ in range(CLIENTS)]
    for connection in connections if mode != "backlog" else []:
        connection.recv(100)
        connection.sendall(b"first")
        connection.recv(100)
        if mode != "answered":
            connection.sendall(b"second")
    print("ready", flush=True)
    while mode in STREAMS:
        time.sleep(0.02)
        for connection in connections:
            connection.sendall(b"more")
    connections[0].recv(100)


{"serve": serve, "ask": ask}[role]()
