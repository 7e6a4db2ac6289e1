"""A workload in the spec: a name and exactly one kind."""

from typing import Self

from pydantic import model_validator

from parity_runner.phrases import listed
from parity_runner.spec.fields import Compare, Name, Problem, Section
from parity_runner.workloads.matrix import Matrix
from parity_runner.workloads.waves import Recipe

KINDS = ("matrix",)


class Workload(Section):
    name: Name
    """The workload's name in results and metrics."""
    compare: Compare | None = None
    """Replaces spec.compare for this workload."""
    matrix: Matrix | None = None
    """Every combination of input length, output length and concurrency."""

    @property
    def recipe(self) -> Recipe:
        return self._recipes()[0]

    def _recipes(self) -> list[Recipe]:
        return [getattr(self, kind) for kind in KINDS if getattr(self, kind) is not None]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self._recipes()) != 1:
            choices = listed((f"`{kind}: {{}}`" for kind in KINDS), last="or")
            raise Problem((), f"needs exactly one kind; give it {choices}")
        return self
