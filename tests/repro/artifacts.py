"""Reading what shrinking left in a bundle, and running its script as a maintainer would."""

import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from tests.support.cli import Result, environment
from tests.support.specs import Json


def shrinkings(bundle: Path) -> list[Json]:
    return [json.loads(path.read_text()) for path in sorted(bundle.rglob("shrink.json"))]


def repro(bundle: Path, *args: str, env: Mapping[str, str] | None = None) -> Result:
    command = [sys.executable, "-I", "-S", bundle / "repro" / "repro.py", *args]
    done = subprocess.run(command, env=environment(env), capture_output=True, encoding="utf-8", timeout=200)
    assert "Traceback" not in done.stderr
    return Result(done.returncode, done.stdout, done.stderr)
