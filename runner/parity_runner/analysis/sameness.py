"""Inconclusive findings about the setting: whether all blocks had one device, one image and the same files."""

from collections import defaultdict
from collections.abc import Iterator

from parity_runner.analysis.case import Case
from parity_runner.phrases import counted, listed
from parity_runner.summary import Finding
from parity_runner.verdict import Reason


def device_doubt(case: Case) -> str | None:
    """Why the blocks cannot be shown to have used one device."""
    blocks_by_devices: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for attempt in case.attempts:
        if not attempt.measured:
            continue
        if (found := attempt.provenance) is None:
            return f"{attempt.label} has no provenance"
        if found.device_problem or not found.devices:
            return f"the device of {attempt.label} is unknown: {found.device_problem or 'none was found'}"
        blocks_by_devices[found.node, tuple(sorted(device.id for device in found.devices))].append(attempt.label)
    if len(blocks_by_devices) > 1:
        return "the blocks ran on different devices: " + "; ".join(
            f"{listed(blocks)} on {listed(devices)} of {node}" for (node, devices), blocks in blocks_by_devices.items()
        )
    return None


def findings_of_changed_provenance(case: Case) -> Iterator[Finding]:
    contents: dict[str, dict[str, str]] = defaultdict(dict)
    for attempt in case.attempts:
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
    changed = {arm for (arm, _), references in case.references.items() if references.inputs_changed}
    changed |= {pair.later for pair in case.pairs if pair.must_agree and pair.agreement.inputs_differ}
    for arm in sorted(changed):
        yield Finding(reason=Reason.PROVENANCE_CHANGED, arm=arm, message="the blocks did not get identical inputs")
