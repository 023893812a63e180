"""Usage: aiohttp_server.py PORT

An aiohttp server with a few idle clients, which prints asyncio's own list of its tasks on request.
"""

import asyncio
import sys
import threading
from pathlib import Path

import aiohttp
from aiohttp import web

sys.path.insert(0, str(Path(__file__).parents[2] / "live/programs"))
from bazaar import answer_with_dumps  # noqa: E402

PORT = int(sys.argv[1])
URL = f"http://127.0.0.1:{PORT}"


async def greet(_):
    return web.Response(text="hello")


async def listen(request):
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    await socket.receive()
    return socket


async def main():
    application = web.Application()
    application.add_routes([web.get("/", greet), web.get("/socket", listen)])
    runner = web.AppRunner(application)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", PORT).start()
    async with aiohttp.ClientSession() as session, session.ws_connect(f"{URL}/socket") as socket:
        for reply in await asyncio.gather(*(session.get(URL) for _ in range(3))):
            await reply.read()
        threading.Timer(0.2, answer_with_dumps, [asyncio.get_running_loop()]).start()
        await socket.receive()


asyncio.run(main())
