"""Finds the choices of multiple-choice questions, as MMLU and its copies hold them, and the letter of each answer."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from parity_runner.base.errors import BadInput
from parity_runner.base.wording import literal, shortened
from parity_runner.loader.records import Cells, is_blank, normalized
from parity_runner.model.answers import LETTERS

MMLU_HEADER = ("question", "A", "B", "C", "D", "answer")
"""What MMLU's own files would have, if they had a header."""

_COLUMN = re.compile(r"(?:choices?|options?|answer)([a-z]|[0-9]{1,2})|([a-z])")
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


@dataclass(frozen=True)
class AnswerOptions:
    texts: list[str]
    headers: list[str]
    """Of the columns that hold them."""
    first_number: int = 0


def is_mmlu_row(cells: Sequence[str]) -> bool:
    return "".join(cells[len(MMLU_HEADER) - 1 :]).strip() in ("A", "B", "C", "D")


def find_choices(cells: Cells) -> AnswerOptions | None:
    for header, value in cells:
        if normalized(header) in ("choices", "options") and (texts := _listed(value)):
            return AnswerOptions(texts, [header]) if 2 <= len(texts) <= len(LETTERS) else None
    columns = {
        found[1] or found[2]: (header, value)
        for header, value in cells
        if (found := _COLUMN.fullmatch(normalized(header)))
    }
    for labels in (LETTERS.lower(), range(len(LETTERS)), range(1, len(LETTERS) + 1)):
        own: list[tuple[str, Any]] = []
        while len(own) < len(labels) and (column := columns.get(str(labels[len(own)]))):
            own.append(column)
        # Some questions have fewer choices than others. A blank one before the last keeps its letter.
        while own and is_blank(own[-1][1]):
            own.pop()
        if len(own) > 1 and (texts := _listed([value for _, value in own])):
            return AnswerOptions(texts, [header for header, _ in own], first_number=int(labels[0] == 1))
    return None


def _listed(value: Any) -> list[str] | None:
    if isinstance(value, dict):
        # ARC keeps them under "text", and others by their letters.
        by_letter = [*value.values()] if "".join(value).upper() == LETTERS[: len(value)] else None
        value = value.get("text", by_letter)
    elif isinstance(value, str):
        value = _from_cell(value.strip())
    if not isinstance(value, list) or any(isinstance(each, list | dict) for each in value):
        return None
    return [json.dumps(each) if isinstance(each, bool) else "" if is_blank(each) else str(each) for each in value]


def _from_cell(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_int=str, parse_float=str)
    # Python prints a list with single quotes. NumPy, and so a CSV from Hugging Face, also leaves out the commas.
    if re.fullmatch(rf"\[\s*(?:(?:{_STRING})\s*(?:,\s*)?)+\]", text):
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            texts = [ast.literal_eval(each) for each in re.findall(_STRING, text)]
            "".join(texts).encode()
            return texts
    return None


def _by_letter(answer: str, choices: AnswerOptions) -> int | None:
    found = re.fullmatch(r"\(?([A-Za-z])[.)]?", answer)
    return LETTERS.index(found[1].upper()) if found else None


def _from_zero(answer: str, choices: AnswerOptions) -> int | None:
    is_number = re.fullmatch(r"[0-9]{1,2}(\.[0-9]+)?([eE]\+?0?[01])?", answer)
    return int(float(answer)) if is_number and float(answer).is_integer() else None


def _from_one(answer: str, choices: AnswerOptions) -> int | None:
    number = _from_zero(answer, choices)
    return number - 1 if number and choices.first_number else None


def _by_text(answer: str, choices: AnswerOptions) -> int | None:
    return next((index for index, text in enumerate(choices.texts) if text.strip() == answer), None)


_READINGS = {
    _by_letter: "a letter",
    _from_one: "a number that counts from 1",
    _from_zero: "an index that counts from 0",
    _by_text: "the text of a choice",
}


def answer_letters(
    rows: Sequence[tuple[str, str, AnswerOptions | None]], warn: Callable[[str], None]
) -> list[str] | None:
    """Each row is its place, its answer and its choices. None if the file is not one of multiple choice.

    All answers are read in one way, since "2" alone could be an index or a choice's text.
    """

    def letter(
        read: Callable[[str, AnswerOptions], int | None], answer: str, choices: AnswerOptions | None
    ) -> str | None:
        index = read(answer.strip(), choices) if choices else None
        return LETTERS[index] if choices and index is not None and index < len(choices.texts) else None

    readings = {name: [letter(read, *row[1:]) for row in rows] for read, name in _READINGS.items()}
    name, letters = min(readings.items(), key=lambda reading: reading[1].count(None))
    if 2 * letters.count(None) > len(rows):
        return None
    if None in letters:
        where, answer, choices = rows[letters.index(None)]
        if not choices:
            raise BadInput(f"{where}: has no list of 2 to 26 choices, as other rows do; add one, or remove the row")
        raise BadInput(
            f'{where}: its answer "{literal(shortened(answer, 40))}" names none of its {len(choices.texts)} choices; '
            f"write it as {name}, as in the other rows"
        )
    if other := next((other for other, each in readings.items() if None not in each and each != letters), None):
        warn(f"{rows[0][0]}: each answer is taken as {name}, though it could be {other}; letters leave no doubt")
    return [each for each in letters if each]
