"""The table of a roll-up's or a comparison's distances from its baseline."""

from collections.abc import Sequence

from parity_runner.base.wording import listed
from parity_runner.formats.drift import Drift
from parity_runner.report.distance import with_interval
from parity_runner.report.tables import Table, Value

_MAX_ROWS = 24


def drift_tables(drifts: Sequence[Drift]) -> list[Table]:
    ranked = sorted(((each, d) for d in drifts for each in d.workloads), key=lambda pair: pair[0].size, reverse=True)
    rows = [
        [
            *map(Value, (listed(drift.members, limit=2), drift.against, each.arm, each.workload, each.basis)),
            Value(with_interval(each.kl)),
            Value(with_interval(each.top1_disagreement, "top1Disagreement")),
            Value(f"{each.tokens:,}"),
        ]
        for each, drift in ranked[:_MAX_ROWS]
    ]
    note = (
        "Top-1 disagreement: how often the next token differs after the same text. The figures are of lone outputs, up "
        "to each first divergence, with 95% intervals, and do not gate. KL is a lower bound."
    )
    if len(ranked) > _MAX_ROWS:
        note += f" The {_MAX_ROWS} largest of {len(ranked):,}; --json has all."
    columns = ["of", "from", "arm", "workload", "basis", "KL", "top-1 disagreement", "tokens"]
    return [Table("Drift", note, columns, rows, 5)] if rows else []
