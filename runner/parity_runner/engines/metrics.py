"""Reads a server's Prometheus page. Only what is asked for is parsed: the page can be large and is polled."""

import math
import re
from dataclasses import dataclass

_ENGINE_LABELS = ("engine", "dp_rank")
"""By these, a server tells its data-parallel engines apart."""


@dataclass(frozen=True)
class MetricsPage:
    text: str = ""

    def samples(self, name: str | None) -> list[tuple[dict[str, str], float]]:
        """Each one's labels and value. None at all if a value is no finite number."""
        found = re.findall(rf"^{re.escape(name)}(\{{.*\}})? +([-+0-9.eE]+)", self.text, re.MULTILINE) if name else []
        try:
            read = [(dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value)) for labels, value in found]
        except ValueError:
            return []
        return read if math.isfinite(sum(value for _, value in read)) else []

    def total(self, name: str | None) -> int | None:
        samples = self.samples(name)
        return round(sum(value for _, value in samples)) if samples else None

    def by_engine(self, name: str | None) -> list[int]:
        """A gauge, for each engine. The ranks of one engine each report the same requests."""
        highest: dict[tuple[str | None, ...], float] = {}
        for labels, value in self.samples(name):
            engine = tuple(map(labels.get, _ENGINE_LABELS))
            highest[engine] = max(value, highest.get(engine, 0))
        return [*map(round, highest.values())]
