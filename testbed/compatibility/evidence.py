"""Runs the real llama-server, and stores the signed bundle and a schedule's archive for the present format and
analysis versions. They are zipped, so that no tool takes a bundle's files for source or changes their bytes."""

import argparse
import os
import re
import shutil
import socket
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from parity_runner import api
from parity_runner.bundle.signing import Signer
from parity_runner.bundle.store import FIRST_CONTACT_TIMEOUT, Store
from parity_runner.fleet.archive import Archive, RunInputs, accept, store_rollup
from parity_runner.formats.fields import FORMAT_VERSION
from parity_runner.formats.fleet import Target
from parity_runner.formats.summary import ANALYSIS_VERSION
from parity_runner.spec.schedule import FleetSettings
from testbed import cache, model, tools
from testbed.compatibility import STORED
from testbed.errors import TestbedError, exit_with
from testbed.images import CHECKOUT

COMMAND = "python -m testbed.compatibility.evidence"
CURRENT = STORED / f"evidence/format-{FORMAT_VERSION}-analysis-{ANALYSIS_VERSION}.zip"
FIRST_RUN = "nightly-first"

_NODE = "node-a"


def night_of(bundle: str, run: str, known_baseline: str | None) -> RunInputs:
    """A run whose one target gave this bundle."""
    summary = api.read_summary(bundle)
    target = Target(
        node=summary.blocks[0].node,
        state=summary.verdict.value,
        reasons=tuple(summary.reasons),
        bundle=bundle,
        manifest_sha256=api.verify(bundle).manifest_sha256,
    )
    return RunInputs("nightly", run, f"uid-of-{run}", FleetSettings(), [target], known_baseline)


def _new_keys(private: Path, public: Path) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    private.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    public.write_bytes(key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))


def _measure(key: Path) -> None:
    """In the working directory, with relative paths only."""
    weights = Path("model.gguf")
    weights.symlink_to(model.gguf(2))
    path = f"{tools.bin_dir('llama')}{os.pathsep}{os.environ['PATH']}"
    with patch.dict(os.environ, PATH=path), patch("socket.gethostname", return_value=_NODE):
        summary = api.run(api.load(STORED / "specs/stored-bundle.yaml"), "bundle", sign_key=key)
    weights.unlink()
    if summary.reasons != [api.Reason.BATCH_DEPENDENT] or not Path("bundle/repro/repro.py").exists():
        raise TestbedError(f"the run gave no shrunk mismatch ({summary.error or summary.statement}); try again")


def _archive(key: Path) -> None:
    archive = Archive("archive", FIRST_CONTACT_TIMEOUT, Signer(str(key)))
    store_rollup(archive, night_of("bundle", FIRST_RUN, None), Store)
    accept(archive, FIRST_RUN)


def require_neutral(directory: Path) -> None:
    """Refuse evidence that holds a path or the host name of this machine."""
    own = (socket.gethostname(), directory, CHECKOUT, cache.root(), Path.home())
    pattern = re.compile("|".join(rf"(?<![\w+]){re.escape(str(each))}(?![\w+])" for each in own))
    for file in filter(Path.is_file, directory.rglob("*")):
        if file.suffix != ".sig" and (found := pattern.search(file.read_text(errors="replace"))):
            raise TestbedError(f'{file.relative_to(directory)} holds "{found[0]}" of this machine; keep it out')


def main() -> int:
    argparse.ArgumentParser(prog=COMMAND, description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        key, kept = Path(scratch, "signer.key"), Path(scratch, "kept")
        kept.mkdir()
        _new_keys(key, kept / "signer.pub")
        with chdir(kept):
            _measure(key)
            _archive(key)
        require_neutral(kept)
        print(shutil.make_archive(str(CURRENT.with_suffix("")), "zip", kept))
    return 0


if __name__ == "__main__":
    exit_with(main)
