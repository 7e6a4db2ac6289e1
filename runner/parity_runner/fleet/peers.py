"""Compares the references of bundles with their peers' and with a baseline.

Peers are bundles with the same inputs, image, model and type of device, so their references must be equal.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from parity_runner.base.wording import counted, listed
from parity_runner.fleet.changes import SETTINGS, changes, describe_changes, describe_divergence, odd_outputs
from parity_runner.formats.baseline import Baseline, Profile, Reference
from parity_runner.formats.fleet import FleetFinding, FleetReason
from parity_runner.model.verdict import Reason

_Vote = tuple[str, str, str | None]
DescribeSize = Callable[[Profile, Profile], str]
"""Says how far the second lies from the first."""


@dataclass(frozen=True)
class Peers:
    members: Sequence[Profile]
    agreed: Profile
    """The references that most members gave, with the setup of a member that gave them, and the median speed."""
    tied: list[str]
    """The requests whose references have no majority."""


def peer_groups(profiles: Sequence[Profile]) -> list[Peers]:
    """The largest first. A bundle that ended before some arm began joins a group that it does not contradict."""
    groups: list[list[Profile]] = []
    for each in sorted(profiles, key=lambda each: -len(each.setups)):
        if group := next((group for group in groups if is_peer(group[0], each)), None):
            group.append(each)
        elif each.setups:
            groups.append([each])
    return sorted(map(_majority, groups), key=lambda peers: -len(peers.members))


def is_peer(first: Profile, other: Profile) -> bool:
    same_builds = (arm in first.setups and first.setups[arm].build == each.build for arm, each in other.setups.items())
    return (
        bool(other.setups)
        and (first.inputs, first.device_type) == (other.inputs, other.device_type)
        and all(same_builds)
    )


def _majority(members: list[Profile]) -> Peers:
    """Garbage has no vote against sound outputs, however many gave it."""
    voters = [each for each in members if not each.degenerate] or members
    ballots: dict[str, dict[_Vote, list[Reference]]] = defaultdict(lambda: defaultdict(list))
    for member in voters:
        for key, reference in member.references.items():
            ballots[key][_vote(reference)].append(reference)
    agreed, tied = {}, []
    for key, votes in ballots.items():
        first, *others = sorted(votes.values(), key=len, reverse=True)
        if others and len(others[0]) == len(first):
            tied.append(key)
        else:
            agreed[key] = first[0]
    typical = max(voters, key=lambda each: sum(each.references.get(key) == value for key, value in agreed.items()))
    cells = {key for member in members for key in member.latencies}
    latencies = {
        key: [median(median(m.latencies[key]) for m in members if key in m.latencies)] for key in sorted(cells)
    }
    if differing_keys(typical.model_copy(update={"references": agreed}), typical):
        # No one bundle gave what the majority did.
        typical = typical.model_copy(update={"bundle": None, "readings_sha256": None})
    return Peers(members, typical.model_copy(update={"references": agreed, "latencies": latencies}), tied)


def _vote(reference: Reference) -> _Vote:
    return reference.input_sha256, reference.fingerprint, reference.ending


def differing_keys(old: Profile, new: Profile) -> list[str]:
    shared = ((key, old.references[key], each) for key, each in new.references.items() if key in old.references)
    return [key for key, a, b in shared if _differ(a, b)]


def _differ(one: Reference, other: Reference) -> bool:
    return any(a != b and None not in (a, b) for a, b in zip(_vote(one), _vote(other), strict=True))


def peer_findings(peers: Peers, size: DescribeSize) -> Iterator[FleetFinding]:
    odd = {member.name: keys for member in peers.members if (keys := differing_keys(peers.agreed, member))}
    others = [member for member in peers.members if member.name not in odd]
    for member in peers.members:
        if keys := odd.get(member.name, []):
            is_alone = sum(keys[0] in each.references for each in others) == len(peers.members) - 1
            whom = f"{'the' if is_alone else 'most of the'} {counted(len(peers.members) - 1, 'other')} of its kind"
            yield FleetFinding(
                reason=FleetReason.ODD_DEVICE if _only_device_differs(member, others) else FleetReason.OUTPUT_DRIFTED,
                members=[member.name],
                message=f"{member.name} differs from {whom} in {_difference(peers.agreed, member, size)}",
                changes=changes(peers.agreed, member),
                examples=odd_outputs(peers.agreed, member, keys),
            )
    if peers.tied:
        yield from _tie_findings(peers, size)


def _difference(old: Profile, new: Profile, size: DescribeSize) -> str:
    """To follow "differs in": where the outputs differ, by how much, and what else does."""
    where = describe_divergence(old, new, differing_keys(old, new))
    return ". ".join(filter(None, [where, size(old, new), describe_changes(changes(old, new))]))


def _only_device_differs(member: Profile, others: Sequence[Profile]) -> bool:
    """A card is not blamed if it also gave the majority's output in another bundle, or if the flags differ."""
    same_settings = not others or not any(each.what in SETTINGS for each in changes(others[0], member))
    return same_settings and all(member.place != other.place for other in others)


