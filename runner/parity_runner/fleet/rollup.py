"""A run's result: its experiments' verdicts, what it did not cover, and the comparisons with peers and the baseline."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from parity_runner.base.wording import counted, listed, shortened
from parity_runner.bundle.store import Store
from parity_runner.fleet.changes import changes, describe_changes
from parity_runner.fleet.drift import DriftMeter
from parity_runner.fleet.known_faults import known_bad_findings, uncompared_findings
from parity_runner.fleet.peers import (
    Peers,
    baseline_of,
    differing_keys,
    drift_findings,
    matches,
    peer_findings,
    peer_groups,
    weak_reference_findings,
    why_incomparable,
)
from parity_runner.fleet.profile import remark_on_use, tolerances_of
from parity_runner.fleet.retests import Retested, after_retest, retests_for
from parity_runner.fleet.speed import FLAGGED_SLOWDOWN, latency_ratio, peer_ratios, slow_device_findings
from parity_runner.formats.baseline import Baseline, Profile
from parity_runner.formats.drift import Drift
from parity_runner.formats.fleet import FleetFinding, FleetReason, FleetResult, KnownFault, Retest, Target, fleet_result
from parity_runner.model.verdict import Reason, Verdict
from parity_runner.spec.schedule import FleetSettings

_MAX_MESSAGE_LENGTH = 240


@dataclass(frozen=True)
class Pool:
    """What is known beyond a run's own targets."""

    schedule: str = ""
    cards: int = 0
    faults: Sequence[KnownFault] = ()
    needs_baseline: bool = False


@dataclass(frozen=True)
class RollupResult:
    outcome: FleetResult
    targets: list[Target]
    references: Baseline
    latency_ratio: float | None
    drift: list[Drift]
    retests: list[Retest]
    """Those that would tell whether its odd devices are to blame."""


def roll_up(
    run: str,
    targets: Sequence[Target],
    profiles: Sequence[Profile],
    baseline: Baseline | None,
    settings: FleetSettings,
    read_errors: Sequence[FleetFinding] = (),
    open_store: Callable[[str], Store] = Store,
    pool: Pool = Pool(),
    retested: Sequence[Retested] = (),
) -> RollupResult:
    """Each profile is named by its target's `place`. `read_errors` are findings about what could not be read."""
    groups = peer_groups(profiles)
    agreed = baseline_of(run, groups)
    uncovered = {target.place for target in targets if target.state == "NotCovered"}
    already_found = {
        (target.place, Reason.DEGENERATE_OUTPUT) for target in targets if Reason.DEGENERATE_OUTPUT in target.reasons
    }
    found = list(_build_findings(groups))
    found += _experiment_findings([each for each, _ in retested if each.state == "Fail"])
    caveats = [] if baseline or pool.needs_baseline else ["there is no baseline yet; the first passing run becomes it"]
    ratios: list[float] = []
    drift: list[Drift] = []
    meter = DriftMeter(open_store)
    for peers in groups:
        standard = baseline.standards.get(peers.agreed.device_type) if baseline else None
        unchanged = [each.name for each in peers.members if standard and matches(standard, each)]
        # A card that still gives what it always gave is not the odd one, however many others have changed.
        odd = (each for each in peer_findings(peers, meter.describe) if not set(each.members) <= set(unchanged))
        found += (after_retest(each, peers, retested) for each in odd)
        found += slow_device_findings(peers, settings.max_slowdown)
        weak = (each for each in weak_reference_findings(peers) if each.members[0] not in uncovered)
        found += (each for each in weak if (each.members[0], each.reason) not in already_found)
        if standard:
            found += drift_findings(standard, peers, meter.describe)
            drift += meter.drifts(standard, (each for each in peers.members if not why_incomparable(standard, each)))
            ratios += filter(None, [latency_ratio(standard, peers.agreed)])
            if unchanged and (peers.tied or differing_keys(standard, peers.agreed)):
                caveats.append(f"still equal to the baseline: {listed(unchanged)}")
        else:
            found += _findings_without_a_standard(peers, baseline, pool)
    ratio = round(geometric_mean(ratios), 4) if ratios else None
    if ratio and ratio > 1 + FLAGGED_SLOWDOWN:
        caveats.append(
            f"the fleet took {ratio:.2f} times as long as in the baseline; runs are not paired, "
            "so to gate on speed run both builds as arms"
        )
    if profiles and not any(each.owed for each in profiles):
        caveats.append("no workload has references, so nothing was compared between devices or runs")

    passed = (
        _pass_statement(targets, groups, baseline) + _remark_on_cards(targets, pool.cards) + remark_on_use(profiles)
    )
    if allowed := tolerances_of(profiles):
        passed = f"This is not parity: {allowed} are allowed within each experiment. {passed}"
    speeds = {name: each for peers in groups for name, each in peer_ratios(peers).items()}
    updated = [_with_findings(target, [*found, *read_errors], speeds.get(target.place)) for target in targets]
    updated = _with_blame(updated, found, retested)
    findings = [
        *found,
        *_experiment_findings(targets),
        *known_bad_findings(pool.faults, pool.schedule, updated),
        *read_errors,
        *_coverage_findings(targets, settings.min_coverage),
    ]
    outcome = fleet_result(findings, [*caveats, *meter.caveats], passed)
    return RollupResult(outcome, updated, agreed, ratio, drift, retests_for(found, targets, groups))


