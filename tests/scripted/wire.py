"""Just enough HTTP/1.1 and server-sent events, with the quirks that concern bytes."""

import asyncio
import json
from http import HTTPStatus

from plants import Plants

_FLOODS = {
    "events": b"f0000\r\n" + b"{}\n\ndata: " * 0x18000 + b"\r\n",
    "one-event": b"100000\r\n" + b"x" * 0x100000 + b"\r\n",
    "crumbs": b"1\r\nx\r\n" * 10_000,
    "drips": b"1\r\nx\r\n",
    **dict.fromkeys(("headers", "trailers"), b"a: b\r\n" * 10_000),
}


class Cut(Exception):
    """Drop the connection, wherever the reply has got to."""


class Exchange:
    """One request and the means to answer it."""

    def __init__(self, method, path, headers, body, writer: asyncio.StreamWriter, plants: Plants) -> None:
        self.method = method
        self.path = path
        self.headers = headers
        self.body = body
        self.streaming = False
        self._writer = writer
        self._plants = plants

    async def reply(self, status: int, content: object, kind: str = "application/json") -> None:
        body = _encode(content)
        await self._write(self._head(status, kind, f"Content-Length: {len(body)}") + body)

    async def event(self, content: object) -> None:
        newline = b"\r\n" if self._plants.find("crlf") else b"\n"
        data = b"data: " + _encode(content) + newline * 2
        if self._plants.find("sse-comments"):
            data = b": ping" + newline * 2 + b': data: {"error": "only a comment"}' + newline + data
        await self.chunk(data, "text/event-stream")

    async def chunk(self, data: bytes, kind: str) -> None:
        if not self.streaming:
            self.streaming = True
            await self._write(self._head(200, kind, "Transfer-Encoding: chunked"))
        await self._write(b"%x\r\n%b\r\n" % (len(data), data))

    async def flood(self, manner: str) -> None:
        """Until the client hangs up. For headers, the reply must not have begun."""
        if manner == "headers":
            await self._write(b"HTTP/1.1 200 OK\r\n")
        else:
            await self.chunk(b"data: ", "text/event-stream")
        if manner == "trailers":
            await self._write(b"0\r\n")
        block = _FLOODS[manner]
        while True:
            await self._write(block)
            await asyncio.sleep(0.02 if manner == "drips" else 0)

    async def end_events(self) -> None:
        await self._write(b"0\r\n\r\n")

    def _head(self, status: int, kind: str, framing: str) -> bytes:
        lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", f"Content-Type: {kind}", framing]
        if self._plants.find("close"):
            lines.append("Connection: close")
        return "\r\n".join([*lines, "", ""]).encode()

    async def _write(self, data: bytes) -> None:
        dribble = self._plants.find("dribble")
        size = dribble.get("size", 3) if dribble else len(data)
        for offset in range(0, len(data), size):
            self._writer.write(data[offset : offset + size])
            await self._writer.drain()
            if dribble:
                await asyncio.sleep(0)


class Arrivals:
    """The connections that have not sent a request yet.

    A client that connects for a whole wave before sending shows how many requests are still to come,
    so the wave can form one batch however busy the machine is.
    """

    def __init__(self) -> None:
        self.silent: set[asyncio.StreamWriter] = set()

    async def gather(self) -> None:
        for _ in range(10):  # accepting a connection takes asyncio a few turns
            await asyncio.sleep(0)
        for _ in range(2000):
            if not self.silent:
                break
            await asyncio.sleep(0.001)


async def serve(host: str, port: int, handle, plants: Plants, arrivals: Arrivals) -> asyncio.Server:
    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        arrivals.silent.add(writer)
        try:
            while True:
                request = await _read_request(reader)
                arrivals.silent.discard(writer)
                await handle(Exchange(*request, writer, plants))
                if plants.find("close"):
                    break
        except (Cut, ConnectionError, asyncio.IncompleteReadError):
            pass
        finally:
            arrivals.silent.discard(writer)
            writer.close()

    return await asyncio.start_server(converse, host, port, backlog=1024)


async def _read_request(reader: asyncio.StreamReader) -> tuple[str, str, dict[str, str], bytes]:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
    method, target, _ = first.split(" ")
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    body = await reader.readexactly(int(headers.get("content-length", 0)))
    return method, target.partition("?")[0], headers, body


def _encode(content: object) -> bytes:
    # Real engines send U+2028 and Hangul unescaped.
    return content if isinstance(content, bytes) else json.dumps(content, ensure_ascii=False).encode()
