"""`kubectl parity fetch`. A bundle or a roll-up must match the manifest hash in the status, and a run's bundles
must match the hashes in its roll-up."""

import json
import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from parity_operator.kubectl.cluster import Cluster, Forbidden
from parity_operator.kubectl.download import download, is_plain_name, with_problems
from parity_operator.kubectl.progress import note, one_line
from parity_operator.kubectl.store_secret import (
    SECRET,
    forwarding_advice,
    scheme_of,
    using_credentials,
    variables_of,
    wanted_keys,
)
from parity_operator.kubectl.subjects import Subject, find, latest_run
from parity_operator.resources.kinds import RUN, SCHEDULE
from parity_operator.resources.status import BundleLocation, SearchStatus
from parity_runner.base.errors import BadInput, CouldNotRun, StoreUnavailable
from parity_runner.base.wording import counted
from parity_runner.bundle.credentials import has_credentials
from parity_runner.bundle.reader import require
from parity_runner.bundle.signing import SignatureVerifier
from parity_runner.bundle.store import Store
from parity_runner.formats import layout
from parity_runner.formats.fleet import Rollup
from parity_runner.formats.search import SearchResult
from parity_runner.model.verdict import Exit
from parity_runner.report.fleet import print_rollup, render_rollup_html
from parity_runner.report.yaml import yaml_of
from parity_runner.sealing.verify import Verification

_SIGNATURES = {"Valid": ", signed with this key", "Unchecked": ", signature not checked (give --key)"}


@dataclass(frozen=True)
class Download:
    url: str
    directory: Path
    verification: Verification


def command(arguments: Namespace) -> int:
    checker = None if arguments.key is None else SignatureVerifier(arguments.key)
    with Cluster(arguments) as cluster:
        subject = find(cluster, arguments.name)
        if subject.kind is SCHEDULE:
            subject = find(cluster, latest_run(subject), [RUN])
            note(f"The schedule's latest finished run is {subject.name}")
        if not (bundle := subject.evidence):
            fix = f"it ended with: {subject.status.message}" if subject.is_finished else "fetch it once it has finished"
            raise CouldNotRun(f"{subject.title}: has no sealed evidence ({subject.headline}); {fix}")
        out = _free_directory(arguments.out or f"out/{subject.name}")
        credentials = _credentials(cluster, bundle)
    try:
        with credentials:
            copies = list(_copies(subject, bundle, out, checker))
    except StoreUnavailable as error:
        raise CouldNotRun(f"{error}\n{forwarding_advice(bundle.url)}") from None
    intact = all(each.verification.intact for each in copies)
    confirmed = all(each.verification.confirmed for each in copies)
    rollup = _rollup(copies[0].directory) if subject.kind is RUN and intact else None
    if rollup:
        _write_page_and_search(rollup, out)
    if arguments.json:
        found = [{"url": each.url, "directory": str(each.directory)} | each.verification.plain() for each in copies]
        print(json.dumps(subject.document() | {"intact": intact, "confirmed": confirmed, "copies": found}, indent=2))
    else:
        if rollup:
            print_rollup(rollup, verbose=True)
            print()
        for each in copies:
            print(*_describe(each), sep="\n")
    return Exit.FAIL if not intact else Exit.PASS if confirmed else Exit.INCONCLUSIVE


def _write_page_and_search(rollup: Rollup, out: Path) -> None:
    (page := out / "report.html").write_text(render_rollup_html(rollup), encoding="utf-8")
    note(f"The run's page is {page}")
    if rollup.search:
        (file := out / "search.yaml").write_text(yaml_of(rollup.search), encoding="utf-8")
        note(f"To find the cause of the drift, read {file}, and run `kubectl parity submit {file} --wait`")


def _free_directory(name: str) -> Path:
    out = Path(name).expanduser()
    try:
        if out.exists() and any(out.iterdir()):
            raise BadInput(f"{out}: is not empty, and nothing is overwritten; remove it, or give another --out")
    except OSError as error:
        raise BadInput(f"{out}: {error.strerror}; give --out a new or empty directory") from None
    return out


def _credentials(cluster: Cluster, bundle: BundleLocation) -> AbstractContextManager[None]:
    if has_credentials(scheme_of(bundle.url)):
        note("Using the store's credentials and endpoint from your environment")
        return nullcontext()
    fix = f"set {wanted_keys(bundle.url)} in your environment"
    if bundle.secret_name is None:
        raise CouldNotRun(f"{bundle.url}: no Secret holds its credentials; {fix}")
    try:
        secret = cluster.get(SECRET, bundle.secret_name)
    except Forbidden:
        raise CouldNotRun(f"the Secret {bundle.secret_name}: you may not read it; ask for that, or {fix}") from None
    if secret is None:
        raise CouldNotRun(f"the Secret {bundle.secret_name}: is not in the namespace {cluster.namespace}; {fix}")
    note(f"Using the store's credentials from the Secret {bundle.secret_name}")
    return using_credentials(variables_of(secret, bundle.url, os.environ))


def _copies(
    subject: Subject, bundle: BundleLocation, out: Path, checker: SignatureVerifier | None
) -> Iterator[Download]:
    directory = out / "rollup" if subject.kind is RUN else out
    result = download(bundle.url, bundle.manifest_sha256 or "", directory, checker)
    if result.intact and subject.kind is RUN:
        result = result.model_copy(update={"verdict": _rollup(directory).verdict})
    if isinstance(status := subject.status, SearchStatus):
        found = require(Store(str(directory)), layout.RESULT, SearchResult) if result.intact else None
        if found and (found.proven, found.answer) != (status.proven, status.answer):
            result = with_problems(result, "its answer is not the one in the status")
    elif result.intact and result.verdict and result.verdict != status.verdict:
        result = with_problems(result, f"its verdict is {result.verdict}, but the status says {status.verdict}")
    yield Download(bundle.url, directory, result)
    if subject.kind is not RUN or not result.intact:
        return
    rollup = _rollup(directory)
    sealed = [each for each in (*rollup.targets, *rollup.retests) if each.bundle and each.manifest_sha256]
    for number, target in enumerate(sealed, 1):
        name = target.experiment if target.experiment and is_plain_name(target.experiment) else str(number)
        note(f"[{number}/{len(sealed)}] {target.place}")
        url, place = str(target.bundle), out / "bundles" / name
        yield Download(url, place, download(url, str(target.manifest_sha256), place, checker))


def _rollup(directory: Path) -> Rollup:
    return require(Store(str(directory)), layout.ROLLUP, Rollup)


def _describe(copy: Download) -> list[str]:
    result = copy.verification
    if not result.intact:
        return [f"{copy.directory}: NOT INTACT", *(f"  {one_line(each)}" for each in result.problems)]
    verdict = f"its verdict is {result.verdict}"
    if result.steps is not None:
        verdict = f"its result {'follows' if result.confirmed else 'was NOT shown to follow'} from its steps"
    elif result.verdict is None:
        verdict = "this release cannot read its verdict; upgrade fleet-parity"
    elif not result.confirmed:
        verdict += f", which this release does NOT confirm; see `parity verify {copy.directory}`"
    signature = _SIGNATURES.get(result.signature, "")
    return [f"{copy.directory}: intact, {counted(result.files, 'file')}{signature}; {verdict}"]
