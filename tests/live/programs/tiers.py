"""The tiers of a service. Each prints "ready". An address is HOST:PORT, or a Unix socket's path.

    backend ADDRESS [SOCKETS]   a thread for each client; a request is the name of a function here
    proxy ADDRESS UPSTREAM      an event loop that passes requests on
    front ADDRESS UPSTREAM...   a thread for each client, which asks each upstream in turn
    load ADDRESS COUNT REQUEST  so many clients, which ask again and again

An upstream may end in =REQUEST, which then replaces the client's.
"""

import asyncio
import resource
import socket
import sys
import threading
import time

ledger = threading.Lock()


def parse(address):
    host, _, port = address.rpartition(":")
    return (socket.AF_INET, (host, int(port))) if host else (socket.AF_UNIX, address)


def connect(address):
    family, where = parse(address)
    connection = socket.socket(family)
    connection.connect(where)
    return connection.makefile("rw", buffering=1)


def ask(connection, request):
    print(request, file=connection, flush=True)
    return connection.readline()


def quick():
    sum(range(2000))


def slow():
    time.sleep(0.3)


def recount_shelves():
    time.sleep(600)


def export_catalogue():
    time.sleep(600)


def post_entry():
    with ledger:
        recount_shelves()


def serve(address, make_handler):
    def converse(client):
        handle = make_handler()
        for request in client:
            handle(request.strip())
            print("done", file=client, flush=True)

    family, where = parse(address)
    listener = socket.create_server(where, family=family)
    print("ready", flush=True)
    while True:
        threading.Thread(target=converse, args=[listener.accept()[0].makefile("rw")]).start()


def backend(address, sockets="0"):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    threading.Timer(0.2, lambda: spare.extend(
        socket.socket(socket.AF_UNIX) for _ in range(int(sockets))) or print("full", flush=True)
    ).start()
    spare = []
    serve(address, lambda: lambda request: globals()[request]())


def front(address, *upstreams):
    def make_handler():
        connections = {}

        def place_order(request):
            for upstream in upstreams:
                where, _, own_request = upstream.partition("=")
                if where not in connections:
                    connections[where] = connect(where)
                ask(connections[where], own_request or request)
        return place_order

    serve(address, make_handler)


def proxy(address, upstream):
    async def relay(reader, writer):
        family, where = parse(upstream)
        onward = await (asyncio.open_unix_connection(where) if family == socket.AF_UNIX
                        else asyncio.open_connection(*where))
        async for request in reader:
            onward[1].write(request)
            writer.write(await onward[0].readline())

    async def run():
        server = await asyncio.start_server(relay, *parse(address)[1])
        print("ready", flush=True)
        await server.serve_forever()

    asyncio.run(run())


def load(address, count, request):
    def keep_asking(connection):
        while ask(connection, request):
            time.sleep(0.002)

    for _ in range(int(count)):
        threading.Thread(target=keep_asking, args=[connect(address)]).start()
    print("ready", flush=True)


globals()[sys.argv[1]](*sys.argv[2:])
