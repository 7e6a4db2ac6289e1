"""The operator's results as a scraper reads them."""

from prometheus_client.parser import text_string_to_metric_families

from parity_operator.metrics import ResultMetrics


class Scraper:
    """Also a collector, for a registry."""

    def __init__(self, cache):
        self._results = ResultMetrics(cache, lambda: True)

    def collect(self):
        return list(text_string_to_metric_families(b"".join(self._results.page()).decode()))
