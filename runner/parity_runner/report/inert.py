"""Makes a server's words harmless to whatever displays them. Each format adds the escaping of its own syntax."""

import re

from parity_runner.phrases import printable

# Direction marks and invisible spaces would hide a difference, and a lone surrogate cannot be encoded at all.
_UNSEEN = re.compile(r"[\u061c\u200b\u200e\u200f\u2060\ufeff\ud800-\udfff]")


def inert(text: str) -> str:
    return _UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", printable(text))


def literal(text: str) -> str:
    """On one line, with backslashes doubled, so that two different texts never look alike."""
    return inert(text.replace("\\", "\\\\")).replace("\n", "\\n").replace("\t", "\\t")
