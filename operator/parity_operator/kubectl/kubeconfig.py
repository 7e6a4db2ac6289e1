"""Chooses the cluster, the credentials and the namespace as kubectl does."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubernetes.aio import client, config
from kubernetes.aio.config.incluster_config import SERVICE_TOKEN_FILENAME
from kubernetes.aio.config.kube_config import KubeConfigLoader, KubeConfigMerger

from parity_runner.base.errors import BadInput, CouldNotRun, ParityError
from parity_runner.base.wording import listed


@dataclass(frozen=True)
class KubeContext:
    title: str
    namespace: str
    configuration: Any


async def load_context(kubeconfig: str | None, name: str | None) -> KubeContext:
    if kubeconfig and not Path(kubeconfig).expanduser().exists():
        raise BadInput(f"--kubeconfig {kubeconfig}: no such file; give the path of a kubeconfig")
    wanted = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = (Path(each).expanduser() for each in wanted.split(os.pathsep) if each)
    # kubectl skips the missing and the empty files of a list. The client fails on an empty one.
    if files := [str(path) for path in paths if path.is_fifo() or (path.is_file() and path.stat().st_size)]:
        try:
            return await _from_files(files, name)
        except ParityError:
            raise
        except Exception as error:
            # The client raises any kind of exception, and a parser's message may quote a token.
            cause = str(error) if isinstance(error, config.ConfigException | OSError) else type(error).__name__
            raise BadInput(
                f"{listed(files)}: is not a usable kubeconfig ({cause}); try `kubectl config view`"
            ) from None
    if kubeconfig or name:
        raise BadInput(f"{wanted}: holds no contexts; name your kubeconfig with --kubeconfig or KUBECONFIG")
    return _from_pod(wanted)


async def _from_files(files: list[str], name: str | None) -> KubeContext:
    merged = KubeConfigMerger(os.pathsep.join(files))
    known = [each["name"] for each in merged.config.value["contexts"]]
    # The first file that has a current context decides. The client would take the last, and so another cluster.
    name = name or next(filter(None, (each.get("current-context") for each in merged.config_files.values())), None)
    if name not in known:
        cause = f'has no context "{name}"' if name else "has no current context"
        fix = f"give --context {listed(known, last='or')}" if known else "add one with `kubectl config set-context`"
        raise BadInput(f"{listed(files)}: {cause}; {fix}")
    # A refreshed OIDC token must be kept, since its provider may have revoked the old one.
    loader = KubeConfigLoader(
        merged.config, name, config_base_path=None, config_persister=lambda _: merged.save_changes()
    )
    configuration = client.Configuration()
    await loader.load_and_set(configuration)
    return KubeContext(
        f"context {name}", loader.current_context["context"].get("namespace") or "default", configuration
    )


def _from_pod(wanted: str) -> KubeContext:
    configuration = client.Configuration()
    try:
        config.load_incluster_config(configuration)
        namespace = Path(SERVICE_TOKEN_FILENAME).with_name("namespace").read_text().strip()
    except (config.ConfigException, OSError):
        raise CouldNotRun(
            f"no cluster: there is no kubeconfig at {wanted}, and this is not a pod with a ServiceAccount's token; "
            "set KUBECONFIG, or give --kubeconfig"
        ) from None
    return KubeContext("this pod's ServiceAccount", namespace, configuration)
