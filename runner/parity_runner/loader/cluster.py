"""What a cluster needs of a spec, and a local run does not."""

from collections.abc import Iterator
from typing import Any

from parity_runner.loader.explain import suggestion
from parity_runner.model.fields import Path
from parity_runner.spec.experiment import Spec
from parity_runner.spec.server import ServerSettings

_TEMPLATE_FIELDS = ("metadata", "spec")
_HOLD_TEXT = ("args", "command", "labels", "annotations", "nodeSelector")


def unfit_for_a_cluster(spec: Spec) -> Iterator[tuple[Path, str]]:
    """The paths are relative to the spec."""
    if spec.accelerator is None:
        yield ("accelerator",), "is missing; a cluster needs it, for example {type: cpu}"
    servers = {arm: spec.server_for(arm) for arm in spec.arm_names}
    if lacking := [arm for arm, server in servers.items() if not (server.image or server.url)]:
        yield ("server", "image"), f'is missing for arm "{lacking[0]}"; a cluster needs it'
    for server in servers.values():
        if not server.url and server.api_key_env not in (None, *(variable.name for variable in server.env)):
            yield (
                ("server", "apiKeyEnv"),
                f"{server.api_key_env} is not in env; a cluster needs it there, from a Secret",
            )
    yield from _of_settings(spec.server, ("server",))
    for index, arm in enumerate(spec.arms):
        yield from _of_settings(arm, ("arms", index))
    for index, workload in enumerate(spec.workloads):
        if workload.source and workload.source.location.file:
            yield ("workloads", index), "a cluster cannot read a file of yours; there, use configMap or url"


def _of_settings(settings: ServerSettings, path: Path) -> Iterator[tuple[Path, str]]:
    if settings.url:
        yield (*path, "url"), "only a local run takes it; a cluster needs an image and a command"
    template = settings.pod_template or {}
    for key in template:
        if key not in _TEMPLATE_FIELDS:
            yield (*path, "podTemplate", key), f"a cluster takes no such field; {suggestion(key, _TEMPLATE_FIELDS)}"
    for place in _wanting_text(template, (*path, "podTemplate")):
        yield place, "a cluster needs text here; put it in quotes"


def _wanting_text(value: Any, path: Path) -> Iterator[Path]:
    """The API server accepts anything in a template, and refuses the pod only later."""
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _wanting_text(item, (*path, step))
    elif isinstance(value, int | float) and (path[-2] in _HOLD_TEXT or path[-1] in ("value", "name", "image")):
        yield path
