"""How a request's tokens are chosen."""

from typing import Annotated

from pydantic import Field

from parity_runner.model.fields import Section, Whole


class Sampling(Section):
    temperature: Annotated[float, Field(ge=0, le=2, strict=True)] = 0
    """0 is greedy. Above 0 each request has a seed, and outputs must be just as equal."""
    top_p: Annotated[float, Field(ge=0.01, le=1, strict=True)] = 1
    """Nucleus sampling."""
    top_k: Annotated[Whole, Field(ge=1, le=1 << 20)] | None = None
    """How many tokens to choose among. By default all."""
    seed: Annotated[Whole, Field(ge=0, le=2**31 - 1)] | None = None
    """The requests' seed. By default spec.seed."""

    def hashed(self) -> dict[str, float | None]:
        """The settings that are not neutral. Baselines hold their hash, so these names never change."""
        given = {
            "temperature": (self.temperature, 0),
            "topP": (self.top_p, 1),
            "topK": (self.top_k, None),
            "seed": (self.seed, None),
        }
        return {name: value for name, (value, neutral) in given.items() if value != neutral}
