"""What an unquoted YAML word means to kubectl, so that one file is one experiment here and in a cluster.

kubectl's parser is neither YAML 1.1 nor 1.2. It has the booleans, the octals and the underscores of the one, and
like the other it reads 1e3 as a number, and 12:30 and dates as text.
"""

import json
import math
import re

Scalar = str | int | float | bool | None


def _spellings(*words: str) -> set[str]:
    return {spelling for word in words for spelling in (word, word.title(), word.upper())}


_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(_spellings("true", "y", "yes", "on"), True),
    **dict.fromkeys(_spellings("false", "n", "no", "off"), False),
    **dict.fromkeys(_spellings("null", "~", "")),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
    **{f"{sign}.{word}": float(f"{sign}inf") for sign in ("", "+", "-") for word in _spellings("inf")},
}
_INTEGERS = {16: "0[xX][0-9a-fA-F]+", 8: "0[oO]?[0-7]+", 2: "0[bB][01]+", 10: "0|[1-9][0-9]{0,19}"}
_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_DISPUTED = re.compile(r"y|n|yes|no|on|off|[-+]?0[0-9_]+", re.IGNORECASE)


def meaning(word: str) -> Scalar:
    if word in _WORDS:
        return _WORDS[word]
    if word[0] not in "+-.0123456789":
        return word
    digits = word.replace("_", "")
    for base, pattern in _INTEGERS.items():
        if re.fullmatch(f"[-+]?({pattern})", digits) and -(2**63) <= (whole := int(digits, base)) < 2**64:
            return whole
    if not (_DECIMAL.fullmatch(digits) and math.isfinite(number := float(digits))):
        return word
    # On its way to the API server a number is JSON, in which 2.0 becomes 2.
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def is_disputed(word: str) -> bool:
    """Whether YAML 1.2, and so most editors, would give a boolean or a number another value."""
    return _DISPUTED.fullmatch(word) is not None


def as_key(word: str) -> str:
    """JSON's keys are text, so kubectl spells a key's meaning out again."""
    value = meaning(word)
    return value if isinstance(value, str) else json.dumps(value)
