"""One block's server as a process of this machine."""

import asyncio
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, Self

from parity_runner import devices
from parity_runner.base.errors import CouldNotRun
from parity_runner.devices.counters import CardReadings, Reading, first_reading
from parity_runner.devices.probe import run_probe
from parity_runner.devices.reading import read_here
from parity_runner.formats.records import Launch
from parity_runner.local import guard
from parity_runner.local.environment import Invocation, invocation
from parity_runner.local.hashing import hash_path
from parity_runner.measure.log import BoundedLog
from parity_runner.measure.server import ExitCause
from parity_runner.spec.experiment import Accelerator
from parity_runner.spec.server import Server

HOST = "127.0.0.1"
_AT_END_OF_INPUT = ("/bin/sh", "-c", 'read -r _; exec "$@"', "sh")


class LocalServer:
    """As a context manager, it leaves no process behind."""

    def __init__(self, settings: Server, accelerator: Accelerator | None) -> None:
        self.card_readings: CardReadings | None = None
        self._node = socket.gethostname()
        self._env: dict[str, str] = {}
        self._settings = settings
        self._accelerator = accelerator
        self._log = BoundedLog()
        self._log_lock = threading.Lock()
        self._over = threading.Event()
        self._mark = secrets.token_hex(16)
        self._call: Invocation | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._guard: subprocess.Popen[bytes] | None = None
        self._reader: threading.Thread | None = None

    async def launch(self) -> tuple[str, Launch]:
        port = _claim_port(self._settings.port)
        call = invocation(self._settings, HOST, port, os.environ)
        hashes = {path: await asyncio.to_thread(hash_path, path, self._over) for path in call.hash_paths}
        self._env = {**os.environ, **call.own_env}
        reading = await asyncio.to_thread(self._identify, devices.ServerCommand(self._settings.engine, call.argv))
        self.card_readings = first_reading(await self.read_cards(), on_cpu=reading.on_cpu)
        self._start(call)
        return f"http://{HOST}:{port}", Launch(
            command=call.argv,
            env=call.own_env,
            file_hashes=hashes,
            node=self._node,
            devices=list(reading.devices),
            device_problem=reading.problem,
        )

    async def restart(self) -> None:
        """With the same command and port."""
        if self._call:
            self._stop()
            self._start(self._call)

    def _identify(self, server: devices.ServerCommand) -> devices.DeviceReading:
        node, env = self._node, self._env
        if wanted := self._accelerator:
            return devices.identify(wanted.type, node, run_probe(wanted.type, env), server, count=wanted.count)
        return devices.identify_any(node, {kind: run_probe(kind, env) for kind in devices.PRESETS}, server)

    async def read_cards(self) -> Reading:
        family = guard.family(self._process.pid, self._mark) if self._process else ()
        return await read_here(self._node, self._env, (process.pid for process in family if guard.alive(process)))

    def _start(self, call: Invocation) -> None:
        self._call = call
        try:
            # In a session of its own, a Ctrl-C does not reach the server and get taken for a crash.
            self._process = subprocess.Popen(
                call.argv,
                env={**self._env, guard.MARK_VARIABLE: self._mark},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise CouldNotRun(
                f'the server "{call.argv[0]}" could not be started: {cause}; install it, or fix server.command'
            ) from None
        self._guard = subprocess.Popen(
            [*_AT_END_OF_INPUT, sys.executable, "-P", guard.__file__, str(self._process.pid), self._mark],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read_log, args=[self._process.stdout], daemon=True)
        self._reader.start()

    def _read_log(self, pipe: IO[bytes]) -> None:
        with pipe:
            while data := pipe.read(1 << 16):
                with self._log_lock:
                    self._log.write(data)

    async def exit_cause(self) -> ExitCause | None:
        if self._process is None or (status := self._process.poll()) is None:
            return None
        if self._reader:
            await asyncio.to_thread(self._reader.join, 0.5)
        if status >= 0:
            return ExitCause("Crashed", f"the server exited with status {status}")
        return ExitCause("Crashed", f"the server was killed by signal {-status} ({signal.strsignal(-status)})")

    def log(self) -> str:
        with self._log_lock:
            return self._log.text()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._stop()

    def _stop(self) -> None:
        if self._process:
            try:
                guard.end_family(self._process.pid, self._mark)
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(1)
            finally:
                if self._guard:
                    self._guard.kill()
                    self._guard.communicate()
                    self._guard = None


def _claim_port(wanted: int | None) -> int:
    """A port on which nothing listens: another program there would be measured in place of the arm."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, wanted or 0))
        except OSError as error:
            raise CouldNotRun(f"server.port: {wanted}: {error.strerror}; free it, or leave port out") from None
        return int(probe.getsockname()[1])
