"""Standard streams that move every byte, and that note a failed write in place of raising it.

Python's own may write only a part when they are unbuffered or non-blocking, and an error from a line of progress
would end the work that it reports on.
"""

import errno
import io
import os
import select
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, TextIO, TypeVar

from parity_runner.base.errors import CouldNotRun

T = TypeVar("T")


class _Descriptor(io.RawIOBase):
    def __init__(self, number: int) -> None:
        self._number = number
        self.failure: OSError | None = None

    def fileno(self) -> int:
        return self._number

    def isatty(self) -> bool:
        return os.isatty(self._number)

    def readable(self) -> bool:
        return self._number == 0

    def writable(self) -> bool:
        return self._number != 0

    def readinto(self, buffer: Any) -> int:
        try:
            return self._when_ready(partial(os.readv, self._number, [buffer]))
        except OSError as error:
            raise CouldNotRun(f"standard input: {error.strerror}; redirect it from a file, or name the file") from None

    def write(self, data: Any) -> int:
        """Nothing is written after a failure, so that what did arrive has no hole."""
        rest = memoryview(data)
        try:
            while rest and self.failure is None:
                rest = rest[self._when_ready(partial(os.write, self._number, rest)) :]
        except OSError as error:
            self.failure = error
        return len(data)

    def _when_ready(self, call: Callable[[], T]) -> T:
        """Making the descriptor blocking would change it for the other processes that share it."""
        while True:
            try:
                return call()
            except BlockingIOError:
                own = [self._number]
                select.select(own if self.readable() else [], own if self.writable() else [], [])


def reserve_descriptors() -> None:
    """A closed 0, 1 or 2 would go to the next file or socket, which then gets the output, and libuv aborts on it.

    The stand-in reads as empty, and writing to it fails as it would have.
    """
    for number in range(3):
        try:
            os.fstat(number)
        except OSError as error:
            if error.errno == errno.EBADF:
                os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)


def replace_streams() -> None:
    """A stream that the caller has replaced is left alone."""
    reserve_descriptors()
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if (old := getattr(sys, name)) is getattr(sys, f"__{name}__"):
            raw = _Descriptor(number)
            stream: Any = raw if number else io.BufferedReader(raw)
            encoding = old.encoding if old else "utf-8"
            setattr(sys, name, io.TextIOWrapper(stream, encoding, "backslashreplace", line_buffering=True))


def failure_of(stream: TextIO) -> OSError | None:
    """Why some of what was written to it did not arrive."""
    stream.flush()
    return stream.buffer.failure if isinstance(stream.buffer, _Descriptor) else None