def _findings_without_a_standard(peers: Peers, baseline: Baseline | None, pool: Pool) -> list[FleetFinding]:
    if baseline:
        # A new driver may report an old card under a new name, so a new type is never accepted automatically.
        kind = peers.agreed.device_type
        message = f"the baseline has no device of the type {kind}; if that is new to the fleet, accept this run"
    elif pool.needs_baseline:
        message = "there is no baseline to compare one node with; trigger a run of the whole fleet first"
    else:
        return [*uncompared_findings(pool.faults, peers)]
    names = [each.name for each in peers.members]
    return [FleetFinding(reason=FleetReason.NOT_COMPARABLE, members=names, message=message)]


def _with_blame(targets: list[Target], found: Sequence[FleetFinding], retested: Sequence[Retested]) -> list[Target]:
    # Whatever its retest has made of the finding, a card that differed from its peers is remembered for that.
    suspects = {each.suspect for each, _ in retested}
    targets = [_with_reason(each, FleetReason.ODD_DEVICE) if each.place in suspects else each for each in targets]
    if {FleetReason.FLEET_SPLIT, FleetReason.OUTPUT_DRIFTED} & {each.reason for each in found}:
        return targets
    blamed = {each.members[0] for each in found if each.confirmed}
    return [each.model_copy(update={"blamed": True}) if each.place in blamed else each for each in targets]


def _remark_on_cards(targets: Sequence[Target], cards: int) -> str:
    tested = len({device for each in targets if each.state == "Pass" for device in each.devices})
    return f" It tested {tested:,} of the pool's {cards:,} cards." if tested < cards else ""


def _build_findings(groups: Sequence[Peers]) -> Iterator[FleetFinding]:
    """A run should have one image and one model. If it had more, some peers were not compared with the others."""
    usual: dict[str, Profile] = {}
    for peers in groups:
        if (first := usual.setdefault(peers.agreed.device_type, peers.agreed)) is not peers.agreed:
            names, found = [member.name for member in peers.members], changes(first, peers.agreed)
            message = (
                f"{listed(names, limit=3)} did not have the image, model or data of {first.name}. "
                f"{describe_changes(found)}"
            )
            yield FleetFinding(reason=Reason.PROVENANCE_CHANGED, members=names, message=message, changes=found)


def _experiment_findings(targets: Sequence[Target]) -> Iterator[FleetFinding]:
    by_reason: dict[str, list[Target]] = defaultdict(list)
    for target in targets:
        if target.state not in ("Pass", "NotCovered"):
            for reason in target.reasons or [Reason.INCOMPLETE]:
                by_reason[reason].append(target)
    for reason, alike in by_reason.items():
        names = [target.place for target in alike]
        yield FleetFinding(
            reason=reason, members=names, message=f"{listed(names, limit=3)}: {alike[0].message or reason}"
        )


def _coverage_findings(targets: Sequence[Target], min_coverage: float) -> Iterator[FleetFinding]:
    left = [target for target in targets if target.state == "NotCovered"]
    if not targets:
        message = "no node was picked; check fleet.nodeSelector, and that the nodes offer the accelerator"
        yield FleetFinding(reason=FleetReason.NOT_COVERED, members=[], message=message)
    elif left:
        covered = len(targets) - len(left)
        causes = listed((f"{target.place} ({', '.join(target.reasons)})" for target in left), limit=4)
        yield FleetFinding(
            reason=FleetReason.NOT_COVERED,
            gating=not covered or covered / len(targets) < min_coverage,
            members=[target.place for target in left],
            message=f"{len(left)} of {len(targets)} were not covered: {causes}",
        )


def _pass_statement(targets: Sequence[Target], groups: Sequence[Peers], baseline: Baseline | None) -> str:
    passed = sum(target.state == "Pass" for target in targets)
    statement = f"{passed} of {counted(len(targets), 'target')} passed"
    if references := max((len(peers.agreed.references) for peers in groups), default=0):
        alike = ["their peers"] if any(peers.members[1:] for peers in groups) else []
        if baseline:
            alike.append(f"the baseline {baseline.run}")
        agreement = f"agreed with {listed(alike)} in {counted(references, 'reference')}"
        statement += f", and {agreement if alike else 'had no peer and no baseline to compare with'}"
    return statement + (f"; {len(targets) - passed} not covered." if passed < len(targets) else ".")


def _with_findings(target: Target, findings: Sequence[FleetFinding], speed: float | None) -> Target:
    own = sorted((each for each in findings if target.place in each.members), key=lambda each: not _blames(each))
    state, gating = target.state, [each for each in own if each.gating]
    if any(map(_blames, own)):
        state = "Fail"
    elif gating and state == "Pass":
        state = "Inconclusive"
    message = (
        shortened(own[0].message, _MAX_MESSAGE_LENGTH)
        if own and (state != target.state or not target.message)
        else target.message
    )
    reasons = tuple(dict.fromkeys([*target.reasons, *(each.reason for each in own)]))
    return target.model_copy(update={"state": state, "reasons": reasons, "message": message, "latency_ratio": speed})


def _with_reason(target: Target, reason: str) -> Target:
    return target.model_copy(update={"reasons": tuple(dict.fromkeys([*target.reasons, reason]))})


def _blames(finding: FleetFinding) -> bool:
    return finding.gating and finding.verdict is Verdict.FAIL and finding.reason != FleetReason.FLEET_SPLIT
