"""Takes a server's command line apart, and finds its engine."""

import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Self

from parity_runner.base.errors import BadInput
from parity_runner.base.wording import listed
from parity_runner.engines import ENGINES
from parity_runner.engines.commands import Setting
from parity_runner.engines.config import CommandLine

KEY_FLAG = "--api-key"

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_FLAG = re.compile(r"--?[A-Za-z][\w.-]*(=|$)")
_QUOTING = re.compile(r"""\\.|'[^']*'|"((?:[^"\\]|\\.)*)\"""", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"[|&;<>()$`\n]|(?<!\S)#")
_EXAMPLE = "parity init -- vllm serve MODEL"
_LAUNCHERS = ("docker", "docker-compose", "podman", "nerdctl", "apptainer", "singularity", "kubectl", "ssh")
_SHELLS = ("sh", "bash", "dash", "zsh")
_UNREACHABLE = re.compile(r"--(uds|api[-_]prefix|ssl[-_](key|cert)[-_]?file)")


@dataclass(frozen=True)
class ParsedCommand:
    engine: str
    variables: tuple[Setting, ...]
    program: tuple[str, ...]
    """With any wrapper before it, such as numactl, and its subcommand."""
    operands: tuple[str, ...]
    """What stands between the program and its first flag: as a rule, the model."""
    flags: tuple[Setting, ...]
    """A flag that was written `--name=value` has all that as its name."""

    @property
    def command_line(self) -> CommandLine:
        """Without the program, since a wrapper's flags are not the engine's."""
        return CommandLine(words_of(self.flags), {each.name: each.values[0] for each in self.variables if each.values})

    def has(self, *names: str) -> bool:
        return any(name_of(each) in names for each in (*self.variables, *self.flags))

    def values(self, *names: str) -> list[str]:
        return [value for each in (*self.flags, *self.variables) if name_of(each) in names for value in values_of(each)]

    def without(self, *names: str) -> Self:
        """For settings of one value. A word that follows that value is an operand, and stays."""
        variables, flags = (
            tuple(each for each in settings if name_of(each) not in names) for settings in (self.variables, self.flags)
        )
        rest = (word for each in self.flags if name_of(each) in names for word in values_of(each)[1:])
        return replace(self, variables=variables, operands=(*self.operands, *rest), flags=flags)

    def adding(self, *settings: Setting) -> Self:
        return replace(
            self,
            variables=(*self.variables, *(each for each in settings if each.is_variable)),
            flags=(*self.flags, *(each for each in settings if not each.is_variable)),
        )


def name_of(setting: Setting) -> str:
    """Several engines read a flag's `_` as `-`."""
    return setting.name if setting.is_variable else setting.name.partition("=")[0].replace("_", "-")


def values_of(setting: Setting) -> tuple[str, ...]:
    return (*setting.name.split("=", 1)[1:], *setting.values)


def words_of(flags: Sequence[Setting]) -> list[str]:
    return [word for flag in flags for word in (flag.name, *flag.values)]


def parse_command(given: Sequence[str], engine: str | None) -> ParsedCommand:
    """`given` is the command's words, or one string that has them all."""
    words = _split(given[0]) if len(given) == 1 and not shutil.which(given[0]) else [*given]
    if any("\ud800" <= character <= "\udfff" for word in words for character in word):
        raise BadInput("COMMAND: is not UTF-8, as a spec must be; rename the file, or change the value")
    variables: dict[str, Setting] = {}
    while words and (_ASSIGNMENT.match(words[0]) or PurePath(words[0]).name == "env"):
        name, equals, value = words.pop(0).partition("=")
        if equals:
            variables[name] = Setting(name, (value,))
    _require_a_server(words)
    found, end = _find_program(words, engine)
    starts = [at for at in range(end, len(words)) if _FLAG.match(words[at]) and not _is_a_key(*words[at - 1 : at + 1])]
    ends = [*starts, len(words)]
    flags = tuple(Setting(words[at], tuple(words[at + 1 : to])) for at, to in zip(starts, ends[1:], strict=True))
    if flag := next(filter(_UNREACHABLE.fullmatch, map(name_of, flags)), None):
        raise BadInput(f"{flag}: a run reaches its server by plain HTTP, at the root of a port; leave that flag out")
    return ParsedCommand(found, tuple(variables.values()), tuple(words[:end]), tuple(words[end : ends[0]]), flags)


