"""Runs a probe script on this machine, and parses what one printed here or in a pod."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

from parity_runner.base.wording import printable, shortened
from parity_runner.devices.device import UnknownDevice

SCRIPTS = Path(__file__).parents[1] / "shell"
_TIMEOUT_SECONDS = 150
_FACT = re.compile(r"(\w+)=(.*)")


@dataclass(frozen=True)
class ServerCommand:
    """Some engines choose their cards by a flag."""

    engine: str = ""
    argv: Sequence[str] = ()


NO_COMMAND = ServerCommand()


@dataclass(frozen=True)
class Probe:
    facts: dict[str, list[str]] = field(default_factory=dict)
    """The facts printed before the first device, variables included."""
    devices: dict[str, dict[str, str]] = field(default_factory=dict)
    server: ServerCommand = NO_COMMAND

    def all(self, key: str) -> list[str]:
        return self.facts.get(key, [])

    def one(self, key: str) -> str | None:
        return next(iter(self.all(key)), None)

    def opened(self) -> list[list[str]]:
        """Of counters.sh: for each card's file that the server has open, the process, the name, and what it holds."""
        return [words for line in self.all("open") if len(words := line.split(" ", 2)) > 1]

    @property
    def saw_every_process(self) -> bool:
        return bool(self.all("pid")) and not self.all("hidden_pid")


def parse(output: str, server: ServerCommand = NO_COMMAND) -> Probe:
    lines = output.strip().split("\n")
    if lines[-1] != "end":
        detail = f"ended with {quoted(lines[-1])}" if lines[-1] else "printed nothing"
        raise UnknownDevice(
            f"the device probe did not finish: it {detail}; check that the driver responds, and run again"
        )
    probe = Probe(server=server)
    device: dict[str, str] | None = None
    for fact in filter(None, map(_FACT.fullmatch, lines)):
        key, value = fact.groups()
        if key == "device":
            device = probe.devices.setdefault(value, {})
        elif device is None:
            probe.facts.setdefault(key, []).append(value)
        else:
            device[key] = value
    return probe


def run_probe(kind: str, env: Mapping[str, str], root: str = "") -> str:
    """The probe's output under a server's environment. On failure, it lacks the final `end` line."""
    try:
        return subprocess.run(
            ["/bin/sh", SCRIPTS / f"probe-{kind}.sh", root],
            env=with_tools(env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_TIMEOUT_SECONDS,
        ).stdout.decode(errors="replace")
    except subprocess.TimeoutExpired:
        return f"no answer in {_TIMEOUT_SECONDS}s"
    except (OSError, ValueError) as error:
        return str(error)


def with_tools(env: Mapping[str, str]) -> dict[str, str]:
    """An arm may have set a PATH that contains only its server."""
    places = (env.get("PATH"), os.environ.get("PATH"), os.defpath, "/usr/sbin")
    return {**env, "PATH": os.pathsep.join(filter(None, places))}


def as_uuid(text: str) -> str | None:
    """In lower case. None also for all zeros or all ones, as an unprogrammed or unreachable card reads."""
    try:
        uuid = UUID(text)
    except ValueError:
        return None
    return None if set(uuid.hex) in ({"0"}, {"f"}) else str(uuid)


def quoted(text: str) -> str:
    return f'"{printable(shortened(text.strip(), 200))}"'
