"""The marks that graded outputs got in one cell of one attempt."""

from collections import Counter
from dataclasses import dataclass, field

from parity_runner.formats.summary import Flip
from parity_runner.model.waves import Wave


@dataclass
class Marks:
    passed: Counter[str] = field(default_factory=Counter)
    total: Counter[str] = field(default_factory=Counter)
    flips: list[Flip] = field(default_factory=list)
    tolerance: int = 0
    _losses: Counter[tuple[str, int, str]] = field(default_factory=Counter)

    def add(self, wave: Wave, request: str, marks: dict[str, bool], alone: dict[str, bool], tolerance: int) -> None:
        self.tolerance = tolerance
        for mark, passed in marks.items():
            self.total[mark] += 1
            self.passed[mark] += passed
            if passed != alone[mark]:
                self.flips.append(Flip(request=request, mark=mark, alone=alone[mark]))
                self._losses[wave.role, wave.repeat, mark] += 1 if alone[mark] else -1

    def drops(self) -> dict[str, int]:
        """By mark: the most that one wave lost against the same items alone, where that is too much."""
        worst: dict[str, int] = {}
        for (_, _, mark), loss in self._losses.items():
            if loss > max(self.tolerance, worst.get(mark, 0)):
                worst[mark] = loss
        return worst
