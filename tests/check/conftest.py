"""Servers that are running before `parity` is."""

import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.support.lab import wait_until
from tests.support.specs import SCRIPTED_SERVER


def _answers(port: int) -> bool:
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status != 503
    return False


@pytest.fixture
def serve() -> Iterator[Callable[..., str]]:
    """Starts a command with --host and --port added, and gives its URL once it has loaded."""
    with ExitStack() as stack:

        def start(*command: str | Path) -> str:
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            argv = [*command, "--host", "127.0.0.1", "--port", str(port)]
            process = stack.enter_context(subprocess.Popen(argv, stdout=subprocess.DEVNULL))
            stack.callback(process.kill)
            wait_until(lambda: process.poll() is not None or _answers(port), "the server")
            assert process.poll() is None
            return f"http://127.0.0.1:{port}"

        yield start


@pytest.fixture
def scripted(serve: Callable[..., str]) -> Callable[..., str]:
    """Its short context admits only the smallest battery, whatever the machine's speed."""

    def start(*args: str, engine: str = "llama.cpp") -> str:
        return serve(sys.executable, "-S", SCRIPTED_SERVER, "--engine", engine, "--context=64", *args)

    return start


@pytest.fixture
def dead_url() -> Iterator[str]:
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"
