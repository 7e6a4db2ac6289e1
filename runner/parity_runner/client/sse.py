"""Frames server-sent events on bytes.

Decoding first would go wrong twice: a read can end inside a character, and text functions also split lines at
U+2028, which JSON allows inside a string.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate

MAX_EVENT_BYTES = 16 << 20


def events(chunks: Sequence[bytes], *, json_lines: bool = False) -> Iterator[tuple[int, bytes]]:
    """Yield each whole event's data, with the index of the chunk in which it ended.

    With `json_lines`, a line that is a JSON object is an event too.
    """
    chunk_ends = list(accumulate(map(len, chunks)))
    chunk = offset = 0
    data: list[bytes] = []
    for raw in b"".join(chunks).splitlines(keepends=True):
        line = raw.rstrip(b"\r\n")
        if offset == 0:
            line = line.removeprefix(b"\xef\xbb\xbf")
        offset += len(raw)
        if line.startswith(b"data:"):
            data.append(line[5:].removeprefix(b" "))
        elif line.startswith(b"error:"):
            # Older llama.cpp builds put a failure into a field of this name.
            data.append(b'{"error":%s}' % line[6:])
        elif (not line and data) or (json_lines and line.startswith(b"{")):
            while chunk_ends[chunk] < offset:
                chunk += 1
            yield chunk, line or b"\n".join(data)
            data = []


def bounded(framed: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Decoded, an event takes many times its size."""
    for event in framed:
        if len(event[1]) > MAX_EVENT_BYTES:
            raise ValueError(f"an event is larger than {MAX_EVENT_BYTES >> 20} MiB")
        yield event
