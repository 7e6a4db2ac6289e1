"""Real engines. A start is slow, so a module starts its engine once for all of its tests."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest

from testbed import engines


@pytest.fixture(scope="module")
def start(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[[engines.Launch], str]]:
    """Starts a server that runs until the module's last test, and gives its URL."""
    with ExitStack() as stack:
        yield lambda launch: stack.enter_context(engines.serving(launch, tmp_path_factory.mktemp("server") / "log"))
