"""A workload in the spec: a name and exactly one kind."""

from typing import Self

from pydantic import model_validator

from parity_runner.base.wording import listed
from parity_runner.model.capabilities import Capability
from parity_runner.model.datasets import TOKEN_IDS, Row
from parity_runner.model.fields import Compare, Name, Problem, Section
from parity_runner.model.sampling import Sampling
from parity_runner.model.sources import Prompts
from parity_runner.workloads.binary import Binary
from parity_runner.workloads.cache_hit import CacheHit
from parity_runner.workloads.intruder import Intruder
from parity_runner.workloads.kind import DatasetSource, WorkloadKind
from parity_runner.workloads.matrix import Matrix
from parity_runner.workloads.prefill_vs_decode import PrefillVsDecode
from parity_runner.workloads.quality import Quality
from parity_runner.workloads.shared_prefix import SharedPrefix
from parity_runner.workloads.split_point import SplitPoint
from parity_runner.workloads.structured import Structured

KINDS = (
    "matrix",
    "intruder",
    "splitPoint",
    "sharedPrefix",
    "cacheHit",
    "prefillVsDecode",
    "structured",
    "quality",
    "binary",
)


class Workload(Section):
    name: Name
    """The workload's name in results and metrics."""
    compare: Compare | None = None
    """Replaces spec.compare for this workload."""
    prompts: Prompts | None = None
    """Its own prompts, in place of synthetic ones. A file's rows have a prompt: text, or in JSON a list of IDs."""
    sampling: Sampling = Sampling()
    """How tokens are chosen. By default greedily."""
    only_if_effect: Name | None = None
    """Runs it in a second stage of full rounds, and only if the arms differed in the workload of this name."""
    matrix: Matrix | None = None
    """Every combination of input length, output length and concurrency."""
    intruder: Intruder | None = None
    """Another request's prefill at a chosen decode step."""
    split_point: SplitPoint | None = None
    """A long prompt behind one neighbour."""
    shared_prefix: SharedPrefix | None = None
    """Random batches over shared prefixes."""
    cache_hit: CacheHit | None = None
    """A cached prefix against an uncached one."""
    prefill_vs_decode: PrefillVsDecode | None = None
    """Generated tokens, scored again as a prompt."""
    structured: Structured | None = None
    """Concurrent strict-JSON chat requests."""
    quality: Quality | None = None
    """A dataset with expected answers, alone and under load."""
    binary: Binary | None = None
    """Any POST, compared byte for byte."""

    @property
    def kind(self) -> WorkloadKind:
        return self._kinds()[0]

    @property
    def source(self) -> DatasetSource | None:
        return (
            DatasetSource(self.prompts, {"prompt": ["prompt", TOKEN_IDS, "text"]}) if self.prompts else self.kind.source
        )

    @property
    def inline_rows(self) -> list[Row] | None:
        given = self.prompts and (self.prompts.texts or self.prompts.token_ids)
        return [{"prompt": each} for each in given] if given else None

    @property
    def needs(self) -> list[Capability]:
        needs = list(self.kind.needs)
        if (self.prompts and self.prompts.token_ids) or "tokens" in (self.compare or ()):
            needs.append("token IDs")
        if self.sampling.temperature and (self.kind.evidence != () or self.kind.source):
            needs.append("a seed")
        return needs

    def _kinds(self) -> list[WorkloadKind]:
        return [value for _, value in self if isinstance(value, WorkloadKind)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self._kinds()) != 1:
            raise Problem(
                (), f"needs exactly one kind, such as `matrix: {{}}`; use {listed(KINDS, most=20, last='or')}"
            )
        if self.prompts and not self.kind.takes_prompts:
            raise Problem(("prompts",), "this kind brings its own inputs; leave it out")
        if self.compare and self.kind.evidence is not None:
            raise Problem(("compare",), "this kind decides itself what it compares; leave it out")
        return self
