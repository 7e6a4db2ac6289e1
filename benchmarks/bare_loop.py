"""The least that a client can do: connect beforehand, stamp on arrival, and parse afterwards.

`python -m benchmarks.bare_loop PORT STREAMS WAVES TOKENS` prints each request's TTFT as a JSON list.
"""

import asyncio
import json
import sys
import time

import httptools
import uvloop


class _Stream(asyncio.Protocol):
    def __init__(self) -> None:
        self.done = asyncio.get_running_loop().create_future()
        self.chunks: list[tuple[float, bytes]] = []
        self._parser = httptools.HttpResponseParser(self)
        self._now = 0.0

    def data_received(self, data: bytes) -> None:
        self._now = time.perf_counter()
        self._parser.feed_data(data)

    def on_body(self, chunk: bytes) -> None:
        self.chunks.append((self._now, chunk))

    def on_message_complete(self) -> None:
        self.done.set_result(None)


async def _wave(port: int, streams: int, tokens: int) -> list[float]:
    body = json.dumps({"prompt": "word " * 32, "max_tokens": tokens, "stream": True}).encode()
    request = b"POST /v1/completions HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
    loop = asyncio.get_running_loop()
    connections = [await loop.create_connection(_Stream, "127.0.0.1", port) for _ in range(streams)]
    sent = []
    for socket, _ in connections:
        sent.append(time.perf_counter())
        socket.write(request)
    await asyncio.wait([stream.done for _, stream in connections])
    for socket, stream in connections:
        socket.abort()
        events = b"".join(chunk for _, chunk in stream.chunks).split(b"\n\n")[:-2]
        if sum(len(json.loads(event[6:])["choices"]) for event in events) != tokens:
            raise SystemExit("a stream lost tokens")
    return [stream.chunks[0][0] - began for began, (_, stream) in zip(sent, connections, strict=True)]


async def _run(port: int, streams: int, waves: int, tokens: int) -> list[float]:
    return [ttft for _ in range(waves) for ttft in await _wave(port, streams, tokens)]


if __name__ == "__main__":
    print(json.dumps(uvloop.run(_run(*map(int, sys.argv[1:])))))
