"""A server's log, held within a size limit."""

import re

MAX_LOG_BYTES = 16 << 20


class BoundedLog:
    """Keeps the first and the last lines: start-up settings are in the one, and a crash in the other."""

    def __init__(self, limit: int = MAX_LOG_BYTES) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0

    def write(self, data: bytes) -> None:
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (excess := len(self._tail) - self._half) > 0:
            del self._tail[:excess]
            self._dropped += excess

    def text(self) -> str:
        head, tail = bytes(self._head), bytes(self._tail)
        if self._dropped:
            # Cut at line ends, since half of a secret would escape redaction. A progress bar ends its lines with CR.
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r"), 0)]
            tail = tail[end.end() :] if (end := re.search(rb"[\r\n]", tail)) else b""
            head += b"\n[about %d bytes of the log are left out here]\n" % self._dropped
        return (head + tail).decode(errors="replace")
