"""A schedule's place in the store: each run's roll-up, and every baseline that there has been.

Each is a small sealed directory that is never changed. They go by the schedule's name, and so outlast it.
"""

import re

from parity_runner.base.errors import CouldNotRun, StoreUnavailable
from parity_runner.bundle.manifest import Sign, write_manifest
from parity_runner.bundle.reader import require
from parity_runner.bundle.store import Store
from parity_runner.formats import layout
from parity_runner.formats.baseline import Baseline
from parity_runner.formats.fleet import Rollup
from parity_runner.sealing.verify import verify_and_analyse


def rollup_path(run: str) -> str:
    return f"runs/{run}"


class Archive:
    def __init__(self, url: str, retry_timeout: float, sign: Sign | None = None) -> None:
        self._url = url
        self._retry_timeout = retry_timeout
        self._sign = sign

    def baseline(self) -> Baseline | None:
        """The latest that was sealed. A damaged one is an error: going back to an earlier one could hide drift."""
        sealed = [number for number, name in self._baseline_files() if name == layout.MANIFEST]
        if not sealed:
            return None
        store = self._store(_baseline_path(max(sealed)))
        _intact(store)
        return require(store, layout.REFERENCES, Baseline)

    def set_baseline(self, baseline: Baseline) -> None:
        number = max((number for number, _ in self._baseline_files()), default=0) + 1
        store = self._store(_baseline_path(number))
        if not store.create(layout.REFERENCES, baseline.encoded()):
            raise StoreUnavailable(f"{store.url}: another Job is storing a baseline")
        write_manifest(store, self._sign)

    def rollup(self, run: str) -> tuple[Rollup, Baseline, str] | None:
        """With the references that the run agreed on, and the SHA-256 of the manifest."""
        store = self._store(rollup_path(run))
        if store.get(layout.MANIFEST) is None:
            return None
        digest = _intact(store)
        return require(store, layout.ROLLUP, Rollup), require(store, layout.REFERENCES, Baseline), digest

    def keep(self, rollup: Rollup, references: Baseline) -> None:
        store = self._store(rollup_path(rollup.run))
        store.put(layout.ROLLUP, rollup.encoded())
        store.put(layout.REFERENCES, references.encoded())
        write_manifest(store, self._sign)

    def _store(self, path: str) -> Store:
        return Store(f"{self._url}/{path}", retry_timeout=self._retry_timeout, create=True)

    def _baseline_files(self) -> list[tuple[int, str]]:
        found = (re.fullmatch(r"(\d+)/(.+)", path) for path in self._store("baselines").paths())
        return [(int(each[1]), each[2]) for each in found if each]


def _baseline_path(number: int) -> str:
    return f"baselines/{number:06}"


def _intact(store: Store) -> str:
    checked, _ = verify_and_analyse(store)
    if not (checked.intact and checked.manifest_sha256):
        raise CouldNotRun(f"{store.url}: is not intact ({checked.problems[0]}); restore it, or remove it")
    return checked.manifest_sha256
