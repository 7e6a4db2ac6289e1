"""`kubectl parity trigger`."""

from argparse import Namespace

from parity_operator.kubectl.cluster import Cluster
from parity_operator.kubectl.subjects import Subject, find
from parity_operator.kubectl.waiting import WaitLimits, finish_command, junit_on_error
from parity_operator.resources.kinds import RUN, SCHEDULE
from parity_operator.schedules.firing import run_manifest


def command(arguments: Namespace) -> int:
    with junit_on_error(arguments.junit):
        limits = WaitLimits.of(arguments)
        with Cluster(arguments) as cluster:
            schedule = find(cluster, arguments.schedule, [SCHEDULE])
            run = Subject(RUN, cluster.create(RUN, run_manifest(schedule.resource, None)))
            return finish_command(cluster, run, limits, arguments)