def _tie_findings(peers: Peers, size: DescribeSize) -> Iterator[FleetFinding]:
    sides: dict[_Vote, list[Profile]] = defaultdict(list)
    for member in peers.members:
        if reference := member.references.get(peers.tied[0]):
            sides[_vote(reference)].append(member)
    first, *others = sides.values()
    found, how = changes(first[0], others[0][0]), _difference(first[0], others[0][0], size)
    if all(_only_device_differs(member, first) for side in others for member in side):
        names = " against ".join(listed((each.name for each in side), limit=3) for side in [first, *others][:4])
        message = f"no side has a majority, so none is blamed: {names}. They differ in {how}"
        yield FleetFinding(
            reason=FleetReason.FLEET_SPLIT,
            members=[each.name for each in peers.members],
            message=message,
            changes=found,
        )
    else:
        later = [member.name for side in others for member in side]
        message = f"{listed(later)} drifted from {first[0].name} in {how}"
        yield FleetFinding(reason=FleetReason.OUTPUT_DRIFTED, members=later, message=message, changes=found)


def baseline_of(run: str, groups: Sequence[Peers]) -> Baseline:
    standards = {peers.agreed.device_type: peers.agreed.model_copy(update={"name": run}) for peers in groups}
    return Baseline(run=run, standards=standards, disputed=len(standards) < len(groups) or any(p.tied for p in groups))


def why_incomparable(old: Profile, new: Profile) -> str | None:
    if old.inputs != new.inputs:
        return "the arms' names, the requests, the seed or what is compared are not the same"
    shared = (key for key in new.references if key in old.references)
    if key := next((k for k in shared if old.references[k].input_sha256 != new.references[k].input_sha256), None):
        return f"the prompt of {key} has other tokens, so the tokenizer or the data is not the same"
    return None


def matches(baseline: Profile, member: Profile) -> bool:
    comparable = baseline.inputs == member.inputs and member.references.keys() <= baseline.references.keys()
    return comparable and bool(member.references) and not differing_keys(baseline, member)


def drift_findings(baseline: Profile, peers: Peers, size: DescribeSize) -> Iterator[FleetFinding]:
    agreed, names = peers.agreed, [member.name for member in peers.members]
    if peers.tied:
        # No majority says who has changed, but the baseline does.
        agreed = next((member for member in peers.members if differing_keys(baseline, member)), agreed)
    if cause := why_incomparable(baseline, agreed):
        message = (
            f"nothing could be compared with {baseline.name}, since {cause}; if that was intended, accept this run"
        )
        yield FleetFinding(reason=FleetReason.NOT_COMPARABLE, members=names, message=message)
    elif keys := differing_keys(baseline, agreed):
        drifted = [member.name for member in peers.members if differing_keys(baseline, member)]
        message = f"{listed(drifted, limit=3)} drifted from {baseline.name} in {_difference(baseline, agreed, size)}"
        yield FleetFinding(
            reason=FleetReason.OUTPUT_DRIFTED,
            members=drifted,
            message=message,
            changes=changes(baseline, agreed),
            examples=odd_outputs(baseline, agreed, keys),
        )
    elif missing := agreed.references.keys() - baseline.references.keys():
        message = f"{baseline.name} lacks {counted(len(missing), 'reference')}; use or accept a complete run instead"
        yield FleetFinding(reason=Reason.MISSING_EVIDENCE, members=names, message=message)


def weak_reference_findings(peers: Peers) -> Iterator[FleetFinding]:
    """A reference that a bundle lacks was not compared, even if the bundle's own verdict allowed that."""
    for member in peers.members:
        if member.degenerate:
            message = f"{member.name}: {member.degenerate}"
            yield FleetFinding(reason=Reason.DEGENERATE_OUTPUT, members=[member.name], message=message)
        if gap := member.owed - len(member.references):
            message = f"{member.name} gave no repeatable answer for {gap:,} of {counted(member.owed, 'reference')}"
            if member.tolerances:
                message += "; its tolerance holds within an experiment, and devices and runs are compared exactly"
            yield FleetFinding(reason=Reason.MISSING_EVIDENCE, members=[member.name], message=message)
