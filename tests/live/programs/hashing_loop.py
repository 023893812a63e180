"""Hashes passwords in libcrypto on its event loop, while ten other tasks are due."""

import asyncio
import hashlib


async def verify():
    hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 1_500_000)


async def log_in():
    while True:
        await verify()
        await asyncio.sleep(0.02)


async def beat():
    while True:
        await asyncio.sleep(0.01)


async def main():
    await asyncio.gather(log_in(), *(beat() for _ in range(10)))


asyncio.run(main())
