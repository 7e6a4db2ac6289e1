"""Finds the secrets in variables, command lines and specs, by the names that they go by and by their shapes."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

from parity_runner.base.variables import references

_MIN_GUESS_LENGTH = 8
"""Masking a shorter value wherever it occurs would ruin a log, so that is done only beside a secret's name."""

_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r"(auth|access|api|hf|bearer)?token|\w*(secret|passw(or)?d|passphrase)s?|pass|pwd|pat|hft|creds|credentials?"
    r"|auth|authorization|bearer|cookie|(api|access|account|secret|private|license|master)?keys?"
)
_ALWAYS_SECRET = re.compile(
    r"(^| )(token|secret|password|passwd|api ?key|(secret|access|account|private|sas) key( id)?)$"
)
_OF_A_MODEL = re.compile(
    r"(^| )(bos|eos|eot|eog|pad|unk|sep|cls|mask|stop|start|end|special|image|audio|video|per|first|next) token"
)
_OTHER_KEY = re.compile(
    r"(^| )(cache|kv|public|pub|sort|partition|primary|routing|input|output|prompt|text|label|column|topology|metric"
    r"|config|ssh host) key|key value|^(old )?pwd$|pass (config|through)|(forward|first|second|single|multi) pass"
)
_ABOUT_A_SECRET = re.compile(
    r" (file|path|dir|directory|folder|name|names|env|var|url|uri|endpoint|host|port|server|sock|socket|type|types|kind"
    r"|mode|method|scheme|provider|backend|format|header|prefix|field|column|id|ids|user|username|limit|budget|count"
    r"|size|length|len|dim|timeout|ttl|interval|expiry|algorithm|alg|policy|strategy|level|enabled?|disabled?|required"
    r"|cache|usage|pooling|healing|map|dispatcher|config|helper|store|ref)( |$)"
)
_PLACEHOLDER = re.compile(
    r"(?i)(bool:)?(true|false)|yes|no|on|off|none|null|empty|dummy|auto|default|(en|dis)abled?|\W*|[-.\d]{1,3}|\[?redacted\]?"
)
_KNOWN_SHAPE = re.compile(
    r"(?<![\w/.-])(hf_[A-Za-z]{30,}|(sk|nvapi|glpat)-[\w-]{20,}|(gh[opsu]|github_pat)_\w{30,}|eyJ[\w-]+\.eyJ[\w.-]+)"
)
_SCHEME = re.compile(r"(?i)\b(?:bearer|basic|token) +([^\s'\",;]+)")
_QUOTED = r""""(?:[^"\\]|\\.)*"|'[^']*'"""
# In `kind:setting=1`, the colon does not begin a value.
_SETTING = re.compile(r"""(?<![\w.-])([\w.-]++)["']? *+(?:=|:(?![\w-]+=[^=\s])) *""")
_SETTING_VALUE = re.compile(rf"""{_QUOTED}|\[[^\[\]]*\]|(?i:bearer |basic |token )?[^\s"',;&{{}}]+""")
_URL_USER = re.compile(r"""://([^/:@\s"]*)(?::(?!\d+/)((?:(?!://)[^\s"])+))?@(?!sha256:)""")
_URL_OPTION = re.compile(r"""[?&]([\w.-]+)=([^\s&#"']*[^\s&#"':;,.)])""")
_SHELL_VARIABLE = re.compile(r"\$\{?(\w+)")
_SHELL_OPERATOR = re.compile(r"[;&|]+|\d?[<>].*")

_MIN_RANDOM_LENGTH = 12
_MIN_DISTINCT_CHARACTERS = 8
_MAX_WORD_LENGTH = 19
_WORD = re.compile(r"([A-Z]?[a-z]++|[A-Z]++|[0-9]++){0,3}")
"""Such as admin, Password123, 8B or HuggingFaceTB."""
_MAX_NESTING = 4


class ShortGuess(str):
    """A value that is a secret only where it follows a secret's name."""


def is_unguessable(value: str) -> bool:
    """Secrets may be words, phrases, addresses, names or placeholders, which a normal reply may contain too."""
    parts = re.split("[./:@_-]", value)
    random = "".join(part for part in parts if len(part) > _MAX_WORD_LENGTH or not _WORD.fullmatch(part))
    return (
        len(value.split()) == 1 and len(random) >= _MIN_RANDOM_LENGTH and len(set(random)) >= _MIN_DISTINCT_CHARACTERS
    )


