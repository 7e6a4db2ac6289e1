"""A completion whose prompt's own log-probs are wanted."""

from dataclasses import dataclass
from typing import Any

from parity_runner.request_kinds.completion import Completion


@dataclass(frozen=True)
class Scoring(Completion):
    name = "scoring"
    scores_prompt = True

    def hashed(self) -> Any:
        return {"tokens": self.prompt}
