"""`parity` under a cap on its memory."""

import subprocess
import sys

from tests.support.cli import Result, environment

# RLIMIT_DATA counts the memory that can be written, and not the address space that allocators merely reserve.
_CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
from parity_runner.cli import main
main()
"""
# Each thread's stack counts, and these libraries start one for every core.
_FEW_THREADS = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "TOKIO_WORKER_THREADS"), "1")


def capped(*arguments: object) -> Result:
    """Runs `parity` in 1 GiB of memory."""
    command = [sys.executable, "-c", _CAPPED, *map(str, arguments)]
    done = subprocess.run(command, env=environment(_FEW_THREADS), capture_output=True, text=True, timeout=200)
    return Result(done.returncode, done.stdout, done.stderr)
