"""`kubectl parity trigger`."""

from argparse import Namespace

from parity_operator.kubectl.cluster import Cluster
from parity_operator.kubectl.following import Limits
from parity_operator.kubectl.gating import conclude, junit_on_error
from parity_operator.kubectl.lookup import find
from parity_operator.kubectl.subjects import Subject
from parity_operator.resources.kinds import RUN, SCHEDULE
from parity_operator.schedules.runs import run_of


def command(arguments: Namespace) -> int:
    with junit_on_error(arguments.junit):
        limits = Limits.of(arguments)
        with Cluster(arguments) as cluster:
            schedule = find(cluster, arguments.schedule, [SCHEDULE])
            run = Subject(RUN, cluster.create(RUN, run_of(schedule.resource, None)))
            return conclude(cluster, run, limits, arguments)
