"""A bundle's root, in a directory or a bucket, with errors in the user's words."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import LocalStore, ObjectStore, from_url

from parity_runner.bundle.credentials import SCHEMES, require_credentials
from parity_runner.errors import BadInput, CouldNotRun, StoreUnavailable
from parity_runner.phrases import shortened

T = TypeVar("T")

PROMPT = 2.0
"""Seconds of retries for a first contact, when a failure is most likely a wrong setting."""
PATIENT = 120.0
"""Seconds of retries once evidence is at stake."""

_ENDPOINT_VARIABLES = {
    "s3": ("AWS_ENDPOINT_URL", "AWS_ENDPOINT", "AWS_ENDPOINT_URL_S3"),
    "az": ("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
}


class Store:
    def __init__(self, location: str, *, patience: float = PROMPT, create: bool = False) -> None:
        self.url = location.rstrip("/") or "/"
        self.directory = _directory(location)
        self._patience = patience
        with self._explained():
            if self.directory is None:
                self._objects = _bucket(self.url)
            else:
                if create:
                    self.directory.mkdir(parents=True, exist_ok=True)
                elif not self.directory.is_dir():
                    raise BadInput(f"{location}: no such directory; give a bundle's root directory or URL")
                self._objects = LocalStore(self.directory)

    def get(self, path: str) -> bytes | None:
        def call() -> bytes | None:
            try:
                return bytes(obstore.get(self._objects, path).bytes())
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error):
                    raise
                return None

        return self._patiently(call)

    def chunks(self, path: str) -> Iterator[bytes]:
        with self._explained():
            if self.directory is None:
                yield from map(bytes, self._patiently(lambda: obstore.get(self._objects, path)).stream())
            else:
                with (self.directory / path).open("rb") as file:
                    yield from iter(lambda: file.read(1 << 20), b"")

    def put(self, path: str, data: bytes) -> None:
        self._patiently(lambda: obstore.put(self._objects, path, data))

    def create(self, path: str, data: bytes) -> bool:
        """Write only if `path` is free, and say whether it now holds `data`."""

        def call() -> bool:
            try:
                obstore.put(self._objects, path, data, mode="create")
            except AlreadyExistsError:
                # A write whose reply was lost is retried, and then meets itself.
                return self.get(path) == data
            return True

        return self._patiently(call)

    def paths(self) -> list[str]:
        """Every file. obstore would hide some names in a directory, and follow links out of it."""
        if self.directory is None:
            return self._patiently(
                lambda: sorted(item["path"] for page in obstore.list(self._objects) for item in page)
            )
        found: list[str] = []
        for parent, directories, files in os.walk(self.directory):
            links = [name for name in directories if Path(parent, name).is_symlink()]
            found += (Path(parent, name).relative_to(self.directory).as_posix() for name in files + links)
        return sorted(found)

    def is_plain(self, path: str) -> bool:
        """False for a link, a pipe or a device."""
        return self.directory is None or ((file := self.directory / path).is_file() and not file.is_symlink())

    def remove(self, path: str) -> None:
        with self._explained():
            if self.directory is None:
                obstore.delete(self._objects, path)
            else:
                (self.directory / path).unlink()

    def _patiently(self, call: Callable[[], T]) -> T:
        """obstore's own retries cannot outlast a request's signature, and skip some broken connections."""
        deadline = time.monotonic() + self._patience
        while True:
            try:
                with self._explained():
                    return call()
            except StoreUnavailable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.5)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            raise _explain(error, self.url, local=self.directory is not None) from error


def _directory(location: str) -> Path | None:
    try:
        if "://" not in location and not location.startswith(tuple(f"{scheme}:" for scheme in SCHEMES)):
            return Path(location).expanduser().absolute()
        parts = urlsplit(location)
        if parts.scheme == "file":
            return Path(unquote(parts.netloc + parts.path)).absolute()
        if parts.scheme in SCHEMES and parts.netloc:
            return None
    except (RuntimeError, ValueError):
        pass
    raise BadInput(f"{location}: not a store; give a directory, or an s3://, gs:// or az:// URL with a bucket")


def _bucket(url: str) -> ObjectStore:
    scheme = urlsplit(url).scheme
    require_credentials(scheme, url)
    for name in _ENDPOINT_VARIABLES.get(scheme, ()):
        # obstore panics on these.
        if name in os.environ and not re.fullmatch(r"https?://[\w.:\[\]-]+(/\S*)?", os.environ[name]):
            raise CouldNotRun(f"{url}: {name} is not a URL; write it like http://minio:9000, with no line break")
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
            "retry_timeout": timedelta(seconds=PROMPT),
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
