"""Makes room for a wave's connections, each of which is an open file."""

import resource

from parity_runner.base.errors import CouldNotRun
from parity_runner.plan import ExperimentPlan


def allow_many_sockets(plan: ExperimentPlan) -> None:
    needed = 256 + max(wave.width for workload in plan.workloads for wave in workload.waves)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < needed:
        raise CouldNotRun(f"the widest wave needs {needed} open files and the limit is {hard}; raise ulimit -Hn")
    if 0 <= soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
