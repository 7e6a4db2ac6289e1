"""How a request's tokens are chosen."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from parity_runner.model.fields import Section, Whole
from parity_runner.model.tagged import STORED


@dataclass(frozen=True)
class Sampling:
    """A request's. It has none of the spec's ranges, which a later release may widen."""

    __pydantic_config__ = STORED

    temperature: float = 0
    """0 is greedy."""
    top_p: float = 1
    """1 keeps every token."""
    top_k: int | None = None
    """None keeps every token."""
    seed: int | None = None
    """The request's own seed, if it has one."""

    def hashed(self) -> dict[str, float | None]:
        """The settings that are not neutral. Baselines hold their hash, so these names never change."""
        given = {
            "temperature": (self.temperature, 0),
            "topP": (self.top_p, 1),
            "topK": (self.top_k, None),
            "seed": (self.seed, None),
        }
        return {name: value for name, (value, neutral) in given.items() if value != neutral}


class SamplingSettings(Section):
    temperature: Annotated[float, Field(ge=0, le=2, strict=True)] = 0
    """0 is greedy. Above 0 each request has a seed, and outputs must be just as equal."""
    top_p: Annotated[float, Field(ge=0.01, le=1, strict=True)] = 1
    """Nucleus sampling."""
    top_k: Annotated[Whole, Field(ge=1, le=1 << 20)] | None = None
    """How many tokens to choose among. By default all."""
    seed: Annotated[Whole, Field(ge=0, le=2**31 - 1)] | None = None
    """The requests' seed. By default spec.seed."""

    def for_requests(self) -> Sampling:
        return Sampling(**dict(self))
