"""Leaves out of an image archive the layers that a node already has. containerd reads every byte
that it is given, slowly, while a change to the source alters only a few small layers."""

import hashlib
import io
import json
import tarfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

_OCI = "application/vnd.oci.image"


def thin(archive: Path, present: Collection[str], target: Path) -> Path:
    """Return `target`, written without the `present` digests, or `archive` if it cannot be thinned.

    The result is an OCI layout, because a docker-archive must hold all of its layers.
    """
    with tarfile.open(archive) as source:
        if "manifest.json" not in source.getnames():
            return archive
        image, *others = json.loads(_read(source, "manifest.json"))
        config = _read(source, image["Config"])
        digests = json.loads(config)["rootfs"]["diff_ids"]
        # buildah stores each layer uncompressed, under its digest. Other tools need not.
        if others or image["Layers"] != [f"{digest.removeprefix('sha256:')}.tar" for digest in digests]:
            return archive
        members = {digest: source.getmember(name) for digest, name in zip(digests, image["Layers"], strict=True)}
        layers = [{"mediaType": f"{_OCI}.layer.v1.tar", "digest": d, "size": members[d].size} for d in digests]

        with tarfile.open(target, "w") as output:
            for digest, member in members.items():
                if digest not in present:
                    output.addfile(_entry(_blob_path(digest), member.size), source.extractfile(member))
            manifest = {"schemaVersion": 2, "config": _add_blob(output, "config", config), "layers": layers}
            descriptor = _add_blob(output, "manifest", json.dumps(manifest).encode())
            tags = [descriptor | {"annotations": {"io.containerd.image.name": t}} for t in image["RepoTags"]]
            _add(output, "index.json", json.dumps({"schemaVersion": 2, "manifests": tags}).encode())
            _add(output, "oci-layout", b'{"imageLayoutVersion": "1.0.0"}')
    return target


def _read(source: tarfile.TarFile, name: str) -> bytes:
    content = source.extractfile(name)
    return content.read() if content else b""


def _add_blob(output: tarfile.TarFile, kind: str, content: bytes) -> dict[str, Any]:
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    _add(output, _blob_path(digest), content)
    return {"mediaType": f"{_OCI}.{kind}.v1+json", "digest": digest, "size": len(content)}


def _add(output: tarfile.TarFile, name: str, content: bytes) -> None:
    output.addfile(_entry(name, len(content)), io.BytesIO(content))


def _entry(name: str, size: int) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.size = size
    return entry


def _blob_path(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"
