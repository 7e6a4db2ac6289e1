"""A server's log, held within a size limit."""

from collections import deque

MOST_LOG_BYTES = 16 << 20


class BoundedLog:
    """Keeps the first and the last lines: start-up settings are in the one, and a crash in the other."""

    def __init__(self, most: int = MOST_LOG_BYTES) -> None:
        self._half = most // 2
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._tail_size = self._dropped = 0

    def write(self, data: bytes) -> None:
        if len(self._head) < self._half:
            self._head += data
            return
        self._tail.append(data)
        self._tail_size += len(data)
        while self._tail_size > self._half and len(self._tail) > 1:
            size = len(self._tail.popleft())
            self._tail_size -= size
            self._dropped += size

    def text(self) -> str:
        head, tail = bytes(self._head), b"".join(self._tail)
        if self._dropped:
            # Cut at line ends, since half of a secret would escape redaction.
            head, tail = head.rpartition(b"\n")[0], tail.partition(b"\n")[2]
            head += b"\n[about %d bytes of the log are left out here]\n" % self._dropped
        return (head + tail).decode(errors="replace")
