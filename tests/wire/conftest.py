"""Running servers, as the other loopback tests have them."""

from tests.check.conftest import scripted, serve

__all__ = ["scripted", "serve"]
