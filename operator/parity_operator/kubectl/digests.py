"""Reads an experiment's digest from its ConfigMap, which needs no credentials for the store."""

from contextlib import suppress

from pydantic import ValidationError

from parity_operator.kubectl.cluster import Cluster
from parity_operator.kubectl.progress import note
from parity_operator.kubectl.subjects import Subject
from parity_operator.resources.kinds import CONFIG_MAP, EXPERIMENT, OWNER_LABEL
from parity_runner.base.errors import CouldNotRun
from parity_runner.formats.jobs import Digest, JobResult


def read_digest(cluster: Cluster, subject: Subject) -> Digest | None:
    """It only adds detail. The verdict is the status's, so a digest that cannot be had is no error."""
    if subject.kind is not EXPERIMENT or not (bundle := subject.evidence):
        return None
    try:
        mailboxes = cluster.items(CONFIG_MAP, f"{OWNER_LABEL}={subject.uid}")
    except CouldNotRun as error:
        note(f"warning: the cells are left out: {error}")
        return None
    for mailbox in mailboxes:
        with suppress(ValidationError):
            digest = JobResult.model_validate_json((mailbox.get("data") or {}).get("seal", "")).digest
            if digest and digest.manifest_sha256 == bundle.manifest_sha256:
                return digest
    return None
