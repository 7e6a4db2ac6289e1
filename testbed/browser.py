"""A headless Chromium, for looking at the report as its readers do."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

from testbed import debian
from testbed.errors import TestbedError

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_OFFLINE = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def executable() -> str:
    """One that is on the PATH, or else Debian's, which is installed if need be."""
    if not any(map(shutil.which, _NAMES)):
        debian.require(debian.BROWSER_PACKAGES)
    if found := next(filter(None, map(shutil.which, _NAMES)), None):
        return found
    raise TestbedError("Chromium is not on the PATH; install it")


@contextmanager
def chromium(path: str) -> Iterator[Browser]:
    # Chromium refuses to start as root with its sandbox.
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=_OFFLINE, chromium_sandbox=not as_root) as browser,
    ):
        yield browser
