"""Whether the default store could be used from this namespace. It is tried with its Secret's keys alone, so no
metadata service is ever asked."""

import os
from collections.abc import Iterator

from parity_operator.kubectl.cluster import Cluster, Forbidden
from parity_operator.kubectl.doctor.check import DoctorCheck, check, not_permitted
from parity_operator.kubectl.store_secret import (
    SECRET,
    NoCredentials,
    forwarding_advice,
    using_credentials,
    variables_of,
    wanted_keys,
)
from parity_operator.resources.settings import Settings
from parity_runner.base.errors import CouldNotRun, StoreUnavailable
from parity_runner.bundle.store import Store
from parity_runner.spec.experiment import Artifacts


def check_store(cluster: Cluster, settings: Settings | None) -> Iterator[DoctorCheck]:
    if settings is None:
        yield check("store", "unknown", "the default store is in the operator's settings", "fix the operator first")
    elif (artifacts := settings.artifacts) is None:
        yield check(
            "store", "warning", "there is no default", "set the chart's artifacts.url, or each spec's artifacts"
        )
    else:
        has_identity = artifacts.instance_credentials or bool(settings.runner.service_account_annotations)
        try:
            yield from _check_keys(cluster, artifacts, has_identity=has_identity)
            if (name := artifacts.signing_secret_name) and not _has_signing_key(cluster, name):
                message = f"the namespace {cluster.namespace} has no Secret {name} with cosign.key"
                yield check("store", "problem", message, f"`cosign generate-key-pair k8s://{cluster.namespace}/{name}`")
        except Forbidden:
            yield not_permitted(
                "store", f"read the Secrets for {artifacts.url}, so fetch needs keys in your environment"
            )


def _has_signing_key(cluster: Cluster, name: str) -> bool:
    return "cosign.key" in ((cluster.get(SECRET, name) or {}).get("data") or {})


def _check_keys(cluster: Cluster, artifacts: Artifacts, *, has_identity: bool) -> Iterator[DoctorCheck]:
    url, name = artifacts.url, artifacts.secret_name
    untried = check("store", "unknown", f"{url} uses the pods' cloud identity", "submit an experiment to try that")
    if name is None:
        fix = "set the chart's artifacts.secretName"
        yield untried if has_identity else check("store", "problem", f"{url} has no credentials", fix)
        return
    if (secret := cluster.get(SECRET, name)) is None:
        message = f"the namespace {cluster.namespace} has no Secret {name} for {url}"
        yield check("store", "problem", message, f"create it, with {wanted_keys(url)}")
        return
    try:
        variables = variables_of(secret, url, os.environ)
    except CouldNotRun as error:
        yield untried if has_identity and isinstance(error, NoCredentials) else _problem(error)
        return
    yield check("store", "ok", f"the default is {url}, and the Secret {name} has keys for it")
    try:
        with using_credentials(variables):
            # Nothing is there, so this is short however many bundles the store holds.
            Store(f"{url}/{cluster.namespace}/_doctor").paths()
    except StoreUnavailable:
        fix = f"none, if pods reach it; to fetch bundles, {forwarding_advice(url)}"
        yield check("store", "warning", f"{url} cannot be reached from here", fix)
    except CouldNotRun as error:
        yield _problem(error)
    else:
        yield check("store", "ok", "it can be listed from here with those keys; writing was not tried")


def _problem(error: CouldNotRun) -> DoctorCheck:
    message, _, fix = str(error).replace("/_doctor", "").rpartition("; ")
    return check("store", "problem", message, fix)
