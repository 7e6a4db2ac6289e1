"""Reads a server's address as people paste it."""

import re

from parity_runner.base.errors import BadInput
from parity_runner.model.fields import PATTERN_ADVICE, URL_PATTERN

_ROUTE = re.compile(r"(/v1(/models|/completions|/chat/completions)?|/api/(generate|chat|tags))?/*$")


def base_url(typed: str) -> str:
    url = _ROUTE.sub("", typed.strip(), count=1)
    if "://" not in url:
        url = f"http://{url}"
    # Neither message repeats the URL, which may hold a key.
    if "@" in url or "?" in url:
        raise BadInput("URL: holds credentials or options; leave them out, and give a key with --api-key-env")
    if not re.fullmatch(URL_PATTERN, url):
        raise BadInput(f"URL: is no HTTP address; {PATTERN_ADVICE[URL_PATTERN]}")
    return url
