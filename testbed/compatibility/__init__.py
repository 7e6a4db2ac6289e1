"""Writes what tests/compatibility holds every later release to. docs/compatibility.md says when."""

from testbed.images import CHECKOUT

STORED = CHECKOUT / "tests/compatibility"
