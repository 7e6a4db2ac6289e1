"""A table of experiments, each with the verdict that its made-up records must get."""

from dataclasses import dataclass

import pytest

from tests.support.records import analysed
from tests.support.specs import Json


@dataclass(frozen=True)
class Case:
    experiment: Json
    verdict: str
    """With its reasons, such as "Fail BatchDependent"."""
    also: str = ""
    """The reasons of all further findings."""
    says: str = ""
    """A part of the statement."""
    findings: list[Json] | None = None
    """Each finding has the fields of one of these, and each of these is found."""
    status: int | None = None
    """The exit status, if it is not the verdict's own."""

    def check(self) -> None:
        result = analysed(self.experiment)

        result.assert_verdict(*self.verdict.split(), also=tuple(self.also.split()), status=self.status)
        assert self.says in result.json["statement"]
        if self.findings is not None:
            found = result.findings()
            assert [each for each in found if not any(want.items() <= each.items() for want in self.findings)] == []
            assert [want for want in self.findings if not any(want.items() <= each.items() for each in found)] == []


def table(cases: dict[str, Case]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("case", cases.values(), ids=cases)
