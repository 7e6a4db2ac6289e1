"""What the server saw, as lines of JSON in its state directory, which several starts can share."""

import itertools
import json
import os
import time
from pathlib import Path


class Journal:
    def __init__(self, directory: Path | None) -> None:
        self.start = 1
        self._file = None
        if directory:
            directory.mkdir(parents=True, exist_ok=True)
            self.start = _claim_start(directory)
            self._file = os.open(directory / "journal.jsonl", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)

    def write(self, event: str, **fields: object) -> None:
        # Unbuffered, so that a killed server leaves whole lines.
        if self._file is not None:
            entry = {"event": event, "start": self.start, "pid": os.getpid(), "at": time.time(), **fields}
            os.write(self._file, json.dumps(entry).encode() + b"\n")


def _claim_start(directory: Path) -> int:
    for number in itertools.count(1):
        try:
            (directory / f"start-{number}").touch(exist_ok=False)
        except FileExistsError:
            continue
        return number
    raise AssertionError("unreachable")
