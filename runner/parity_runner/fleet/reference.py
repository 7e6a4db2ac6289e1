"""Reads the bundle that a workload's `distance.reference` names. What is needed of it is copied into the new bundle."""

from pathlib import Path

from parity_runner.analysis import Analysis
from parity_runner.analysis.evidence.readings import DECODE, LogprobReading
from parity_runner.base.errors import BadInput
from parity_runner.base.wording import listed
from parity_runner.bundle.reader import require
from parity_runner.bundle.store import Store
from parity_runner.formats import layout
from parity_runner.formats.records import ExperimentEnd, Inputs
from parity_runner.model.datasets import Dataset
from parity_runner.model.reference import ReferenceRun
from parity_runner.model.verdict import Reason, Verdict
from parity_runner.plan import WorkloadPlan
from parity_runner.sealing.verify import analyse_intact
from parity_runner.spec.workload import Workload

_RETRY_SECONDS = 20
_UNFIT = (Reason.DEGENERATE_OUTPUT, Reason.CORRUPTED, Reason.PROVENANCE_CHANGED)


def read_reference(workload: Workload, location: str, directory: Path) -> Dataset:
    place = location if "://" in location else str(directory / Path(location).expanduser())
    store = Store(place, retry_timeout=_RETRY_SECONDS)
    checked, analysis = analyse_intact(store)
    series, summary = analysis.series, analysis.summary
    theirs, arm = _workload_in(store, analysis, workload.name), series.spec.arm_names[0]
    for each in summary.findings:
        if each.reason in _UNFIT and each.arm in (None, arm) and each.workload in (None, theirs.name):
            raise BadInput(f"{store.url}: cannot be a reference, since it has {each.reason}: {each.message}")
    evidence = [attempt.workloads[theirs.name].distance for attempt in series.of(arm)]
    readings = _first_of_each([each for own in evidence for each in own.readings if not each.under_load])
    generated = {each.source: each for each in reversed(readings) if each.path == DECODE}
    server = next((each.provenance for each in series.of(arm) if each.provenance and each.provenance.ready_at), None)
    if not (server and server.tokenizer_probe and generated):
        raise BadInput(f"{store.url}: its first arm gave no token IDs with log-probs; give a bundle of another engine")
    prompts = require(store, layout.inputs(arm), Inputs).prompts
    rows = []
    for request in theirs.references:
        payload = request.input.payload(prompts)
        if isinstance(payload.completion_prompt, str):
            raise BadInput(
                f"{store.url}: its prompts were text, since an arm had no token IDs; give a bundle without it"
            )
        if not (reading := generated.get(payload.sha256)):
            raise BadInput(f"{store.url}: its first arm did not generate {request.key}; give a bundle of a whole run")
        rows.append({"prompt": [*payload.completion_prompt], "tokens": reading.tokens.tolist()})
    texts = {token: text for own in evidence for token, text in own.texts.items()}
    warnings = []
    if workload.prompts:
        warnings.append(f'workload "{workload.name}" takes its prompts from its reference, and not from prompts')
    if summary.verdict is not Verdict.PASS:
        warnings.append(
            f"the reference {location} did not pass by itself: {summary.verdict}, {listed(summary.reasons)}"
        )
    reference = ReferenceRun(
        arm=arm,
        engine=server.engine,
        model=server.model,
        devices=[device.model or device.id for device in server.devices],
        sealed_at=require(store, layout.ENDING, ExperimentEnd).sealed_at,
        tokenizer_probe=server.tokenizer_probe,
        readings=[each.to_store(texts) for each in readings],
        floors=[
            path.model_copy(update={"floor": None, "by_position": [], "worst": []}).plain()
            for each in analysis.distances
            if (each.workload.name, each.arm, each.against) == (theirs.name, arm, arm)
            for path in each.paths
        ],
    )
    return Dataset(
        source=location, sha256=checked.manifest_sha256 or "", rows=rows, warnings=warnings, reference=reference
    )


def _workload_in(store: Store, analysis: Analysis, name: str) -> WorkloadPlan:
    distances = {each.name: each for each in analysis.series.plan.workloads if each.candidates}
    if not distances:
        raise BadInput(f"{store.url}: has no distance workload; give the bundle of a run that had one")
    if len(distances) > 1 and name not in distances:
        raise BadInput(f"{store.url}: has several distance workloads; name this one {listed(distances, last='or')}")
    return distances.get(name) or next(iter(distances.values()))


def _first_of_each(readings: list[LogprobReading]) -> list[LogprobReading]:
    """A second pass over the same tokens would never be the standard."""
    first: dict[object, LogprobReading] = {}
    for each in readings:
        first.setdefault((each.source, each.path, each.start, each.tokens.tobytes()), each)
    return [*first.values()]
