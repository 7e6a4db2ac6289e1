"""Describes how two bundles differ: in their setup, and where their outputs diverge."""

import shlex
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from parity_runner.base.redaction import Redactor, secrets_by_name, secrets_in_spec
from parity_runner.base.wording import counted, listed, shortened
from parity_runner.formats.baseline import Profile, Setup
from parity_runner.formats.fleet import Change, OddOutput
from parity_runner.model.output import first_difference

SETTINGS = ("flags", "environment")
_NOTHING = "(none)"
_EXAMPLES = 3
_CONTEXT = 160


def changes(old: Profile, new: Profile) -> list[Change]:
    found = [
        Change(what=what, before=before or _NOTHING, after=after or _NOTHING)
        for what, before, after in _device_pairs(old, new)
        if before != after
    ]
    by_arm: dict[tuple[str, str, str], list[str]] = {}
    for arm in filter(new.setups.__contains__, old.setups):
        for what, before, after in _setup_pairs(masked(old.setups[arm]), masked(new.setups[arm])):
            if before != after:
                by_arm.setdefault((what, before or _NOTHING, after or _NOTHING), []).append(arm)
    return found + [
        Change(what=what, arm=None if len(arms) == len(new.setups) else listed(arms), before=before, after=after)
        for (what, before, after), arms in by_arm.items()
    ]


def masked(setup: Setup) -> Setup:
    """An earlier release may have stored a secret that this one masks. That is no change, and is not to be shown."""
    redact = Redactor([*secrets_by_name(setup.env), *secrets_in_spec(setup.command)])
    return setup.model_copy(update={"command": redact.within(setup.command), "env": redact.within(setup.env)})


def _device_pairs(old: Profile, new: Profile) -> Iterator[tuple[str, str, str]]:
    for what, field in (("device type", "model"), ("driver", "driver"), ("firmware", "firmware")):
        before, after = (listed(sorted({getattr(d, field) or "" for d in each.devices})) for each in (old, new))
        yield what, before, after


def _setup_pairs(old: Setup, new: Setup) -> Iterator[tuple[str, str | None, str | None]]:
    yield "image digest", old.image_digest, new.image_digest
    yield "engine version", old.engine_version, new.engine_version
    if old.engine_build and new.engine_build:
        for part in old.engine_build | new.engine_build:
            yield part, old.engine_build.get(part), new.engine_build.get(part)
    yield "model", old.model, new.model
    for path in old.file_hashes | new.file_hashes:
        yield f"hash of {path}", old.file_hashes.get(path), new.file_hashes.get(path)
    edits = SequenceMatcher(None, old.command, new.command, autojunk=False).get_opcodes()
    for tag, old_start, old_end, new_start, new_end in edits:
        # A changed value is shown with its flag.
        back = int(tag == "replace" and old_start > 0 and not old.command[old_start].startswith("-"))
        before, after = old.command[old_start - back : old_end], new.command[new_start - back : new_end]
        yield "flags", shlex.join(before), shlex.join(after)
    for name in old.env | new.env:
        was, now = (f"{name}={each.env[name]}" if name in each.env else None for each in (old, new))
        yield "environment", was, now


def describe_changes(found: Sequence[Change]) -> str:
    """A sentence without its full stop."""
    if not found:
        return "Nothing else that was recorded differs"
    return "What else differs: " + listed(dict.fromkeys(each.what for each in found))


def odd_outputs(old: Profile, new: Profile, keys: Sequence[str]) -> list[OddOutput]:
    found = []
    for key in keys[:_EXAMPLES]:
        usual, own = old.references[key], new.references[key]
        texts = [each.text or " ".join(map(str, each.tokens or ())) for each in (usual, own)]
        at = first_difference(*texts) or 0
        found.append(
            OddOutput(
                request=key,
                token=first_difference(usual.tokens or (), own.tokens or ()),
                shared="…" * (at > _CONTEXT) + texts[0][max(0, at - _CONTEXT) : at],
                usual=shortened(texts[0][at:], _CONTEXT),
                own=shortened(texts[1][at:], _CONTEXT),
            )
        )
    return found


def describe_divergence(old: Profile, new: Profile, keys: Sequence[str]) -> str:
    """How many of the references differ, and how the one that diverges earliest continues in each bundle."""
    places = {key: first_difference(old.references[key].tokens or (), new.references[key].tokens or ()) for key in keys}
    key = min(keys, key=lambda each: (places[each] is None, places[each], each))
    texts = [each.references[key].text or "" for each in (old, new)]
    arm, _, request = key.partition(" ")
    where = f"as early as token {places[key]} of" if places[key] is not None else "such as"
    where += f" {request} in arm {arm}" if len(new.setups) > 1 else f" {request}"
    if (at := first_difference(*texts)) is not None:
        before, after = (repr(shortened(text[at:], 24)) for text in texts)
        where += f" ({after} instead of {before})"
    elif None not in (ends := [each.references[key].ending for each in (old, new)]) and ends[0] != ends[1]:
        where += f" (it ended with {ends[1]} instead of {ends[0]})"
    return f"{len(keys):,} of {counted(len(new.references), 'output')}, {where}"
