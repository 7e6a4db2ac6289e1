"""A bundle's root, in a directory or a bucket, with errors in the user's words."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import LocalStore, ObjectStore, from_url

from parity_runner.bundle.credentials import SCHEMES, require_credentials
from parity_runner.errors import BadInput, CouldNotRun, StoreUnavailable
from parity_runner.phrases import shortened

PROMPT = 2.0
"""Seconds of retries for a first contact, when a failure is most likely a wrong setting."""
PATIENT = 120.0
"""Seconds of retries once evidence is at stake."""


class Store:
    def __init__(self, location: str, *, patience: float = PROMPT, create: bool = False) -> None:
        self.url = location.rstrip("/") or "/"
        self.directory = _directory(location)
        with self._explained():
            if self.directory is None:
                self._objects = _bucket(self.url, patience)
            else:
                if create:
                    self.directory.mkdir(parents=True, exist_ok=True)
                elif not self.directory.is_dir():
                    raise BadInput(f"{location}: no such directory; give a bundle's root directory or URL")
                self._objects = LocalStore(self.directory)

    def get(self, path: str) -> bytes | None:
        with self._explained():
            try:
                return bytes(obstore.get(self._objects, path).bytes())
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error):
                    raise
                return None

    def chunks(self, path: str) -> Iterator[bytes]:
        with self._explained():
            if self.directory is None:
                yield from map(bytes, obstore.get(self._objects, path).stream())
            else:
                with (self.directory / path).open("rb") as file:
                    yield from iter(lambda: file.read(1 << 20), b"")

    def put(self, path: str, data: bytes) -> None:
        with self._explained():
            obstore.put(self._objects, path, data)

    def create(self, path: str, data: bytes) -> bool:
        """Write only if `path` is free, and say whether it now holds `data`."""
        with self._explained():
            try:
                obstore.put(self._objects, path, data, mode="create")
            except AlreadyExistsError:
                # A write whose reply was lost is retried, and then meets itself.
                return self.get(path) == data
        return True

    def paths(self) -> list[str]:
        """Every file. obstore would hide some names in a directory, and follow links out of it."""
        with self._explained():
            if self.directory is None:
                return sorted(item["path"] for page in obstore.list(self._objects) for item in page)
            found: list[str] = []
            for parent, directories, files in os.walk(self.directory):
                links = [name for name in directories if Path(parent, name).is_symlink()]
                found += (Path(parent, name).relative_to(self.directory).as_posix() for name in files + links)
            return sorted(found)

    def is_plain(self, path: str) -> bool:
        """False for a link, a pipe or a device."""
        return self.directory is None or ((file := self.directory / path).is_file() and not file.is_symlink())

    def discard_partial_writes(self) -> None:
        """In a directory, obstore stages a write as `name#1`, which a killed process leaves behind."""
        if self.directory is not None:
            for path in self.paths():
                if re.search(r"#\d+$", path):
                    (self.directory / path).unlink()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            raise _explain(error, self.url, local=self.directory is not None) from error


def _directory(location: str) -> Path | None:
    if "://" not in location:
        return Path(location).expanduser().absolute()
    parts = urlsplit(location)
    if parts.scheme == "file":
        return Path(unquote(parts.netloc + parts.path)).absolute()
    if parts.scheme not in SCHEMES or not parts.netloc:
        raise BadInput(f"{location}: not a store; give a directory, or an s3://, gs:// or az:// URL with a bucket")
    return None


def _bucket(url: str, patience: float) -> ObjectStore:
    scheme = urlsplit(url).scheme
    require_credentials(scheme, url)
    config: Any = {}
    if scheme == "s3" and (endpoint := os.environ.get("AWS_ENDPOINT_URL_S3")):
        config["endpoint"] = endpoint
    return from_url(
        url,
        config=config or None,
        # Plain HTTP is used only where the user's own endpoint setting says http://.
        client_options={"allow_http": True, "connect_timeout": "5s", "timeout": "300s"},
        retry_config={
            "max_retries": 100,
            "retry_timeout": timedelta(seconds=patience),
            "backoff": {
                "init_backoff": timedelta(seconds=0.1),
                "max_backoff": timedelta(seconds=2),
                "base": 2,
            },
        },
    )


def _explain(error: Exception, url: str, *, local: bool) -> CouldNotRun:
    text = str(error)
    detail = shortened(" ".join(text.split("Debug source:")[0].split()), 400)
    if local:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else detail
        return CouldNotRun(f"{url}: {cause}; check the path, its permissions and the free space")
    if "NoSuchBucket" in text or "ContainerNotFound" in text or isinstance(error, FileNotFoundError):
        return CouldNotRun(f'{url}: the bucket "{urlsplit(url).netloc}" does not exist; create it, or fix the URL')
    if isinstance(error, PermissionDeniedError | UnauthenticatedError) or re.search(r"\b40[13] [FU]", text):
        code = re.search(r"<Code>(\w+)</Code>", text)
        cause = code[1] if code else detail
        return CouldNotRun(f"{url}: the store refused the credentials ({cause}); check the keys and their rights")
    return StoreUnavailable(f"{url}: the store could not be reached; check its endpoint ({detail})")
