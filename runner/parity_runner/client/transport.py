"""An httpx transport that is fit for timing.

httpx's own transport spends so long on each event that, with many streams, it measures itself. This one
connects before the clock starts, stamps bytes as they arrive, and leaves all decoding until the wave is over.
Each request has a fresh connection, so none is ever retried or queued behind another.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Self

import httptools
import httpx

from parity_runner.base.ports import port_of
from parity_runner.base.wording import counted, printable, shortened
from parity_runner.client import tls
from parity_runner.client.waiting import WaitNotice

MAX_REPLY_BYTES = 128 << 20
MAX_WAVE_BYTES = 2 << 30
MAX_HEADER_BYTES = 256 << 10
HUNG_UP = "the client hung up, as was planned"
NOT_HTTP = "the reply is not valid HTTP"
_CHUNK_COST = 64
"""What it takes to keep a chunk and its time. Without it, chunks of one byte would stay under any limit for long."""
_WEIGHED_EVERY = 64 << 10
_CONNECT_SECONDS = 30.0
_QUIET_SECONDS = 30.0
"""How long all requests may go without a byte before the wait is announced."""
_INTERIM = re.compile(rb"HTTP/1\.\d 1(?!01)\d\d")
_END_OF_HEAD = re.compile(rb"\r?\n\r?\n")
_STATUS_BYTES = len(b"HTTP/1.1 200")

Headers = list[tuple[bytes, bytes]]


class UnusableRoute(httpx.TransportError):
    """The way to the server is at fault, and neither waiting nor the server's engine would change that."""


@dataclass
class WaveBytes:
    """The bytes that all replies of one wave hold."""

    size: int = 0


@dataclass
class Trace:
    """One exchange as it happened. It keeps what had arrived even if the request fails."""

    release: Callable[[], Awaitable[None]] | None = None
    """Awaited between connecting and sending."""
    linger: Callable[[], Awaitable[None]] | None = None
    """Awaited after the last byte, before any further work on the request."""
    on_chunk: Callable[[bytes], None] | None = None
    """For the rare request that another waits on."""
    hang_up: "asyncio.Future[None] | None" = None
    """Once it is done, the connection is closed without waiting for the rest of the reply."""
    load: WaveBytes = field(default_factory=WaveBytes)
    size: int = 0
    """Its own part of the load."""
    oversized: bool = False
    sent: float | None = None
    ended: float | None = None
    status: int | None = None
    chunks: list[bytes] = field(default_factory=list)
    arrivals: list[float] = field(default_factory=list)


