"""Running `parity` in a process of its own."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tests.support import preloaded
from tests.support.specs import Json

PARITY = Path(sys.executable).with_name("parity")

PASS, FAIL, BAD_INPUT, INCONCLUSIVE, COULD_NOT_RUN = range(5)
STATUS_OF = {"Pass": PASS, "Fail": FAIL, "Inconclusive": INCONCLUSIVE}

_LIMIT_SECONDS = 200
_NOT_INHERITED = ("AWS_", "AZURE_", "GOOGLE_", "VLLM_", "FORCE_COLOR")


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str

    def __str__(self) -> str:
        return f"exit status {self.status}\n{self.stderr[-3000:]}\n{self.stdout[:3000]}"

    @property
    def output(self) -> str:
        """Both streams, with wrapped lines joined again."""
        return " ".join((self.stdout + self.stderr).split())

    @property
    def json(self) -> Json:
        assert self.stdout, self
        return json.loads(self.stdout)

    def findings(self, reason: str | None = None) -> list[Json]:
        return [finding for finding in self.json["findings"] if reason in (None, finding["reason"])]

    def cell(self, arm: str = "a", **params: int) -> Json:
        (cell,) = (c for c in self.json["cells"] if c["arm"] == arm and params.items() <= c["params"].items())
        return cell

    def assert_verdict(
        self, verdict: str, *reasons: str, also: tuple[str, ...] = (), status: int | None = None
    ) -> None:
        """Exactly this verdict and these reasons; and no other finding at all, except those `also` named."""
        findings = self.findings()
        assert (self.json["verdict"], sorted(self.json["reasons"])) == (verdict, sorted(reasons)), findings
        assert {finding["reason"] for finding in findings} == {*reasons, *also}, findings
        assert self.status == (STATUS_OF[verdict] if status is None else status), self

    def assert_error(self, status: int, *phrases: str) -> None:
        assert self.status == status, self
        assert "Traceback" not in self.output, self
        for phrase in phrases:
            assert phrase in " ".join(self.stderr.split()), self


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """The caller's environment, less whatever could point a test at somebody's real store."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
    return {**kept, "COLUMNS": "200", **(extra or {})}


def parity(
    *args: str | Path, env: Mapping[str, str] | None = None, cwd: Path | None = None, program: Path | None = None
) -> Result:
    """Name a `program`, such as PARITY, to test the executable itself: its start, its imports or its hash seed."""
    if program is None and preloaded.can_apply(env or {}):
        done = preloaded.run([PARITY, *args], environment(env), cwd, _LIMIT_SECONDS)
    else:
        done = subprocess.run(
            [program or PARITY, *args],
            env=environment(env),
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=_LIMIT_SECONDS,
        )
    return Result(done.returncode, done.stdout, done.stderr)
