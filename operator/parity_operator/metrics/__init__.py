"""Results as metrics. Each scrape reads them from the cache, so a restart loses none."""

from collections.abc import Callable, Iterator
from itertools import chain

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from parity_operator.cache import Cache
from parity_operator.metrics.experiments import of_experiments
from parity_operator.metrics.families import FAMILIES
from parity_operator.metrics.schedules import latest_runs, of_schedules


class Results(Collector):
    def __init__(self, cache: Cache, is_due: Callable[[], bool]) -> None:
        self._cache = cache
        self._is_due = is_due

    def collect(self) -> Iterator[Metric]:
        families = {name: GaugeMetricFamily(name, about, labels=labels) for name, (labels, about) in FAMILIES.items()}
        if self._is_due():
            runs = latest_runs(self._cache)
            for name, labels, value in chain(of_experiments(self._cache, runs), of_schedules(self._cache, runs)):
                # What was not measured has no series; it is never 0.
                if value is not None:
                    families[name].add_metric(labels, value)
        yield from families.values()