class TimingTransport(httpx.AsyncBaseTransport):
    """The read time-out covers the whole reply."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        trace: Trace = request.extensions.get("parity_trace") or Trace()
        limit: float | None = request.extensions["timeout"]["read"]
        status, headers = await _carry(request.url, _head(request) + b"\r\n" + await request.aread(), trace, limit)
        return httpx.Response(status, headers=headers, stream=httpx.ByteStream(b"".join(trace.chunks)))


async def _carry(url: httpx.URL, message: bytes, trace: Trace, limit: float | None) -> tuple[int, Headers]:
    socket, reader = await _connect(url, trace, min(limit or _CONNECT_SECONDS, _CONNECT_SECONDS))
    try:
        if trace.release:
            await trace.release()
        async with asyncio.timeout(limit):
            trace.sent = time.perf_counter()
            if not socket.is_closing():
                socket.write(message)
            if trace.hang_up:
                trace.hang_up.add_done_callback(lambda _: reader.finish(HUNG_UP))
            failure = await reader.done
        if trace.linger and not failure:
            await trace.linger()
    except TimeoutError:
        raise httpx.ReadTimeout(f"timed out after {limit:g} s") from None
    finally:
        socket.abort()
    if cause := tls.lasting_cause(reader.lost_to, url.host):
        raise UnusableRoute(cause)
    if failure or trace.status is None:
        raise httpx.RemoteProtocolError(failure or "the reply had no status")
    return trace.status, reader.headers


class TimingClient(httpx.AsyncClient):
    def __init__(self, url: str, timeout: float, api_key: str | None = None) -> None:
        key = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        self.unusable: str | None = None
        """Why a generation's reply could not be measured, through no fault of the engine."""
        self._in_flight: dict[int, tuple[str, Trace]] = {}
        self._heads: dict[tuple[str, str | None], tuple[httpx.URL, bytes]] = {}
        headers = {"Accept-Encoding": "identity", "Connection": "close"} | key
        super().__init__(base_url=url, transport=TimingTransport(), timeout=timeout, headers=headers, trust_env=False)

    async def __aenter__(self) -> Self:
        self._watch = asyncio.create_task(self._announce_silence())
        return await super().__aenter__()

    async def __aexit__(self, *details: Any) -> None:
        self._watch.cancel()
        await super().__aexit__(*details)

    async def _announce_silence(self) -> None:
        notice = WaitNotice(_QUIET_SECONDS)
        while True:
            await asyncio.sleep(_QUIET_SECONDS / 6)
            if sent := [(path, trace) for path, trace in self._in_flight.values() if trace.sent and not trace.ended]:
                heard = max(trace.arrivals[-1] if trace.arrivals else trace.sent or 0 for _, trace in sent)
                what = f"the server to answer {counted(len(sent), 'request')} to {sent[0][0]}"
                notice.waiting(heard, f"{what}, for at most {self.timeout.read:g} s each")

    async def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        trace = request.extensions["parity_trace"] = Trace()
        self._in_flight[id(trace)] = request.url.path, trace
        try:
            return await super().send(request, **options)
        finally:
            del self._in_flight[id(trace)]

    async def exchange(
        self, path: str, trace: Trace, body: tuple[bytes, str] | None = None, timeout: float | None = None
    ) -> None:
        """A POST of `body`, which comes with its type, or else a GET. The reply is in `trace`.

        Building a request and a response would cost more than all else here, so httpx builds each head once.
        """
        content, kind = body or (b"", None)
        if (path, kind) not in self._heads:
            request = self.build_request(
                "POST" if kind else "GET", path, headers={"Content-Type": kind} if kind else None
            )
            request.headers.pop("Content-Length", None)
            self._heads[path, kind] = request.url, _head(request)
        url, head = self._heads[path, kind]
        length = b"Content-Length: %d\r\n" % len(content) if kind else b""
        message = b"%s%s\r\n%s" % (head, length, content)
        if not body:
            await _carry(url, message, trace, timeout or self.timeout.read)
            return
        self._in_flight[id(trace)] = path, trace
        try:
            status, headers = await _carry(url, message, trace, timeout or self.timeout.read)
            if cause := redirection(status, headers) or _encoding(status, headers):
                raise UnusableRoute(cause)
        except UnusableRoute as error:
            self.unusable = f"POST {path}: {error}"
            raise
        finally:
            del self._in_flight[id(trace)]


def redirection(status: int, headers: Headers) -> str | None:
    """A redirect is never followed: it would be timed with the request, and could take the key elsewhere."""
    if not 300 <= status < 400:
        return None
    # Its query and its user may hold credentials.
    places = (re.sub(rb"[?#].*|(?<=//)[^/]*@", b"", value) for name, value in headers if name.lower() == b"location")
    place = _shown(next(places, b"")) or "an unnamed place"
    return f"the server redirects to {place} (HTTP {status}), which is never followed; give the server's own address"


def _encoding(status: int, headers: Headers) -> str | None:
    """An error is the server's own, however it is packed."""
    for name, value in headers if status == 200 else ():
        if name.lower() in (b"content-encoding", b"transfer-encoding") and (
            {each.strip() for each in value.lower().split(b",")} - {b"", b"identity", b"chunked"}
        ):
            return (
                f"the reply has {_shown(name)}: {_shown(value)} although none was asked for, so its tokens cannot be "
                "timed; turn compression off in the server or its proxy"
            )
    return None


def _shown(value: bytes) -> str:
    return shortened(printable(value.decode(errors="replace")), 200)


