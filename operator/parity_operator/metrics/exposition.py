"""Writes samples in Prometheus's text format. The client library cannot keep text from one scrape to the next."""

from collections import defaultdict
from collections.abc import Iterable

from parity_operator.metrics.families import FAMILIES, Sample

MetricLines = dict[str, bytes]
"""By metric, since the format requires each metric's lines to be together."""

_TEMPLATES = {
    name: name + "{" + ",".join(f'{label}="%s"' for label in labels) + "} %r\n"
    for name, (labels, _) in FAMILIES.items()
}


def lines_of(samples: Iterable[Sample]) -> MetricLines:
    lines: dict[str, list[str]] = defaultdict(list)
    for name, labels, value in samples:
        # What was not measured has no series; it is never 0.
        if value is not None:
            lines[name].append(_TEMPLATES[name] % (*map(_escaped, labels), float(value)))
    return {name: "".join(each).encode(errors="replace") for name, each in lines.items()}


def page_of(parts: Iterable[MetricLines]) -> list[bytes]:
    """In pieces, so that a scrape needs no second copy of the text."""
    pieces = {name: [f"# HELP {name} {about}\n# TYPE {name} gauge\n".encode()] for name, (_, about) in FAMILIES.items()}
    for part in parts:
        for name, text in part.items():
            pieces[name].append(text)
    return [piece for each in pieces.values() for piece in each]


def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
