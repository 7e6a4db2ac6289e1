"""Replies that are written byte for byte."""

import asyncio
from contextlib import asynccontextmanager, closing, suppress

import httpx
import pytest

from parity_runner.base.errors import CouldNotRun
from parity_runner.client import endpoint, transport
from parity_runner.client.transport import TimingClient, Trace
from parity_runner.client.waiting import WAIT_LISTENER
from parity_runner.engines import ENGINES
from tests.wire.proxy import EARLY_HINTS, REDIRECT

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
LOADING = OK.replace(b"200", b"503")


@asynccontextmanager
async def answering(*pieces):
    """A piece is bytes to write, or an event to wait for."""

    async def answer(reader, writer):
        with suppress(OSError, asyncio.CancelledError), closing(writer):
            await reader.read(1 << 16)
            for piece in pieces:
                if isinstance(piece, bytes):
                    writer.write(piece)
                    await asyncio.sleep(0.001)
                else:
                    await piece.wait()

    async with (
        await asyncio.start_server(answer, "127.0.0.1", 0) as server,
        TimingClient(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", 60) as client,
    ):
        yield client


def generation(*pieces):
    async def send():
        async with answering(*pieces) as client:
            with suppress(httpx.HTTPError):
                await client.exchange("/generate", trace := Trace(), (b"{}", "application/json"))
            return trace.status, b"".join(trace.chunks), client.unusable

    return asyncio.run(send())


@pytest.mark.parametrize(
    "interim",
    [
        b"",
        EARLY_HINTS,
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 102 Processing\r\n\r\n" + EARLY_HINTS,
        b"HTTP/1.0 199\r\nConnection: close\r\nContent-Encoding: gzip\r\n\r\n",
    ],
)
def test_interim_replies_are_skipped_wherever_the_reads_fall(interim):
    whole = interim + OK

    assert generation(whole) == generation(*(bytes([each]) for each in whole)) == (200, b"{}", None)


def test_an_interim_reply_is_no_answer_and_hides_no_error():
    assert generation(EARLY_HINTS) == generation(EARLY_HINTS * 10_000, EARLY_HINTS, OK) == (None, b"", None)
    assert generation(EARLY_HINTS, LOADING) == (503, b"{}", None)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        *((REDIRECT.replace(b"307", status), "redirects to") for status in (b"301", b"302", b"303", b"308")),
        (b"HTTP/1.1 200 OK\r\ncontent-encoding: BR\r\n\r\n..", "content-encoding: BR"),
        (b"HTTP/1.1 200 OK\r\nContent-Encoding: identity, zstd\r\n\r\n..", "identity, zstd"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", "gzip, chunked"),
        (b"HTTP/1.1 200 OK\r\nContent-Encoding: Identity\r\n\r\n{}", None),
        (b"HTTP/1.1 500 Error\r\nContent-Encoding: gzip\r\n\r\n..", None),
    ],
)
def test_which_replies_cannot_be_measured(reply, words):
    _, _, unusable = generation(reply)

    assert words in unusable if words else unusable is None


def test_a_port_that_speaks_no_http_is_not_waited_for_and_a_proxy_that_hangs_up_is():
    async def health(*pieces):
        async with answering(*pieces) as client:
            return await endpoint.Endpoint(client, ENGINES["vllm"]).health_error()

    assert "without a reply" in asyncio.run(health())
    with pytest.raises(CouldNotRun, match=r"not valid HTTP.*check the port"):
        asyncio.run(health(b"SSH-2.0-OpenSSH\r\n"))


def test_a_long_wait_says_what_it_is_for(monkeypatch):
    monkeypatch.setattr(endpoint, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(transport, "_QUIET_SECONDS", 0.05)

    async def wait(ask, *pieces):
        said, heard = [], asyncio.Event()
        WAIT_LISTENER.set(lambda line: (said.append(line), heard.set()))
        async with answering(*(piece or heard for piece in pieces)) as client:
            await ask(client)
        return said

    async def twice(client):
        server = endpoint.Endpoint(client, ENGINES["vllm"])
        return [await server.health_error() for _ in range(2)]

    (silent,) = asyncio.run(wait(lambda client: client.exchange("/generate", Trace(), (b"{}", "a/b")), None, OK))
    assert "waiting for the server to answer 1 request to /generate, for at most 60 s each" in silent
    assert sum("to be ready: /health gave HTTP 503" in line for line in asyncio.run(wait(twice, LOADING))) == 1
