"""Seeded settings, and ways to damage a sound input. `FUZZ_EXAMPLES=5000 pytest tests/inputs` searches further."""

import copy
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st


def seeded(examples):
    examples = int(os.environ.get("FUZZ_EXAMPLES", examples))
    return settings(
        max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


_EDGES = [0, -1, 1, 2**31, 2**64, 10**400, 1e308, -1e308, 0.5, "", "a", "²", "\ud800", "../x", "$(", "//[", "s3://["]
VALUES = st.recursive(
    st.sampled_from([None, True, *_EDGES]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "a"]), inner, max_size=2),
    max_leaves=3,
)
_SCRAPS = [*"\n\r\t\0\"'\\,;:=[]{}&*!|>#%-?/ ²\ufeff", "<<: ", "---\n", "\\u", "9" * 5000, "[" * 2000]


def _places(value):
    for step in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, step
        yield from _places(value[step])


@st.composite
def changed(draw, document):
    """A JSON value in which one part is replaced or left out."""
    document = copy.deepcopy(document)
    places = list(_places(document))
    parent, step = places[draw(st.integers(0, len(places) - 1))]
    if draw(st.integers(0, 4)):
        parent[step] = draw(VALUES)
    else:
        del parent[step]
    return document


@st.composite
def damaged(draw, data):
    """Bytes in which up to three stretches are replaced."""
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(data)))
        scrap = draw(st.sampled_from(_SCRAPS).map(str.encode) | st.binary(max_size=2))
        data = data[:at] + scrap + data[at + draw(st.integers(0, 8)) :]
    return data
