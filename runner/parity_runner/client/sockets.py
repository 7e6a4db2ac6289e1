"""Makes room for a wave's connections, each of which is an open file."""

import resource

from parity_runner.base.errors import CouldNotRun


def allow_sockets(width: int) -> None:
    needed = 256 + width
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < needed:
        raise CouldNotRun(f"the widest wave needs {needed} open files and the limit is {hard}; raise ulimit -Hn")
    if 0 <= soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
