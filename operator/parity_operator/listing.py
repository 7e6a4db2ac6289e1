"""Brings one kind in the cache up to date with a list, where a watch alone cannot be relied on."""

from parity_operator.api import Api
from parity_operator.cache import Cache
from parity_operator.kinds import Kind


async def relist(api: Api, cache: Cache, kind: Kind, namespace: str | None) -> None:
    query = {"limit": "100"} | ({"labelSelector": kind.label_selector} if kind.label_selector else {})
    seen: set[str] = set()
    while True:
        page = await api("GET", kind.path(namespace), query=query)
        for item in page["items"]:
            seen.add(item["metadata"]["uid"])
            cache.put(kind, item)
        if not page["metadata"].get("continue"):
            cache.keep_only(kind, seen, int(page["metadata"]["resourceVersion"]))
            return
        query["continue"] = page["metadata"]["continue"]