def _head(request: httpx.Request) -> bytes:
    """Without the empty line that ends it."""
    lines = [b"%s %s HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
    lines += [b"%s: %s" % header for header in request.headers.raw]
    return b"\r\n".join(lines) + b"\r\n"


async def _connect(url: httpx.URL, trace: Trace, limit: float) -> tuple[asyncio.Transport, "_Reader"]:
    try:
        async with asyncio.timeout(limit):
            return await asyncio.get_running_loop().create_connection(
                lambda: _Reader(trace),
                url.host,
                port_of(url.scheme, url.port),
                ssl=tls.trust() if url.scheme == "https" else None,
            )
    except OSError as error:
        if cause := tls.lasting_cause(error, url.host):
            raise UnusableRoute(cause) from error
        cause = error.strerror or ("timed out" if isinstance(error, TimeoutError) else "the connection was closed")
        raise httpx.ConnectError(f"could not connect: {cause}") from error


class _Reader(asyncio.Protocol):
    """Takes one reply. `done` gives None, or why the reply is not whole."""

    def __init__(self, trace: Trace) -> None:
        self.done: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self.headers: Headers = []
        self.lost_to: Exception | None = None
        """The error that ended the connection before any reply."""
        self._start: bytes | None = b""
        """What has arrived while the final reply has not begun."""
        self._trace = trace
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._now = 0.0
        self._size = 0
        self._weigh_at = _WEIGHED_EVERY

    def data_received(self, data: bytes) -> None:
        self._now = time.perf_counter()
        self._size += len(data)
        if self._size > self._weigh_at and self._parser and (excess := self._excess(len(data))):
            self._trace.oversized = True
            self.finish(excess)
        elif self._parser:
            try:
                self._parser.feed_data(data if self._start is None else self._after_interim_replies(self._start + data))
            except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
                self.finish(f"{NOT_HTTP}: {error}")

    def _after_interim_replies(self, data: bytes) -> bytes:
        """Drops replies such as 103 Early Hints, which the parser would take for the answer."""
        while _INTERIM.match(data) and (end := _END_OF_HEAD.search(data)):
            data = data[end.end() :]
        undecided = _INTERIM.match(data) or (len(data) < _STATUS_BYTES and b"HTTP/".startswith(data[:5]))
        self._start = data if undecided else None
        return b"" if undecided else data

    def connection_lost(self, exc: Exception | None) -> None:
        self._now = time.perf_counter()
        framed = any(name.lower() in (b"content-length", b"transfer-encoding") for name, _ in self.headers)
        if self._trace.status is None:
            self.lost_to = exc
            self.finish("the server closed the connection without a reply")
        else:
            self.finish("the connection was cut in mid-reply" if framed or exc else None)

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        if self._parser:
            self._trace.status = self._parser.get_status_code()

    def on_body(self, chunk: bytes) -> None:
        self._trace.chunks.append(chunk)
        self._trace.arrivals.append(self._now)
        if self._trace.on_chunk:
            self._trace.on_chunk(chunk)

    def on_message_complete(self) -> None:
        self.finish(None)

    def _weigh(self) -> None:
        size = self._size + _CHUNK_COST * len(self._trace.chunks)
        self._trace.load.size += size - self._trace.size
        self._trace.size, self._weigh_at = size, self._size + _WEIGHED_EVERY

    def _excess(self, arrived: int) -> str | None:
        """`arrived` bytes are counted and not parsed yet, so they may be body."""
        self._weigh()
        # Trailers are headers too, and come after the status.
        headers = sum(len(name) + len(value) + 1 for name, value in self.headers)
        if (self._trace.status is None and self._size - arrived > MAX_HEADER_BYTES) or headers > MAX_HEADER_BYTES:
            return f"the reply's headers grew past {MAX_HEADER_BYTES >> 10} KiB"
        if self._trace.size > MAX_REPLY_BYTES:
            return f"the reply grew past {MAX_REPLY_BYTES >> 20} MiB"
        if self._trace.load.size > MAX_WAVE_BYTES:
            return f"the wave's replies together grew past {MAX_WAVE_BYTES >> 20:,} MiB"
        return None

    def finish(self, failure: str | None) -> None:
        self._parser = None
        if not self.done.done():
            self._weigh()
            self._trace.ended = time.perf_counter() if failure == HUNG_UP else self._now
            self.done.set_result(failure)
