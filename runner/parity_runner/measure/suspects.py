"""Notes which waves differ from their references while a block runs, for what follows its measurements.

The verdict never rests on this: analysis works from the stored records.
"""

from dataclasses import dataclass, field

from parity_runner.analysis.compare import check
from parity_runner.formats.records import WaveRecord
from parity_runner.model.output import Check, Output
from parity_runner.plan import WorkloadPlan


@dataclass(frozen=True)
class Failing:
    workload: WorkloadPlan
    number: int
    """The wave's place in `workload.waves`."""
    differing: list[tuple[str, Check]]
    """Each request that differed, and how."""


@dataclass
class Suspects:
    references: dict[str, Output] = field(default_factory=dict)
    failing: list[Failing] = field(default_factory=list)

    def note(self, workload: WorkloadPlan, number: int, record: WaveRecord) -> None:
        wave = workload.waves[number]
        held = {request.key for request in wave.requests if request.check == "reference"}
        differing = []
        for output in record.outputs:
            if output.error or output.request not in held or wave.role in ("warmup", "setup"):
                continue
            if reference := self.references.get(output.request):
                result = check(reference, output, workload.compare, streamed=wave.streamed, timed=wave.as_timed)
                differing += [(output.request, result)] if result.differing else []
            elif wave.role in ("before", "after") and not wave.streamed:
                self.references[output.request] = output
        if differing:
            self.failing.append(Failing(workload, number, differing))
