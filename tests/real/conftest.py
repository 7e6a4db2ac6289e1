"""Real engines. A start is slow, so a module starts its engine once for all of its tests."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest

from testbed import engines
from tests.support.specs import server


@pytest.fixture(scope="module")
def start(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[[engines.Launch], str]]:
    """Starts a server that runs until the module's last test, and gives its URL."""
    with ExitStack() as stack:
        yield lambda launch: stack.enter_context(engines.serving(launch, tmp_path_factory.mktemp("server") / "log"))


@pytest.fixture(scope="module")
def start_scripted(start: Callable[[engines.Launch], str]) -> Callable[..., str]:
    """Starts an engine's scripted imitation, with the real ones' context."""

    def imitation(engine: str, *args: str, **env: str) -> str:
        fields = server(engine, "--context=2048", *args)
        return start(engines.Launch((*fields["command"], *fields["args"]), env))

    return imitation
