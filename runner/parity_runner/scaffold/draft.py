"""Decides what a first spec holds."""

import glob
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath

from parity_runner import devices
from parity_runner.base.errors import BadInput
from parity_runner.base.variables import escape, expand, references
from parity_runner.base.wording import listed
from parity_runner.engines import ENGINES
from parity_runner.engines.commands import CommandProfile, Setting
from parity_runner.model.fields import RESOURCE_NAME_PATTERN
from parity_runner.scaffold.command import KEY_FLAG, ParsedCommand, words_of
from parity_runner.scaffold.secrets import KEY_VARIABLE, as_spec_words

_MAX_NAME_LENGTH = 63
_MAX_HASH_PATHS = 32
_MIN_CONTEXT = 16
_SHARD = re.compile(r"-[0-9]{5}(?=-of-[0-9]{5}\.gguf$)")
_ADDRESS = "The run chooses the address."


@dataclass(frozen=True)
class MatrixSize:
    input_tokens: int
    output_tokens: int
    concurrency: int


_ON_A_CPU, _ON_A_CARD = MatrixSize(24, 16, 4), MatrixSize(128, 64, 16)


@dataclass(frozen=True)
class InitOptions:
    name: str | None = None
    model: str | None = None
    image: str | None = None
    accelerator: str | None = None


@dataclass(frozen=True)
class Draft:
    name: str
    command: ParsedCommand
    """As the spec writes it. A variable without a value is a secret."""
    profile: CommandProfile
    model: str | None
    image: str | None
    port: int | None
    api_key_env: str | None
    hash_paths: tuple[str, ...]
    accelerator: str
    cards: int
    matrix: MatrixSize
    device_problem: str | None
    """Why a run on this machine could not prove its device."""

    @property
    def secrets(self) -> list[str]:
        return [each.name for each in self.command.variables if not each.values]


def draft(given: ParsedCommand, options: InitOptions, probe: Callable[[str], str]) -> Draft:
    """`probe` gives the output of an accelerator type's probe on this machine."""
    profile = ENGINES[given.engine].profile(given.command_line)
    command = as_spec_words(given, profile.key_variable)
    # A server that is unknown and was given PORT reads that variable, and may have no such flag.
    port = None if ENGINES[given.engine].programs or given.has("--port") else given.command_line.count("PORT")
    command = command.without("HOST", "PORT")
    if not port:
        command = _at_any_address(command, profile)
    weights = [*command.operands, *command.values(*profile.model_settings)]
    weights = [expand(each, {}) for each in weights if each and not references(each)]
    command = command.adding(*(each for each in profile.needs if not given.has(each.name)))
    if (key := _key_variable(command, profile)) and not command.has(key):
        command = command.adding(Setting(key))
    accelerator, cards, problem = _accelerator(given, profile, options.accelerator, probe)
    return Draft(
        name=_name(options.name, options.model or next(iter(weights), ""), given.engine),
        command=command,
        profile=profile,
        model=options.model,
        image=options.image,
        port=port,
        api_key_env=key,
        hash_paths=tuple(dict.fromkeys(escape(path) for each in weights for path in _files(each)))[:_MAX_HASH_PATHS],
        accelerator=accelerator,
        cards=cards,
        matrix=_matrix(profile, _ON_A_CPU if accelerator == "cpu" else _ON_A_CARD),
        device_problem=problem,
    )


def _at_any_address(command: ParsedCommand, profile: CommandProfile) -> ParsedCommand:
    if variable := profile.address_variable:
        return command.without(variable).adding(Setting(variable, ("$(HOST):$(PORT)",), _ADDRESS))
    host = "--hostname" if command.has("--hostname") else "--host"
    is_known = ENGINES[command.engine].programs or (command.has(host) and command.has("--port"))
    why = _ADDRESS + " Change these flags if your server has others for that." * (not is_known)
    address = (Setting(host, ("$(HOST)",), why), Setting("--port", ("$(PORT)",)))
    return command.without(host, "--port").adding(*address)


def _key_variable(command: ParsedCommand, profile: CommandProfile) -> str | None:
    if keys := command.values(KEY_FLAG):
        return references(keys[0])[0]
    if profile.key_variable and command.has(profile.key_variable):
        return profile.key_variable
    return KEY_VARIABLE if command.has(KEY_VARIABLE, f"{KEY_FLAG}-file") else None


def _files(path: str) -> list[str]:
    """A model may also be a name on a hub. A GGUF file in parts is named by its first."""
    pattern = _SHARD.sub("-?????", glob.escape(path))
    return sorted(glob.glob(pattern))  # noqa: PTH207  (Path.glob takes no absolute pattern)


def _name(given: str | None, model: str, engine: str) -> str:
    if given is None:
        stem = PurePath(model).name.removesuffix(".gguf").lower()
        names = (re.sub("[^a-z0-9]+", "-", each)[:_MAX_NAME_LENGTH].strip("-") for each in (stem, engine))
        return next(filter(None, names))
    if len(given) > _MAX_NAME_LENGTH or not all(re.fullmatch(RESOURCE_NAME_PATTERN, each) for each in given.split(".")):
        raise BadInput(
            f'--name: Kubernetes refuses "{given}"; use up to {_MAX_NAME_LENGTH} lower-case letters, digits and '
            "'-', with a letter or digit at each end"
        )
    return given


def _accelerator(
    command: ParsedCommand, profile: CommandProfile, asked: str | None, probe: Callable[[str], str]
) -> tuple[str, int, str | None]:
    if asked is not None and asked not in devices.PRESETS:
        raise BadInput(f'--accelerator: "{asked}" is unknown; use {listed(devices.PRESETS, last="or")}')
    server = devices.ServerCommand(command.engine, [*command.program, *command.operands, *words_of(command.flags)])

    def seen(kind: str, count: int = 1) -> devices.DeviceReading:
        return devices.identify(kind, "", probe(kind), server, count=count)

    here = (kind for kind in devices.PRESETS if kind != "cpu" and seen(kind).devices)
    # On a machine without cards, a command that asks for several is meant for another.
    kind = asked or profile.accelerator or next(here, "nvidia" if (profile.cards or 1) > 1 else "cpu")
    if kind == "cpu":
        return kind, 1, None
    cards = profile.cards or len(seen(kind).devices) or 1
    return kind, cards, seen(kind, cards).problem


def _matrix(profile: CommandProfile, wanted: MatrixSize) -> MatrixSize:
    concurrency, context = min(wanted.concurrency, profile.slots or wanted.concurrency), profile.context
    # A sixth stays free, since a prompt that is sent as text has only about its length.
    if context is None or wanted.input_tokens + wanted.output_tokens <= context * 5 // 6:
        return MatrixSize(wanted.input_tokens, wanted.output_tokens, concurrency)
    if context < _MIN_CONTEXT:
        raise BadInput(f"COMMAND: leaves a request only {context} tokens of context; give each at least {_MIN_CONTEXT}")
    return MatrixSize(context // 3, min(context // 2, wanted.output_tokens), concurrency)
