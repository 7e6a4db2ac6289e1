"""The PromQL that dashboards share.

Results are always read through `max by`, which drops the labels of the replica that served them. Otherwise a change of
leader would break every line in two, and for a moment double every sum.
"""

from dataclasses import dataclass

from generate.dashboards.colors import RANKS

NAME = "namespace, name"
PLACE = f"{NAME}, node, device"
CELL = f"{PLACE}, arm, workload, cell"


@dataclass(frozen=True)
class Scope:
    """The series that a dashboard's variables select."""

    matchers: str

    def series(self, metric: str, *more: str) -> str:
        return f"{metric}{{{', '.join((self.matchers, *more))}}}"

    def read(self, metric: str, by: str, *more: str) -> str:
        return f"max by ({by}) ({self.series(metric, *more)})"

    def total(self, metric: str, by: str = "") -> str:
        """The sum over cells."""
        return f"sum by ({by}) ({self.read(metric, CELL)})"

    def verdict(self, metric: str, by: str) -> str:
        """The rank of the worst verdict."""
        return _worst(by, [self._ranked(metric, "verdict", each) for each in ("Pass", "Inconclusive", "Fail")])

    def state(self, by: str) -> str:
        """The rank of the worst target."""
        states = ("Pass", "NotCovered", "Inconclusive", "Fail")
        ranks = [self._ranked("parity_target_state", "state", each) for each in states]
        return _worst(by, [*ranks, self._ranked("parity_target_reason", "reason", "SlowDevice")])

    def _ranked(self, metric: str, label: str, value: str) -> str:
        matcher = f'{label}="{value}"'
        return f"{RANKS[value]} * {self.series(metric, matcher)}"


# Grafana escapes a value for a regular expression only if its variable allows several or All. Those take =~.
SCHEDULES = Scope('namespace=~"$namespace", name=~"$name"')


def or_unknown(measured: str, subjects: str, on: str) -> str:
    """Gives NaN to the subjects that were not measured, so that they stay visible and are not mistaken for 0."""
    return f"({measured}) or on ({on}) NaN * group by ({on}) ({subjects})"


def labelled(rank: str, facts: str, on: str) -> str:
    """A rank with the labels of its facts: a series for each fact, or a bare one where there is none."""
    return f"{facts} * on ({on}) group_left () {rank} or on ({on}) {rank}"


def _worst(by: str, ranks: list[str]) -> str:
    return f"max by ({by}) ({' or '.join(ranks)})"
