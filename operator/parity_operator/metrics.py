"""Experiments' results as metrics. Each scrape reads them from the cache, so a restart loses none."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import get_args

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from parity_operator.cache import Cache
from parity_operator.kinds import EXPERIMENT, Object
from parity_operator.status import Phase
from parity_runner.pod.protocol import CellDigest
from parity_runner.verdict import Verdict

_RUN = ("namespace", "name", "node", "device")
_CELL = (*_RUN, "arm", "workload", "cell")

FAMILIES: dict[str, tuple[tuple[str, ...], str]] = {
    "parity_experiments": (("phase",), "Experiments in each phase."),
    "parity_verdict": ((*_RUN, "verdict"), "1 for a finished experiment's verdict, and 0 for the other two."),
    "parity_reason": ((*_RUN, "reason"), "1 for each reason of the verdict."),
    "parity_finished_timestamp_seconds": (_RUN, "When the experiment ended."),
    "parity_omitted_cells": (_RUN, "Cells that have no metrics, because the summary was too large."),
    "parity_checks": (_CELL, "Outputs that were held against their reference."),
    "parity_mismatches": (_CELL, "Outputs that differed from their reference in any compared way."),
    "parity_evidence_checks": ((*_CELL, "evidence"), "Checks of tokens, text or logprobs."),
    "parity_evidence_mismatches": ((*_CELL, "evidence"), "Mismatches in tokens, text or logprobs."),
    "parity_request_errors": (_CELL, "Requests that failed."),
    "parity_achieved_concurrency": (_CELL, "The most requests that were decoded at once."),
    "parity_ttft_seconds": ((*_CELL, "percentile"), "Time to the first token."),
    "parity_tpot_seconds": ((*_CELL, "percentile"), "Time per output token after the first event."),
    "parity_latency_seconds": ((*_CELL, "percentile"), "Time from the send to the last byte."),
    "parity_output_tokens_per_second": (_CELL, "Throughput of the timed waves."),
}

_Sample = tuple[str, tuple[str, ...], float | None]


class Results(Collector):
    def __init__(self, cache: Cache, is_due: Callable[[], bool]) -> None:
        self._cache = cache
        self._is_due = is_due

    def collect(self) -> Iterator[Metric]:
        families = {name: GaugeMetricFamily(name, about, labels=labels) for name, (labels, about) in FAMILIES.items()}
        for name, labels, value in self._samples() if self._is_due() else ():
            # What was not measured has no series; it is never 0.
            if value is not None:
                families[name].add_metric(labels, value)
        yield from families.values()

    def _samples(self) -> Iterator[_Sample]:
        experiments = self._cache.all(EXPERIMENT)
        phases = Counter(experiment["status"].get("phase", "Pending") for experiment in experiments)
        yield from (("parity_experiments", (phase,), phases[phase]) for phase in get_args(Phase))
        for experiment in experiments:
            if experiment["status"].get("finishedAt"):
                yield from self._of_experiment(experiment)

    def _of_experiment(self, experiment: Object) -> Iterator[_Sample]:
        metadata, status = experiment["metadata"], experiment["status"]
        run = (metadata["namespace"], metadata["name"], status.get("node", ""), ",".join(status.get("devices", ())))
        yield from (("parity_verdict", (*run, each.value), each == status.get("verdict")) for each in Verdict)
        yield from (("parity_reason", (*run, reason), 1) for reason in status.get("reasons", ()))
        yield "parity_finished_timestamp_seconds", run, datetime.fromisoformat(status["finishedAt"]).timestamp()
        for report in self._cache.reports(experiment):
            if report.digest:
                yield "parity_omitted_cells", run, report.digest.omitted_cells
                for cell in report.digest.cells:
                    yield from _of_cell(cell, (*run, cell.arm, cell.workload, cell.id))


def _of_cell(cell: CellDigest, labels: tuple[str, ...]) -> Iterator[_Sample]:
    yield "parity_checks", labels, cell.outputs.checks
    yield "parity_mismatches", labels, cell.outputs.mismatches if cell.outputs.checks else None
    for evidence, count in {"tokens": cell.tokens, "text": cell.text, "logprobs": cell.logprobs}.items():
        if count:
            yield "parity_evidence_checks", (*labels, evidence), count.checks
            yield "parity_evidence_mismatches", (*labels, evidence), count.mismatches
    yield "parity_request_errors", labels, cell.errors
    yield "parity_achieved_concurrency", labels, cell.achieved_concurrency
    for name, times in {"ttft": cell.ttft_seconds, "tpot": cell.tpot_seconds, "latency": cell.latency_seconds}.items():
        yield f"parity_{name}_seconds", (*labels, "50"), times.p50
        yield f"parity_{name}_seconds", (*labels, "99"), times.p99
    yield "parity_output_tokens_per_second", labels, cell.output_tokens_per_second
