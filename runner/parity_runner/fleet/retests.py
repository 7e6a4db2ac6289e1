"""An odd card is tested again, beside a control, before it is blamed."""

from collections.abc import Sequence

from parity_runner.fleet.peers import Peers, differing_keys, is_peer
from parity_runner.formats.baseline import Profile
from parity_runner.formats.fleet import FleetFinding, FleetReason, Retest, Target
from parity_runner.model.verdict import Reason

_MAX_SUSPECTS = 16

Retested = tuple[Retest, Profile | None]


def retests_for(findings: Sequence[FleetFinding], targets: Sequence[Target], groups: Sequence[Peers]) -> list[Retest]:
    """The control is on the suspect's own node where it can be, so that the two differ in nothing but the card."""
    by_place = {each.place: each for each in targets}
    asked: list[Retest] = []
    for place in [each.members[0] for each in findings if each.reason == FleetReason.ODD_DEVICE][:_MAX_SUSPECTS]:
        (peers,) = (each for each in groups if any(member.name == place for member in each.members))
        (own,) = (each for each in peers.members if each.name == place)
        sound = (each for each in peers.members if not differing_keys(peers.agreed, each))
        ranks = {e.name: (_software(e) != _software(own), e.verdict != "Pass", e.node != own.node) for e in sound}
        if control := by_place.get(min(ranks, key=ranks.__getitem__, default="")):
            asked += (
                Retest(node=each.node, devices=each.devices, suspect=place, is_control=each is control)
                for each in (by_place[place], control)
            )
    return asked


def _software(profile: Profile) -> set[tuple[str | None, str | None]]:
    return {(each.driver, each.firmware) for each in profile.devices}


def after_retest(finding: FleetFinding, peers: Peers, retested: Sequence[Retested]) -> FleetFinding:
    """Whatever the retest shows, the difference was seen, so the finding stays a Fail."""
    pair = [each for each in retested if [each[0].suspect] == finding.members]
    if finding.reason != FleetReason.ODD_DEVICE or not pair:
        return finding

    def amended(words: str, **fields: object) -> FleetFinding:
        return finding.model_copy(update={"message": f"{finding.message}. {words}", **fields})

    differs, software = [], []
    for retest, profile in pair:
        is_its_own = profile and {each.id for each in profile.devices} == set(retest.devices)
        if not (profile and is_its_own and is_peer(peers.agreed, profile) and len(profile.references) == profile.owed):
            why = retest.message or ", ".join(retest.reasons) or "it got another card or build"
            return amended(f"That is not confirmed, since {retest.place} could not be tested again: {why}")
        differs.append(bool(differing_keys(peers.agreed, profile)))
        software.append(_software(profile))
    suspect_differs, control_differs = differs[:2]
    control = pair[1][0].place
    if control_differs:
        return amended(
            f"In a retest {control} differed too, so the card is not blamed", reason=FleetReason.OUTPUT_DRIFTED
        )
    if not suspect_differs:
        return amended("In a retest it did not differ, so the card is not blamed", reason=Reason.NOT_REPEATABLE)
    if software[0] != software[1]:
        return amended(
            "It differed again in a retest, but no sound peer has its driver and firmware, so the card is not blamed"
        )
    return amended(f"It differed again in a retest, and {control} beside it did not", confirmed=True)
