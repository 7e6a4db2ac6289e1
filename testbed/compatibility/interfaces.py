"""The surfaces that are called or queried: the commands, the Python API and the metrics."""

import argparse
import inspect
import re
from enum import Enum
from typing import Any

from prometheus_client import REGISTRY

import parity_operator.kube.health  # noqa: F401  (importing it registers its metrics)
from parity_operator.metrics.families import FAMILIES
from parity_runner import api
from parity_runner.cli import _parser
from parity_runner.model.verdict import Exit, Verdict, exit_status
from testbed.compatibility.promises import Facts, Surface


def commands() -> Surface:
    surface = _command("parity", _parser())
    surface |= {f"exit {each.name}": {"status": each.value} for each in Exit}
    for verdict in Verdict:
        whole, early = (exit_status(verdict, ended_early=each).value for each in (False, True))
        surface[f"verdict {verdict}"] = {"status": whole, "statusIfEndedEarly": early}
    return surface


def _command(name: str, parser: argparse.ArgumentParser) -> Surface:
    surface = {name: _given(statuses=[int(each) for each in re.findall(r"\b\d\b", parser.epilog or "")])}
    positionals = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, command in action.choices.items():
                surface |= _command(f"{name} {word}", command)
        elif not isinstance(action, argparse._HelpAction):
            for word in action.option_strings or [f"<{positionals.index(action) + 1}>"]:
                surface[f"{name} {word}"] = _argument(action)
    return surface


def _argument(action: argparse.Action) -> Facts:
    if action.nargs == 0:
        return {"type": "switch"}
    return _given(
        type=getattr(action.type, "__name__", "str"),
        many=action.nargs in ("+", "*") or isinstance(action, argparse._AppendAction),
        enum=list(action.choices or ()),
        required=action.required,
    ) | ({} if action.default is None else {"default": action.default})


def python() -> Surface:
    """The fields of the result types are among the results."""
    surface: Surface = {}
    for name in api.__all__:
        thing = getattr(api, name)
        if inspect.isfunction(thing):
            surface |= _function(name, inspect.signature(thing))
        elif issubclass(thing, Enum):
            surface |= {f"{name}.{each.name}": {"value": each.value} for each in thing}
        elif issubclass(thing, Exception):
            surface[name] = {"bases": [base.__name__ for base in thing.__mro__[1:-2]]}
        else:
            surface[name] = {"type": "class"}
            for attribute, member in vars(thing).items():
                if isinstance(member, property) and member.fget and not attribute.startswith("_"):
                    surface |= _function(f"{name}.{attribute}", inspect.signature(member.fget).replace(parameters=()))
    return surface


def _function(name: str, signature: inspect.Signature) -> Surface:
    surface: Surface = {name: {"returns": _type(signature.return_annotation)}}
    for position, each in enumerate(signature.parameters.values(), 1):
        surface[f"{name} {each.name}"] = _given(
            type=_type(each.annotation),
            position=each.kind is not each.KEYWORD_ONLY and position,
            required=each.default is each.empty,
            default=each.default is not each.empty and repr(each.default),
        )
    return surface


def _type(annotation: Any) -> str:
    """Without its module, which is private."""
    return re.sub(r"\w+\.", "", inspect.formatannotation(annotation))


def metrics() -> Surface:
    surface: Surface = {name: {"type": "gauge", "labels": list(labels)} for name, (labels, _) in FAMILIES.items()}
    for family in REGISTRY.collect():
        for sample in family.samples if family.name.startswith("parity_operator_") else ():
            # The client adds these by itself.
            if not sample.name.endswith("_created"):
                surface[sample.name] = {"type": family.type, "labels": sorted(sample.labels)}
    return surface


def _given(**facts: Any) -> Facts:
    return {name: value for name, value in facts.items() if value}
