"""Writes the search that would find the cause of a drift, from what was recorded of the two setups."""

import re
from typing import Any

from parity_runner.bundle.opening import mask_servers
from parity_runner.fleet.changes import masked
from parity_runner.fleet.peers import differing_keys
from parity_runner.formats.baseline import Profile, Setup
from parity_runner.spec.experiment import GROUP, VERSION, Spec
from parity_runner.spec.search import MAX_CHANGES, MAX_SEARCH_NAME_LENGTH, SEARCH_KIND

_Json = dict[str, Any]


def search_for_drift(run: str, spec: Spec, baseline: Profile, drifted: Profile) -> _Json | None:
    """None where no setting of the server changed: a search cannot bring back a driver, or a file's old content."""
    arm = next((key.partition(" ")[0] for key in differing_keys(baseline, drifted)), None)
    if arm not in baseline.setups or arm not in drifted.setups or arm not in spec.arm_names:
        return None
    server = spec.server_for(arm).model_dump(mode="json", exclude_defaults=True)
    mask_servers(server, server, [])
    old, new = masked(baseline.setups[arm]), masked(drifted.setups[arm])
    images = [_pinned(server.get("image", ""), each) for each in (old, new)]
    changes = [*_flag_changes(old, new), *_variable_changes(old, new)]
    if changes:
        server |= _baseline_settings(server, old, new) | {"image": images[0]}
        changes += [{"name": "image", "image": images[1]}] * (images[0] != images[1])
        lists = {"culprit": _uniquely_named(changes)[:MAX_CHANGES]}
    elif images[0] != images[1]:
        server.pop("image")
        lists = {"bisect": [{"name": "baseline", "image": images[0]}, {"name": "drifted", "image": images[1]}]}
    else:
        return None
    kept = spec.model_dump(mode="json", exclude_defaults=True, include={"seed", "compare", "timeouts", "artifacts"})
    workloads = [
        each.model_dump(mode="json", exclude_defaults=True) for each in spec.workloads if not each.only_if_effect
    ]
    accelerator = spec.accelerator.model_dump(mode="json", exclude_defaults=True) if spec.accelerator else {}
    template = kept | {
        "server": server,
        "accelerator": accelerator | {"nodeName": drifted.node},
        "workloads": workloads,
    }
    gates = spec.gates.model_dump(mode="json", exclude_defaults=True, include={"tolerate", "allow_rounding"})
    return {
        "apiVersion": f"{GROUP}/{VERSION}",
        "kind": SEARCH_KIND,
        "metadata": {"name": f"why-{run}"[:MAX_SEARCH_NAME_LENGTH].rstrip(".-")},
        "spec": {"template": {"spec": template | ({"gates": gates} if gates else {})}, **lists},
    }


def _pinned(image: str, setup: Setup) -> str:
    repository = re.sub(r"(:[^/:@]+)?(@.*)?$", "", image, count=1)
    return f"{repository}@{setup.image_digest}" if setup.image_digest else image


def _flag_changes(old: Setup, new: Setup) -> list[_Json]:
    """A later flag overrides an earlier one, and nothing takes one away. So a removal brings the whole new command."""
    before, after = _by_flag(old.command), _by_flag(new.command)
    if before == after:
        return []
    flags = [{each[0].partition("=")[0] for each in groups[1:]} for groups in (before, after)]
    if before[0] != after[0] or flags[0] - flags[1]:
        return [{"name": "command", "command": new.command}]
    return [{"name": each[0].partition("=")[0], "args": [*each]} for each in after if each not in before]


def _by_flag(command: list[str]) -> list[tuple[str, ...]]:
    """The program with its own words, and then each flag with its values."""
    groups: list[tuple[str, ...]] = [()]
    for word in command:
        if re.match("--?[A-Za-z]", word):
            groups.append(())
        groups[-1] += (word,)
    return groups


def _changed_variables(old: Setup, new: Setup) -> list[str]:
    """One that comes from a Secret or the like is recorded by its source alone."""
    values = {name: (old.env.get(name, ""), new.env.get(name, "")) for name in old.env | new.env}
    return [
        name for name, (was, now) in values.items() if was != now and not (was.startswith("<") or now.startswith("<"))
    ]


def _variable_changes(old: Setup, new: Setup) -> list[_Json]:
    return [
        {"name": name, "env": [{"name": name, "value": new.env.get(name, "")}]} for name in _changed_variables(old, new)
    ]


def _baseline_settings(server: _Json, old: Setup, new: Setup) -> _Json:
    changed = _changed_variables(old, new)
    env = [each for each in server.get("env", ()) if each["name"] not in changed]
    env += ({"name": name, "value": old.env[name]} for name in changed if name in old.env)
    return {"env": env} | ({} if old.command == new.command else {"command": old.command, "args": []})


def _uniquely_named(changes: list[_Json]) -> list[_Json]:
    names = [re.sub("[^A-Za-z0-9]+", "-", each["name"])[:36].strip("-") or "change" for each in changes]
    return [
        each | {"name": f"{name}-{at}" if name in names[:at] else name}
        for at, (name, each) in enumerate(zip(names, changes, strict=True))
    ]