def is_key_for_a_name(value: str) -> bool:
    """Whether a key was given where its variable's name belongs."""
    return is_unguessable(value) and not re.fullmatch(r"[A-Z0-9]+(_[A-Z0-9]+)+", value)


def secrets_by_name(variables: Mapping[str, str]) -> list[str]:
    """The values of variables whose names say that they are secret, and the secrets inside any value."""
    return _guesses([each for name, value in variables.items() for each in (*_named(name, value), *_in_text(value, 0))])


def secrets_in_spec(value: Any) -> list[str]:
    """The secrets that are written into a spec or a part of one, such as a command line."""
    found = list(_in_value(value, 0))
    sections = list(_server_sections(value))
    shared = [word for field in ("command", "args") for word in _list_at(sections[0] if sections else {}, field)]
    for section in sections:
        # A flag may end one list, and its value begin the next.
        found += _in_words([*shared, *_list_at(section, "command"), *_list_at(section, "args")])
    named = [name for each in found for name in (*references(each), *_SHELL_VARIABLE.findall(each))]
    named += (key for section in sections if isinstance(key := section.get("apiKeyEnv"), str))
    return [*_guesses(found), *_values_of(named, sections)]


def url_secrets(text: str) -> Iterator[str]:
    """The passwords, tokens and signatures in its URLs."""
    for user, password in _URL_USER.findall(text):
        yield from (password, unquote(password)) if password else ()
        if is_unguessable(user):
            yield user
    for name, value in _URL_OPTION.findall(text):
        if _is_secret_name(words := _words(name)) or words.endswith(("sig", "signature")):
            yield value


def _guesses(found: Sequence[str]) -> list[str]:
    values = (each for each in dict.fromkeys(found) if not each.startswith("$(") and not _PLACEHOLDER.fullmatch(each))
    return [
        each if len(each) >= _MIN_GUESS_LENGTH else ShortGuess(each)
        for each in values
        if len(each) >= _MIN_GUESS_LENGTH or not each.startswith("$")
    ]


def _words(name: str) -> str:
    return " ".join(_NAME_WORD.findall(name)).lower()


def _is_secret_name(words: str) -> bool:
    """OPENAI_KEY and HF_TOKEN_READ are. MAX_TOKENS, --eos-token, --api-key-file and --cache-key are not."""
    if _OF_A_MODEL.search(words):
        return False
    if _ALWAYS_SECRET.search(words):
        return True
    each = re.sub(r"\b(api|auth|access) tokens\b", "token", words).split()
    last = max((at for at, word in enumerate(each) if _SECRET_WORD.fullmatch(word)), default=None)
    return last is not None and not (_OTHER_KEY.search(words) or _ABOUT_A_SECRET.search(" ".join(each[last:])))


def _named(name: str, value: str) -> Iterator[str]:
    words = _words(name)
    if name.startswith("-") and words.endswith(" env") and is_key_for_a_name(value):
        words = words.removesuffix(" env")
    if not _is_secret_name(words) or ("token" in words and value.isdigit() and len(value) < _MIN_GUESS_LENGTH):
        return
    if _ALWAYS_SECRET.search(words) or not _is_location(value):
        yield value
        yield from _SCHEME.findall(value)
        # Some servers take several keys in one value.
        if "key" in words and re.fullmatch(r"[^\s,{]+(, ?[^\s,]+)+", value):
            yield from map(str.strip, value.split(","))


def _is_location(value: str) -> bool:
    is_path = value.startswith(("/", "./", "../", "~/")) and not re.fullmatch(r"/[A-Za-z0-9+/]{19,}=*", value)
    is_wordy_path = value.startswith("/") and not is_unguessable(value)
    return is_path or is_wordy_path or bool(re.fullmatch(r"\w+://\S*|\S+\.(pem|key|crt|json|txt)", value))


