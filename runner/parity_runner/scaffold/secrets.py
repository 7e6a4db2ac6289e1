"""Replaces the secrets of a command line with variables, which the spec takes from its surroundings."""

import re
from dataclasses import replace
from itertools import chain, count

from parity_runner.base.redaction import Redactor, secrets_by_name, secrets_in_spec
from parity_runner.base.variables import escape
from parity_runner.engines.commands import Setting
from parity_runner.scaffold.command import KEY_FLAG, ParsedCommand, name_of, values_of, words_of

KEY_VARIABLE = "API_KEY"


def as_spec_words(command: ParsedCommand, key_variable: str | None) -> ParsedCommand:
    """With `$` escaped. A word that has a secret in it is replaced whole, by a variable that has no value."""
    started = command.command_line
    words = [*command.program, *command.operands, *words_of(command.flags)]
    redact = Redactor([*secrets_by_name(started.env), *secrets_in_spec(words)])
    variables = {
        name: Setting(name, () if name == key_variable or redact.within(value, name) != value else (escape(value),))
        for name, value in started.env.items()
    }

    def written(values: tuple[str, ...], flag: str) -> tuple[str, ...]:
        # A short key goes unmasked elsewhere, and the run needs it all the same.
        return tuple(
            reference(flag) if masked != value or (flag == KEY_FLAG and at == 0) else escape(value)
            for at, (value, masked) in enumerate(zip(values, redact.within([*values], flag), strict=True))
        )

    def reference(flag: str) -> str:
        stem = re.sub(r"\W", "_", flag.lstrip("-")).upper()
        names = chain([stem], (f"{stem}_{number}" for number in count(2)))
        name = next(each for each in names if each not in variables)
        variables[name] = Setting(name)
        return f"$({name})"

    def flag_written(flag: Setting) -> Setting:
        name, equals, _ = flag.name.partition("=")
        values = written(values_of(flag), name_of(flag))
        return Setting(f"{name}={values[0]}", values[1:]) if equals else Setting(name, values)

    program, operands = written(command.program, "ARGUMENT"), written(command.operands, "MODEL")
    flags = tuple(map(flag_written, command.flags))
    return replace(command, program=program, operands=operands, flags=flags, variables=tuple(variables.values()))
