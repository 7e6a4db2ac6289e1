"""Kubernetes' strategic merge, for pod templates.

No Python library has it, and the API server merges only into objects that exist. Maps merge, null deletes,
the lists below merge by their key, and other lists are replaced. `$patch: delete` and `$patch: replace` work
on maps and on items of keyed lists.
"""

from typing import Any

_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "volumes": "name",
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "ports": "containerPort",
    "imagePullSecrets": "name",
    "hostAliases": "ip",
    "resourceClaims": "name",
    "claims": "name",
    "schedulingGates": "name",
    "topologySpreadConstraints": "topologyKey",
}


def strategic_merge(base: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    """Merge `patch` onto `base`. Deletions stay in the result, so that it can serve as a patch in turn."""
    if "$patch" in patch:
        return patch
    merged = {} if base.get("$patch") == "delete" else dict(base)
    for field, value in patch.items():
        old = merged.get(field)
        if isinstance(value, dict) and isinstance(old, dict):
            merged[field] = strategic_merge(old, value)
        elif field in _MERGE_KEYS and _is_keyed(old, field) and _is_keyed(value, field):
            merged[field] = _merge_lists(merged[field], value, _MERGE_KEYS[field])
        else:
            merged[field] = value
    return merged


def patched(base: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    """Merge `patch` onto `base` and carry out its deletions."""
    result: dict[str, Any] = _settled(strategic_merge(base, patch))
    return result


def _is_keyed(items: object, field: str) -> bool:
    return isinstance(items, list) and all(
        isinstance(item, dict) and isinstance(item.get(_MERGE_KEYS[field]), str | int) for item in items
    )


def _merge_lists(base: list[dict[str, Any]], patch: list[dict[str, Any]], key: str) -> list[dict[str, Any]]:
    items = {item[key]: item for item in base}
    for item in patch:
        items[item[key]] = strategic_merge(items.get(item[key], {}), item)
    return list(items.values())


def _is_deleted(value: object) -> bool:
    return value is None or (isinstance(value, dict) and value.get("$patch") == "delete")


def _settled(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _settled(item) for key, item in value.items() if key != "$patch" and not _is_deleted(item)}
    if isinstance(value, list):
        return [_settled(item) for item in value if not _is_deleted(item)]
    return value
