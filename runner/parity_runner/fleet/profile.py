"""What is kept of a bundle to compare it with others: its references, its speed, and what it ran on."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from parity_runner.analysis import Analysis
from parity_runner.analysis.compare import fingerprint, missing_evidence
from parity_runner.analysis.evidence.readings import DECODE, LogprobReading
from parity_runner.analysis.evidence.series import Series
from parity_runner.analysis.findings.device_use import doubt_of_use, why_use_is_disproven
from parity_runner.base.errors import BadInput
from parity_runner.base.wording import listed
from parity_runner.bundle.store import Store
from parity_runner.formats.baseline import Profile, Reference, SealedBundle, Setup
from parity_runner.formats.records import Provenance
from parity_runner.model.verdict import LEAVES_NO_REFERENCE, Reason, Verdict
from parity_runner.plan import WorkloadPlan
from parity_runner.sealing.verify import Verification, analyse_intact

_WORST_FIRST = (Verdict.FAIL, Verdict.INCONCLUSIVE, Verdict.PASS)
"""Where a bundle states another verdict than this release gives, the worse one stands."""

LoneReadings = dict[tuple[str, str], dict[str, LogprobReading]]
"""By arm and workload, and then by the hash of the prompt."""


class Profiler:
    """Most bundles of a fleet have the same references, and each is held in memory once."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str, str | None], Reference] = {}

    def read(self, store: Store, name: str, manifest_sha256: str | None = None) -> Profile:
        checked, analysis = analyse_as_sealed(store, manifest_sha256)
        series, summary = analysis.series, analysis.summary
        servers = {each.arm: each.provenance for each in series.attempts if each.measured and each.provenance}
        anywhere = next(iter(servers.values()), None)
        arms = _arms_with_references(series)
        current = {(each.claim.index, each.claim.attempt) for each in series.attempts}
        latencies = {
            f"{cell.arm} {cell.id}": [
                p50 for b in cell.per_block if (b.index, b.attempt) in current and (p50 := b.latency_seconds.p50)
            ]
            for cell in summary.cells
            if not cell.errors
        }
        return Profile(
            name=name,
            verdict=min(checked.verdict or summary.verdict, summary.verdict, key=_WORST_FIRST.index),
            node=anywhere.node if anywhere else None,
            devices=anywhere.devices if anywhere else [],
            inputs=_inputs(series),
            setups={arm: _setup(found) for arm, found in servers.items()},
            owed=len(arms) * sum(len(workload.references) for workload in _comparable(series)),
            references=dict(self._references(analysis, arms)),
            latencies={key: values for key, values in latencies.items() if values},
            bundle=SealedBundle(url=store.url, manifest_sha256=checked.manifest_sha256 or ""),
            readings_sha256=_sha256(lone_readings(series)),
            tolerances=series.spec.gates.tolerances,
            use_unproven=bool(why_use_is_disproven(series) or doubt_of_use(series)),
            degenerate=next(
                (
                    f"{each.arm}, {each.workload}: {each.message}"
                    for each in summary.findings
                    if each.gating and each.reason is Reason.DEGENERATE_OUTPUT
                ),
                None,
            ),
        )

    def _references(self, analysis: Analysis, arms: list[str]) -> Iterator[tuple[str, Reference]]:
        for workload in _comparable(analysis.series):
            for arm in arms:
                found = analysis.series.references[arm, workload.name]
                for request, (_, output) in found.first.items() if found.repeatable else ():
                    # Two outputs that both lack what is compared would look equal.
                    if missing_evidence(output, workload.compare):
                        continue
                    key = (output.input_sha256, fingerprint(output, workload.compare), output.ending)
                    if key not in self._known:
                        self._known[key] = Reference(
                            input_sha256=key[0],
                            fingerprint=key[1],
                            tokens=output.tokens,
                            text=output.text,
                            ending=key[2],
                        )
                    yield f"{arm} {request}", self._known[key]


def analyse_as_sealed(store: Store, manifest_sha256: str | None) -> tuple[Verification, Analysis]:
    checked, analysis = analyse_intact(store)
    if manifest_sha256 not in (None, checked.manifest_sha256):
        raise BadInput(f"{store.url}: is not the bundle that its experiment sealed; its manifest has changed")
    return checked, analysis


def _comparable(series: Series) -> list[WorkloadPlan]:
    """A second stage runs on some nights only, and a generated workload sends other requests each time."""
    return [each for each in series.plan.workloads_of(0) if not each.is_generated]


def _arms_with_references(series: Series) -> list[str]:
    return [arm.name for arm in series.spec.arms if arm.expect not in LEAVES_NO_REFERENCE]


def lone_readings(series: Series) -> LoneReadings:
    """The first that each arm generated alone. What it scored is left out, or it would dilute a fault of decoding."""
    found: LoneReadings = {}
    for arm in _arms_with_references(series):
        for attempt in series.of(arm):
            for workload in series.plan.workloads_of(0):
                for each in attempt.workloads[workload.name].distance.readings:
                    if each.path == DECODE and not each.under_load:
                        found.setdefault((arm, workload.name), {}).setdefault(each.source, each)
    return found


def _sha256(readings: LoneReadings) -> str | None:
    digest = hashlib.sha256()
    for place, own in readings.items():
        for source, each in own.items():
            digest.update(repr((place, source, each.barred)).encode() + each.scores.ids + each.scores.logprobs)
    return digest.hexdigest() if readings else None


def tolerances_of(profiles: Sequence[Profile]) -> str:
    return listed(dict.fromkeys(words for each in profiles for words in each.tolerances))


def remark_on_use(profiles: Sequence[Profile]) -> str:
    """For the end of a Pass's statement, which would otherwise vouch for cards that may have done nothing."""
    names = [each.name for each in profiles if each.use_unproven]
    return f" Nothing shows that the server used its cards, and no others, in {listed(names)}." if names else ""


def _inputs(series: Series) -> str:
    """Fields that are not set are left out, so that a release which adds one can use the stored baselines."""
    requests = {
        each.key: [
            _without_unset(each.input.hashed()),
            each.output_tokens,
            each.sampling.hashed(),
            sorted(workload.compare),
            *[each.model] * bool(each.model),
        ]
        for workload in _comparable(series)
        for each in workload.references
    }
    described = json.dumps([series.spec.seed, sorted(series.spec.arm_names), requests], sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()


def _without_unset(hashed: Any) -> Any:
    return {name: value for name, value in hashed.items() if value} if isinstance(hashed, dict) else hashed


def _setup(found: Provenance) -> Setup:
    port = found.env.get("PORT")

    def portless(text: str) -> str:
        return re.sub(rf"(?<![\w.-]){re.escape(port)}(?![\w.-])", "$(PORT)", text) if port else text

    return Setup(
        # Nodes may know one image under the names of different mirrors.
        image_digest=found.image_digest and found.image_digest.rpartition("@")[2],
        engine_version=found.engine_version,
        engine_build=found.engine_build,
        model=found.model,
        file_hashes=found.file_hashes,
        command=list(map(portless, found.command)),
        env={name: portless(value) for name, value in found.env.items() if name not in ("HOST", "PORT")},
    )
