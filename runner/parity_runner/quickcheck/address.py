"""Reads a server's address as people paste it."""

import re

from parity_runner.base.errors import BadInput
from parity_runner.model.fields import PATTERN_ADVICE, URL_PATTERN
from parity_runner.spec.address import API_ROUTE


def base_url(typed: str) -> str:
    url = API_ROUTE.sub("", typed.strip()).rstrip("/").removesuffix("/v1")
    if "://" not in url:
        url = f"http://{url}"
    # Neither message repeats the URL, which may hold a key.
    if "@" in url or "?" in url:
        raise BadInput("URL: holds credentials or options; leave them out, and give a key with --api-key-env")
    if not re.fullmatch(URL_PATTERN, url):
        raise BadInput(f"URL: is no HTTP address; {PATTERN_ADVICE[URL_PATTERN]}")
    return url
