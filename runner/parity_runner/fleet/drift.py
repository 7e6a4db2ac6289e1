"""Across nights: what a group of peers agrees on, against a baseline."""

from collections.abc import Iterator

from parity_runner.base.wording import counted, listed
from parity_runner.fleet.changes import changes, describe_changes, describe_divergence
from parity_runner.fleet.peers import Peers, differing
from parity_runner.formats.baseline import Profile
from parity_runner.formats.fleet import FleetFinding, FleetReason
from parity_runner.model.verdict import Reason


def incomparable(old: Profile, new: Profile) -> str | None:
    if old.inputs != new.inputs:
        return "the arms' names, the requests, the seed or what is compared are not the same"
    shared = (key for key in new.references if key in old.references)
    if key := next((k for k in shared if old.references[k].input_sha256 != new.references[k].input_sha256), None):
        return f"the prompt of {key} has other tokens, so the tokenizer or the data is not the same"
    return None


def matches(baseline: Profile, member: Profile) -> bool:
    comparable = baseline.inputs == member.inputs and member.references.keys() <= baseline.references.keys()
    return comparable and bool(member.references) and not differing(baseline, member)


def findings_of_drift(baseline: Profile, peers: Peers) -> Iterator[FleetFinding]:
    agreed, names = peers.agreed, [member.name for member in peers.members]
    if peers.tied and all(differing(baseline, member) for member in peers.members):
        agreed = peers.members[0]
    if cause := incomparable(baseline, agreed):
        message = f"nothing could be held against {baseline.name}, since {cause}; if that was meant, accept this run"
        yield FleetFinding(reason=FleetReason.NOT_COMPARABLE, members=names, message=message)
    elif keys := differing(baseline, agreed):
        moved = [member.name for member in peers.members if differing(baseline, member)]
        found = changes(baseline, agreed)
        where = describe_divergence(baseline, agreed, keys)
        message = f"{listed(moved, most=3)} drifted from {baseline.name} in {where}; {describe_changes(found)}"
        yield FleetFinding(reason=FleetReason.OUTPUT_DRIFTED, members=moved, message=message, changes=found)
    elif lacking := agreed.references.keys() - baseline.references.keys():
        message = f"{baseline.name} lacks {counted(len(lacking), 'reference')}; use or accept a whole run in its place"
        yield FleetFinding(reason=Reason.MISSING_EVIDENCE, members=names, message=message)


def findings_of_gaps(peers: Peers) -> Iterator[FleetFinding]:
    """What a bundle did not give was compared with nothing, even where its own verdict let that pass."""
    for member in peers.members:
        if gap := member.owed - len(member.references):
            message = f"{member.name} gave no repeatable answer for {gap:,} of {counted(member.owed, 'reference')}"
            yield FleetFinding(reason=Reason.MISSING_EVIDENCE, members=[member.name], message=message)
