"""Stands in for the exporters of a large job, which tests/fleet/write.c makes up.

As a program it serves the files of a directory: file N to requests for 127.1.0.0 plus N.
"""

import asyncio
import contextlib
import ipaddress
import subprocess
import sys
from pathlib import Path

FIRST = ipaddress.ip_address("127.1.0.0")
PORT = 10168


async def _serve(directory):
    answers = {int(path.name): path.read_bytes() for path in directory.iterdir()}

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        own = ipaddress.ip_address(writer.get_extra_info("sockname")[0])
        body = answers[int(own) - int(FIRST)]
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        writer.close()

    server = await asyncio.start_server(answer, "0.0.0.0", PORT, backlog=4096)
    print("ready", flush=True)
    await server.serve_forever()


@contextlib.contextmanager
def serving(host, writer, directory, count, culprit):
    """Yields the host list. `host` is a namespace, whose loopback has all the addresses."""
    directory.mkdir()
    subprocess.run([writer, directory, str(count), str(culprit)], check=True)
    command = [*host.prefix, sys.executable, __file__, directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline() == b"ready\n"
            yield ",".join(str(FIRST + number) for number in range(count))
        finally:
            server.kill()


if __name__ == "__main__":
    asyncio.run(_serve(Path(sys.argv[1])))
