"""Compares a device's speed with its peers'. Their blocks are not paired, so only a clear gap counts."""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import geometric_mean, median

from parity_runner.fleet.peers import Peers
from parity_runner.formats.baseline import Profile
from parity_runner.formats.fleet import FleetFinding, FleetReason
from parity_runner.model.verdict import Reason

FLAGGED_SLOWDOWN = 0.1

_MIN_PEERS = 3
_DEVIATIONS = 3 * 1.4826
"""Three standard deviations, in units of the median absolute deviation."""


def latency_ratio(old: Profile, new: Profile, summarize: Callable[[Sequence[float]], float] = median) -> float | None:
    """The geometric mean over the cells that both have."""
    ratios = [
        summarize(each) / median(old.latencies[key]) for key, each in new.latencies.items() if key in old.latencies
    ]
    return round(geometric_mean(ratios), 4) if ratios else None


def peer_ratios(peers: Peers) -> dict[str, float]:
    ratios = {member.name: latency_ratio(peers.agreed, member) for member in peers.members}
    return {name: ratio for name, ratio in ratios.items() if ratio}


def slow_device_findings(peers: Peers, limit: float | None) -> Iterator[FleetFinding]:
    """A device is slow if even its fastest blocks are slower, and by more than the peers differ among themselves."""
    ratios = peer_ratios(peers)
    if len(ratios) < _MIN_PEERS:
        if limit is not None:
            message = f"the limit on a device's slowdown needs {_MIN_PEERS} timed peers, and there were {len(ratios)}"
            yield FleetFinding(
                reason=Reason.TIMING_UNRESOLVED, members=[m.name for m in peers.members], message=message
            )
        return
    # This import takes a second, and the operator imports this module.
    from scipy.stats import median_abs_deviation

    scatter = _DEVIATIONS * median_abs_deviation([math.log(ratio) for ratio in ratios.values()])
    threshold = max(1 + (FLAGGED_SLOWDOWN if limit is None else limit), math.exp(scatter))
    for member in peers.members:
        ratio, names = ratios.get(member.name), [member.name]
        message = (
            f"{member.name} took {ratio:.2f} times as long as the median of its peers"
            if ratio
            else f"{member.name} was not timed"
        )
        if (latency_ratio(peers.agreed, member, min) or 0) > threshold:
            yield FleetFinding(reason=FleetReason.SLOW_DEVICE, gating=limit is not None, members=names, message=message)
        elif limit is not None and (ratio or math.inf) > 1 + limit:
            yield FleetFinding(
                reason=Reason.TIMING_UNRESOLVED,
                members=names,
                message=f"{message}, so it is not shown to be within the limit",
            )