def _in_value(value: Any, depth: int) -> Iterator[str]:
    """A map's keys may be Kubernetes' own, such as `key` and `secretName`, so they count only inside a text."""
    if isinstance(value, str):
        yield from _in_text(value, depth)
    elif isinstance(value, list):
        yield from _in_words(value)
        for item in value:
            yield from _in_value(item, depth)
    elif isinstance(value, dict):
        if isinstance(value.get("name"), str) and isinstance(value.get("value"), str | int):
            yield from _named(value["name"], str(value["value"]))
        for key, item in value.items():
            if key == "apiKeyEnv" and isinstance(item, str):
                yield from _named("--api-key-env", item)
            # A prompt may speak of passwords, and a model may repeat it.
            elif key != "workloads":
                yield from _in_value(item, depth)


def _in_words(items: Sequence[Any]) -> Iterator[str]:
    words = [str(item) for item in items if isinstance(item, str | int)]
    for at, word in enumerate(words):
        flag, equals, attached = word.partition("=")
        if not re.fullmatch(r"--?[A-Za-z][\w.-]*", flag):
            continue
        first, *more = [*([attached] if equals else ()), *takewhile(_is_a_value, words[at + 1 : at + 65])] or [""]
        yield from _named(flag, first)
        takes_several = bool(re.search("api ?keys?$", _words(flag)))
        for each in more:
            if (takes_several and "/" not in each) or (is_unguessable(each) and not _is_location(each)):
                yield from _named(flag, each)


def _is_a_value(word: str) -> bool:
    is_flag = word.startswith("--") or (word.startswith("-") and len(word) < _MIN_GUESS_LENGTH)
    return not (is_flag or _SHELL_OPERATOR.fullmatch(word))


def _in_text(text: str, depth: int) -> Iterator[str]:
    """An argument may be a URL, JSON, a list of settings, a header or a shell's whole script."""
    if depth > _MAX_NESTING:
        return
    yield from url_secrets(text)
    yield from (found[0] for found in _KNOWN_SHAPE.finditer(text) if is_unguessable(found[0]))
    for name, written in _settings(text):
        for value in re.findall(rf"{_QUOTED}|\d+", written) if written.startswith("[") else [written]:
            plain = _unquoted(value)
            # A `key` in a map of settings is as a rule the name of something.
            if _words(name) not in ("key", "keys") or is_unguessable(plain):
                yield from (each for spelling in (plain, value.strip("\"'")) for each in _named(name, spelling))
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            yield from _in_value(json.loads(text), depth + 1)
    elif len(text.split()) > 1:
        yield from _in_value(_shell_words(text), depth + 1)


def _settings(text: str) -> Iterator[tuple[str, str]]:
    """Those with a secret's name, whether written as name=value or as name: value."""
    at = 0
    while name := _SETTING.search(text, at):
        at = name.end()
        if _is_secret_name(_words(name[1])) and (value := _SETTING_VALUE.match(text, at)):
            at = value.end()
            yield name[1], value[0]


def _unquoted(value: str) -> str:
    with suppress(ValueError):
        return str(json.loads(value)) if value.startswith('"') else value.strip("'")
    return value.strip('"')


def _shell_words(script: str) -> list[str]:
    lexer = shlex.shlex(script.replace("\\\n", " ").replace("\n", " ; "), posix=True, punctuation_chars=";&|")
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:
        return [word.strip("\"'") for word in script.split()]


def _server_sections(value: Any) -> Iterator[dict[str, Any]]:
    """The shared settings, and then each arm's."""
    if isinstance(value, dict) and "arms" in value:
        yield from (each if isinstance(each, dict) else {} for each in (value.get("server"), *_list_at(value, "arms")))
    elif isinstance(value, dict):
        for item in value.values():
            yield from _server_sections(item)


def _list_at(section: dict[str, Any], field: str) -> list[Any]:
    return found if isinstance(found := section.get(field), list) else []


def _values_of(names: list[str], sections: list[dict[str, Any]]) -> Iterator[str]:
    """The values of these variables, and of those that they are made from."""
    values: dict[str, list[str]] = {}
    for variable in (each for section in sections for each in _list_at(section, "env")):
        match variable:
            case {"name": str(name), "value": str(value)}:
                values.setdefault(name, []).append(value)
    while names:
        for value in values.pop(names.pop(), ()):
            names += references(value)
            if value not in (f"$({name})" for name in references(value)):
                yield value
