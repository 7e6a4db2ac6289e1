"""The cluster's long-running processes. Each is detached from whoever starts it and recorded in the
state directory, so that any process in the cluster can later end exactly that one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from testbed import pids
from testbed.errors import TestbedError
from testbed.processes import call, wait_until
from testbed.state import State


@dataclass(frozen=True)
class Daemon:
    state: State
    name: str

    @property
    def pid(self) -> int | None:
        """The process id, or None unless it is running."""
        return pids.running(self._record)

    def start(self, *command: str | Path) -> None:
        # A session of its own keeps Ctrl-C away, so an interrupted test can still clean up.
        detach = ("setsid", "--fork", "sh", "-c", 'echo $$; exec "$@" </dev/null >>"$0" 2>&1', self._log)
        pids.record(int(call(*detach, *command, env=self.state.environment())), self._record)

    def kill(self) -> None:
        pids.kill(self._record)

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Wait for something that this daemon brings about, but no longer than it lives."""

        def met() -> object:
            if self.pid is None:
                ending = self._log.read_text(errors="replace")[-2000:]
                raise TestbedError(f"{self.name} has exited; {self._log} ends:\n{ending}")
            return condition()

        wait_until(met, f"{what}; see {self._log}")

    @property
    def _log(self) -> Path:
        return self.state.logs / f"{self.name}.log"

    @property
    def _record(self) -> Path:
        return self.state.runtime / f"{self.name}.pid"
