"""`parity compare`: compares the given bundles, with the first as the baseline."""

from collections.abc import Iterator, Sequence

from parity_runner.base.errors import BadInput
from parity_runner.base.wording import counted, listed
from parity_runner.fleet.drift import DriftMeter
from parity_runner.fleet.peers import (
    drift_findings,
    peer_findings,
    peer_groups,
    weak_reference_findings,
    why_incomparable,
)
from parity_runner.fleet.profile import remark_on_use, tolerances_of
from parity_runner.fleet.speed import peer_ratios, slow_device_findings
from parity_runner.formats.baseline import Profile
from parity_runner.formats.drift import Drift
from parity_runner.formats.fleet import Compared, ComparedBundle, FleetFinding, FleetReason, fleet_result
from parity_runner.model.verdict import Reason, Verdict


def compare_profiles(profiles: Sequence[Profile], max_slowdown: float | None = None) -> Compared:
    for index, each in enumerate(profiles):
        for earlier in dict.fromkeys([0, max(0, index - 1)]):
            if cause := why_incomparable(profiles[earlier], each):
                raise BadInput(f"{each.name}: is not comparable with {profiles[earlier].name}, since {cause}")
    groups = peer_groups(profiles)
    findings: list[FleetFinding] = []
    baselines: dict[str, Profile] = {}
    meter = DriftMeter()
    for peers in sorted(groups, key=lambda peers: min(map(profiles.index, peers.members))):
        findings += [
            *peer_findings(peers, meter.describe),
            *slow_device_findings(peers, max_slowdown),
            *weak_reference_findings(peers),
        ]
        if (baseline := baselines.setdefault(peers.agreed.device_type, peers.agreed)) is not peers.agreed:
            findings += drift_findings(baseline, peers, meter.describe)
    findings += _uncompared_findings(profiles)
    drift = [*_drifts(profiles, meter)]
    equal = f"{counted(len(profiles), 'bundle')} agree in all {counted(len(profiles[0].references), 'reference')}."
    if len(baselines) > 1:
        equal = f"Bundles of one type of device agree; {listed(baselines)} were not compared with each other."
    blamed = (f.members for f in findings if f.reason in (FleetReason.ODD_DEVICE, FleetReason.OUTPUT_DRIFTED))
    ratios = {name: ratio for peers in groups if peers.members[1:] for name, ratio in peer_ratios(peers).items()}
    return Compared(
        **dict(fleet_result(findings, [*_caveats(profiles), *meter.caveats], equal + remark_on_use(profiles))),
        odd=list(dict.fromkeys(name for names in blamed for name in names)),
        bundles=[
            ComparedBundle(
                bundle=each.name,
                verdict=each.verdict,
                node=each.node,
                devices=[device.id for device in each.devices],
                references=len(each.references),
                latency_ratio=ratios.get(each.name),
            )
            for each in profiles
        ],
        drift=drift,
    )


def _uncompared_findings(profiles: Sequence[Profile]) -> Iterator[FleetFinding]:
    for each in profiles:
        if not each.references:
            message = f"{each.name} has no references to compare"
        elif sum(other.device_type == each.device_type for other in profiles) == 1:
            message = (
                f"{each.name} was not compared, since no other bundle ran on its type of device ({each.device_type})"
            )
        else:
            continue
        yield FleetFinding(reason=Reason.MISSING_EVIDENCE, members=[each.name], message=message)


def _caveats(profiles: Sequence[Profile]) -> Iterator[str]:
    if not_passed := [f"{each.name} ({each.verdict})" for each in profiles if each.verdict is not Verdict.PASS]:
        yield f"only references were compared; by its own verdict this did not pass: {listed(not_passed)}"
    if tolerant := [each.name for each in profiles if each.tolerances]:
        yield (
            f"only references were compared, and exactly; a Pass of {listed(tolerant)} is not parity, "
            f"since its gates allow {tolerances_of(profiles)}"
        )


def _drifts(profiles: Sequence[Profile], meter: DriftMeter) -> Iterator[Drift]:
    for kind in dict.fromkeys(each.device_type for each in profiles):
        first, *others = (each for each in profiles if each.device_type == kind)
        yield from meter.drifts(first, others)
