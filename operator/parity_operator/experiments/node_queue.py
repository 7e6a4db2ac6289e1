"""One experiment per node at a time, first come first served.

The queue has no state of its own: each experiment works its place out from the others' specs and statuses. None
holds a device while it waits, and each takes all of its devices at once, so two cannot deadlock.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from parity_operator.decision.observed import Fleet
from parity_operator.experiments.state import Run
from parity_operator.experiments.suitability import suitable_nodes
from parity_operator.resources.kinds import Object
from parity_runner.base.wording import listed

_HEAD_START_SECONDS = 300
"""An older experiment keeps its turn while it tries its store or its pod is placed, unless that is stuck."""

_MAX_NAMED = 3
"""Behind more than these, an experiment names none, or each turn would rewrite the status of the whole queue."""

_ANY_OTHER = "(any other node)"


@dataclass(frozen=True)
class _Rival:
    """An unfinished experiment, read from its plain resource."""

    resource: Object

    @property
    def name(self) -> str:
        return "{namespace}/{name}".format_map(self.resource["metadata"])

    @property
    def status(self) -> Object:
        status: Object = self.resource["status"]
        return status

    @property
    def arrival(self) -> tuple[str, str, str]:
        """A creation time has whole seconds only."""
        metadata = self.resource["metadata"]
        return metadata["creationTimestamp"], self.status.get("startedAt", "~"), metadata["uid"]

    @property
    def taken(self) -> str | None:
        return self.status.get("node") if "nodeTakenAt" in self.status else None

    @property
    def wants_a_node(self) -> bool:
        status = self.status
        if self.resource["spec"].get("suspend") or self.taken:
            return False
        step = status.get("step", "Opening")
        return step == "Queued" or (step in ("Opening", "Starting") and "obstacle" not in status)

    def is_waiting(self, now: datetime) -> bool:
        since = datetime.fromisoformat(self.status.get("stepSince", self.arrival[0]))
        in_time = self.status.get("step") == "Queued" or (now - since).total_seconds() < _HEAD_START_SECONDS
        return in_time and self.wants_a_node


def standing(experiment: Object) -> tuple[str | None, bool]:
    """What of an unfinished experiment bears on the others' places. When it changes, they should look again."""
    rival = _Rival(experiment)
    return rival.taken, rival.wants_a_node


def _rivals(run: Run) -> tuple[_Rival, list[_Rival]]:
    me = _Rival(
        {
            "metadata": run.metadata,
            "spec": run.spec.plain(exclude_none=True),
            "status": run.status.plain(exclude_none=True),
        }
    )
    others = (each for each in run.observed.fleet.unfinished if each["metadata"]["uid"] != run.metadata["uid"])
    return me, [_Rival(each) for each in others if not (run.spec.share_node and each["spec"].get("shareNode"))]


def reason_to_wait(run: Run) -> str | None:
    """None if a node is free for it, or if no node suits it at all: the scheduler then says why."""
    me, rivals = _rivals(run)
    suitable = _suitable(me, rivals, run.observed.fleet)
    users = {rival.taken: rival for rival in rivals if rival.taken in suitable}
    free = suitable - users.keys()
    ahead = []
    arrival = me.arrival
    for rival in sorted((each for each in rivals if each.arrival < arrival), key=lambda rival: rival.arrival):
        if rival.is_waiting(run.now):
            theirs = _suitable(rival, rivals, run.observed.fleet)
            ahead += [rival.name] * bool(theirs & suitable)
            free -= theirs
            if not free and len(ahead) > _MAX_NAMED:
                return f"more than {_MAX_NAMED} experiments came first"
    if free or not suitable:
        return None
    clauses = [f"{rival.name} is using {node}" for node, rival in sorted(users.items())]
    if ahead:
        clauses.append(f"{listed(ahead)} came first")
    return listed(clauses, most=4)


def is_contended(run: Run, *, everywhere: bool) -> bool:
    """Whether other experiments are using a node that would suit this one, or every such node."""
    me, rivals = _rivals(run)
    suitable = _suitable(me, rivals, run.observed.fleet)
    taken = suitable & {rival.taken for rival in rivals}
    return bool(taken) and (taken == suitable or not everywhere)


def is_taken(run: Run, node: str) -> bool:
    """Whether another experiment had the node first. A pod can slip in between two of its blocks."""
    mine = (run.status.node_taken_at or "~", run.metadata["uid"])
    theirs = ((rival.status["nodeTakenAt"], rival.arrival[2]) for rival in _rivals(run)[1] if rival.taken == node)
    return any(other < mine for other in theirs)


def _suitable(rival: _Rival, others: Iterable[_Rival], fleet: Fleet) -> set[str]:
    # Nothing in a spec that bears on this can change.
    key = (rival.resource["metadata"]["uid"], rival.status.get("node"))
    if key not in fleet.suitable:
        fleet.suitable[key] = suitable_nodes(rival.resource["spec"], key[1], fleet)
    found = fleet.suitable[key]
    return {_ANY_OTHER, *filter(None, (other.taken for other in others))} if found is None else found
