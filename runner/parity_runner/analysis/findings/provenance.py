"""Inconclusive findings about the setting: whether all blocks had one device, one image and the same files."""

from collections import defaultdict
from collections.abc import Iterator

from parity_runner.analysis.evidence.series import Series
from parity_runner.analysis.findings.device_use import why_use_is_disproven
from parity_runner.base.wording import counted, listed
from parity_runner.formats.records import Provenance
from parity_runner.formats.summary import Finding
from parity_runner.model.verdict import Reason


def why_device_is_unproven(series: Series) -> str | None:
    """Why the blocks cannot be shown to have used one device."""
    return "; and ".join(filter(None, [_why_identity_is_unproven(series), why_use_is_disproven(series)])) or None


def _why_identity_is_unproven(series: Series) -> str | None:
    blocks_by_devices: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    serials: dict[str, str] = {}
    for attempt in series.attempts:
        if not attempt.measured:
            continue
        if (found := attempt.provenance) is None:
            return f"{attempt.label} has no provenance"
        if found.attached:
            return f"{attempt.arm} was running already, so neither a fresh start nor its device is proven"
        if found.device_problem or not found.devices:
            return f"the device of {attempt.label} is unknown: {found.device_problem or 'none was found'}"
        blocks_by_devices[found.node, tuple(sorted(device.id for device in found.devices))].append(attempt.label)
        # Where the identity is a slot, another card can be put into it.
        for device in found.devices:
            if device.serial and serials.setdefault(device.id, device.serial) != device.serial:
                return f"{device.id} had the serial {serials[device.id]}, and in {attempt.label} {device.serial}"
    if len(blocks_by_devices) > 1:
        return "the blocks ran on different devices: " + "; ".join(
            f"{listed(blocks)} on {listed(devices)} of {node}" for (node, devices), blocks in blocks_by_devices.items()
        )
    return None


def findings_of_changed_provenance(series: Series) -> Iterator[Finding]:
    contents: dict[str, dict[str, str]] = defaultdict(dict)
    for attempt in series.attempts:
        if attempt.measured and (found := attempt.provenance):
            if found.image and found.image_digest:
                contents[f"the image {found.image}"].setdefault(found.image_digest, attempt.label)
            for path, digest in found.file_hashes.items():
                contents[path].setdefault(digest, attempt.label)
    for thing, versions in contents.items():
        if len(versions) > 1:
            seen = listed(f"{digest.rpartition(':')[2][:12]} in {block}" for digest, block in versions.items())
            yield Finding(
                reason=Reason.PROVENANCE_CHANGED,
                message=f"{thing} had {counted(len(versions), 'different content')}: {seen}; "
                "keep it fixed while the experiment runs",
            )
    yield from _changed_servers(series)
    changed = {arm for (arm, _), references in series.references.items() if references.inputs_changed}
    changed |= {pair.later for pair in series.pairs if pair.must_agree and pair.agreement.inputs_differ}
    for arm in sorted(changed):
        yield Finding(reason=Reason.PROVENANCE_CHANGED, arm=arm, message="the blocks did not get identical inputs")


def _changed_servers(series: Series) -> Iterator[Finding]:
    """A resumed run may fill in other variables, or find another build on its PATH."""
    for arm in series.spec.arm_names:
        starts = [(each.label, each.provenance) for each in series.of(arm) if each.measured and each.provenance]
        for label, later in starts[1:]:
            if change := _change(starts[0][1], later):
                message = f"its {change} differed between {starts[0][0]} and {label}; start a new bundle"
                yield Finding(reason=Reason.PROVENANCE_CHANGED, arm=arm, message=message)
                break


def _change(first: Provenance, later: Provenance) -> str | None:
    def same(one: str, other: str) -> bool:
        return one == other or one.replace(first.env.get("PORT", ""), later.env.get("PORT", "")) == other

    if len(first.command) != len(later.command) or not all(map(same, first.command, later.command)):
        return "command"
    if first.env.keys() != later.env.keys() or not all(same(first.env[name], later.env[name]) for name in first.env):
        return "environment"
    if first.file_hashes.keys() != later.file_hashes.keys():
        return "hashPaths"
    if first.engine_build and later.engine_build:
        for part, was in first.engine_build.items():
            if (now := later.engine_build.get(part, was)) != was:
                return f"{part} ({was}, then {now})"
    versions = (first.engine_version, later.engine_version)
    return "engine version" if all(versions) and versions[0] != versions[1] else None
