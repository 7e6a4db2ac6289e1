"""Decodes a text file: UTF-8 with or without a byte-order mark, or PowerShell's UTF-16."""

import codecs
import re
from collections.abc import Iterator

from parity_runner.base.errors import BadInput

# UTF-32's mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def decoded(data: bytes, name: str) -> str:
    encoding = next((encoding for mark, encoding in _MARKS.items() if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise BadInput(f"{name}:{line}: not UTF-8 text; save the file as UTF-8") from None
    # UTF-16 without its mark decodes as UTF-8, with a NUL beside every letter.
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise BadInput(f"{name}:{line}: contains a NUL character, so it is not UTF-8 text; save the file as UTF-8")
    return text


def each_line(text: str) -> Iterator[str]:
    """One at a time, so that a file with too many rows is refused early. splitlines() would also split at U+2028."""
    return (found[0] for found in re.finditer("[^\n]*\n|[^\n]+", text))
