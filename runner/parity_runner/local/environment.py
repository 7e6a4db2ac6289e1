"""Gives a local server the command and variables that Kubernetes would give its container."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from parity_runner.base.errors import BadInput
from parity_runner.base.redaction import Redactor, secrets_by_name, secrets_in_spec
from parity_runner.base.secret_values import is_key_for_a_name
from parity_runner.base.variables import expand
from parity_runner.spec.experiment import Spec
from parity_runner.spec.server import Server


@dataclass(frozen=True)
class Invocation:
    argv: list[str]
    own_env: dict[str, str]
    """What the spec adds to the inherited environment."""
    hash_paths: list[str]


def invocation(server: Server, host: str, port: int | str, inherited: Mapping[str, str]) -> Invocation:
    own = {"HOST": host, "PORT": str(port)}
    for variable in server.env:
        if variable.value_from is None:
            own[variable.name] = expand(variable.value or "", {**inherited, **own})
        elif variable.name in inherited:
            own[variable.name] = inherited[variable.name]
    known = {**inherited, **own}
    return Invocation([expand(word, known) for word in server.argv], own, [expand(p, known) for p in server.hash_paths])


def api_key(server: Server, inherited: Mapping[str, str]) -> str | None:
    if (name := server.api_key_env) is None:
        return None
    return key_in({**inherited, **invocation(server, "", 0, inherited).own_env}, name, "server.apiKeyEnv")


def key_in(variables: Mapping[str, str], name: str, setting: str) -> str:
    if name not in variables and is_key_for_a_name(name):
        raise BadInput(f"{setting}: looks like the key itself; export a variable with the key in it, and give its name")
    if not (key := variables.get(name, "").strip()):
        raise BadInput(f"{setting}: {name} is not set; export a variable of that name with the key in it")
    if not (key.isascii() and key.isprintable()):
        raise BadInput(f"{setting}: {name} holds characters that no HTTP header can; check its value")
    return key


def local_redactor(spec: Spec, inherited: Mapping[str, str], arms: Sequence[str] = ()) -> Redactor:
    """For the arms that will be started: by default, all."""
    secrets = [*secrets_by_name(inherited), *secrets_in_spec(spec.plain())]
    for arm in arms or spec.arm_names:
        server = spec.server_for(arm)
        filled = invocation(server, "", 0, inherited)
        secrets += [*secrets_by_name(filled.own_env), *secrets_in_spec(filled.argv), api_key(server, inherited) or ""]
        secrets += (inherited.get(each.name, "") for each in server.env if "secretKeyRef" in (each.value_from or {}))
    return Redactor(secrets)
