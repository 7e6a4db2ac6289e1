"""Real inference engines on the CPU, serving the testbed's model on loopback.

Each module here is one engine, found by its name, and defines the functions of `Engine`. What an engine's own
interpreter reads, such as its pins and stand-ins, lies in a folder without `__init__.py`.
"""

import importlib
import os
import pkgutil
import random
import signal
import socket
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, Protocol, Self, cast

from testbed.errors import TestbedError
from testbed.processes import wait_until

HOST = "127.0.0.1"
_START_SECONDS = 900
_PORTS = range(20_000, 32_000)
"""Below those that the kernel hands out, since an engine binds its port long after it was chosen."""


@dataclass(frozen=True)
class Launch:
    """How to start a server. As in a spec, the command and the variables may hold `$(HOST)` and `$(PORT)`."""

    command: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    ready_path: str = "/health"

    def adding(self, *flags: str, **env: str) -> Self:
        return replace(self, command=(*self.command, *flags), env={**self.env, **env})

    def on(self, port: int) -> Self:
        def fill(text: str) -> str:
            return text.replace("$(HOST)", HOST).replace("$(PORT)", str(port))

        env = {name: fill(value) for name, value in self.env.items()}
        return replace(self, command=tuple(map(fill, self.command)), env=env)

    def as_spec(self) -> dict[str, Any]:
        """The fields of an experiment's `server` with which the product starts it."""
        return {"command": list(self.command), "env": [{"name": k, "value": v} for k, v in self.env.items()]}


class Engine(Protocol):
    def launch(self, layers: int | None = None) -> Launch:
        """Installs what is missing. `layers` cuts the model down, for speed."""

    def prepare_demo(self, models: Path) -> Path:
        """Links the whole model into `models`, where the demo's spec expects it, and gives the directory to put on
        PATH. Only an engine that has a demo needs it."""


def names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))


def find(name: str) -> Engine:
    if name not in names():
        raise TestbedError(f'"{name}" is not an engine; choose from {", ".join(names())}')
    return cast(Engine, importlib.import_module(f"{__name__}.{name}"))


@contextmanager
def serving(launch: Launch, log: Path) -> Iterator[str]:
    """Runs the server on a free port, and gives its URL once it is ready. Its children end with it."""
    placed = launch.on(port := _free_port())
    with (
        log.open("wb") as output,
        subprocess.Popen(
            placed.command,
            env={**os.environ, **placed.env},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        ) as process,
    ):

        def ready() -> bool:
            if process.poll() is not None:
                ending = log.read_text(errors="replace")[-3000:]
                raise TestbedError(f"the server exited with status {process.returncode}; {log} ends:\n{ending}")
            return _answers(port, launch.ready_path)

        try:
            wait_until(ready, f"the server to start; see {log}", _START_SECONDS)
            yield f"http://{HOST}:{port}"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _free_port() -> int:
    for port in random.sample(_PORTS, 100):
        with suppress(OSError), socket.create_server((HOST, port)):
            return port
    raise TestbedError(f"no port from {_PORTS[0]} to {_PORTS[-1]} seems to be free")


def _answers(port: int, path: str) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(HOST, port, timeout=30)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    return False
