"""Says what a replay would run and where it would send a key. A bundle may come from a stranger."""

import re
import shlex
from collections.abc import Iterator, Mapping

from parity_runner.base.errors import BadInput
from parity_runner.base.redaction import MASK, Redactor, secrets_by_name
from parity_runner.local.environment import invocation
from parity_runner.local.process import HOST
from parity_runner.spec.server import Server

_URL_WITH_CREDENTIALS = re.compile(r"://[^/\s]*@")


def disclosure(arm: str, server: Server, inherited: Mapping[str, str]) -> list[str]:
    """Only the user's own secrets are withheld: masking the bundle's words would let it hide a command."""
    if not server.url and any(MASK in word for word in (*server.argv, *(each.value or "" for each in server.env))):
        raise BadInput(
            f"arm {arm}: its stored command or environment holds {MASK} in place of a secret, so it cannot be "
            "started; start the server yourself, and give --url"
        )
    withheld = {name: f"$({name})" for name in _secret_names(server, inherited)}
    call = invocation(server, HOST, server.port or "$(PORT)", {**inherited, **withheld})
    variables = [f"  {_quoted(name)}={_quoted(value)}" for name, value in call.own_env.items()]
    if server.url:
        lines = [f"Arm {arm} sends its requests to {_quoted(server.url)}"]
        lines += ["with these variables:", *variables[2:]] if server.api_key_env and server.env else []
    else:
        lines = [f"Arm {arm} runs, as you and in this directory:", "  " + " ".join(map(_quoted, call.argv))]
        lines += ["with your whole environment, and:", *variables]
        lines += [] if server.port else ["$(PORT) stands for a free port."]
    if used := [name for name, stand_in in withheld.items() if any(stand_in in line for line in lines)]:
        lines += (f"$({_quoted(name)}) stands for the value of your variable, which is not shown." for name in used)
    if server.api_key_env:
        lines.append(f"It sends the value of {_quoted(server.api_key_env)} to that server as its API key.")
    return lines


def _secret_names(server: Server, inherited: Mapping[str, str]) -> Iterator[str]:
    declared = {server.api_key_env, *(each.name for each in server.env if each.value_from)}
    redact = Redactor(secrets_by_name(inherited))
    for name, value in inherited.items():
        if name in declared or redact(value) != value or _URL_WITH_CREDENTIALS.search(value):
            yield name


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + word.encode("unicode_escape").decode().replace("'", "\\'") + "'"