def _is_a_key(before: str, word: str) -> bool:
    """A random key may begin with a dash, and a flag's name is never masked."""
    return before.replace("_", "-") == KEY_FLAG and not word.startswith("--")


def _split(text: str) -> list[str]:
    text = re.sub(r"\\\r?\n", "", text).strip()
    try:
        words = shlex.split(_QUOTING.sub(_without_needless_escapes, text))
    except ValueError as error:
        raise BadInput(f"COMMAND: {str(error).lower()}; fix its quotes, or give its words after --") from None
    # A shell expands these two within double quotes too.
    unquoted = _QUOTING.sub(lambda found: "_" + re.sub(r"\\.|[^$`]", "", found[1] or ""), text)
    if syntax := _SHELL_SYNTAX.search(unquoted):
        raise BadInput(
            f"COMMAND: {syntax[0]!r} is shell syntax, and a run starts its server without a shell; give only the "
            "server's command, with no quotes around it, so that your shell expands its variables"
        )
    return [re.sub(r"^(\w+=)?~(?=/)", lambda found: f"{found[1] or ''}{Path.home()}", word) for word in words]


def _without_needless_escapes(quoted: re.Match[str]) -> str:
    """Within double quotes, shlex would keep the backslash before `$` and a backquote, and a shell does not."""
    return re.sub(r"\\([$`])|(\\.)", r"\1\2", quoted[0]) if quoted[1] else quoted[0]


def _require_a_server(words: Sequence[str]) -> None:
    if not words or not words[0] or words[0].startswith("-"):
        raise BadInput(f"COMMAND: names no program; give the command that starts your server, as in `{_EXAMPLE}`")
    program = PurePath(words[0]).name
    if re.match(r"https?://", words[0]):
        raise BadInput(
            f"COMMAND: is an address; for a server that is running, use `parity check {words[0]} --print-spec`"
        )
    if len(words[0].split()) > 1 and not shutil.which(words[0]):
        raise BadInput("COMMAND: more words follow the quoted command; put init's own flags before it")
    if program == "sudo":
        raise BadInput("COMMAND: a run could not stop a server that sudo has started; leave sudo out")
    if program in _LAUNCHERS:
        raise BadInput(
            f"COMMAND: a run could neither stop a server that {program} has started, nor prove its device; give the "
            "server's own command, as in `parity init --image IMAGE -- vllm serve MODEL`, or start it yourself and "
            "use `parity check URL`"
        )
    if program in _SHELLS and any(re.fullmatch(r"-[a-z]*c", word) for word in words[1:2]):
        raise BadInput(f"COMMAND: {program} {words[1]} hides the server's flags; give the command inside it")


def _find_program(words: Sequence[str], named: str | None) -> tuple[str, int]:
    """The engine, and how many of the words name the program."""
    if named is not None and named not in ENGINES:
        raise BadInput(f'--engine: "{named}" is unknown; use {listed(ENGINES, last="or")}')
    names = [PurePath(word).name for word in words]
    programs = [(name, each.split()) for name, engine in ENGINES.items() for each in engine.programs]
    for at in range(len(names)):
        for engine, program in programs:
            if names[at : at + len(program)] == program:
                return named or engine, at + len(program)
    for _, program in programs:
        if names[0] == program[0]:
            raise BadInput(
                f"COMMAND: `{' '.join(names[:2])}` starts no server; use `{' '.join(program)}`, and name a model for "
                "its requests with init's --model"
            )
    if not names[0].startswith("python"):
        return named or "openai", 1
    script = next((at for at, word in enumerate(words) if at and not word.startswith("-")), 0)
    return named or "openai", script + 1
