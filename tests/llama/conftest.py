"""Servers that are running before `parity` is."""

from tests.check.conftest import serve

__all__ = ["serve"]
