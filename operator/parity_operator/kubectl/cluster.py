"""The API server as a command sees it: blocking calls with retries, and clear errors."""

import asyncio
import re
import secrets
import time
from argparse import Namespace
from collections.abc import Mapping
from typing import Self

from parity_operator.kube.api import JSON, ApiError, KubernetesApi, NonJsonReply
from parity_operator.kubectl.kubeconfig import load_context
from parity_operator.resources.kinds import RECONCILED, Kind, Object, name_of
from parity_runner.base.errors import BadInput, CouldNotRun
from parity_runner.model.fields import PATTERN_ADVICE, RESOURCE_NAME_PATTERN
from parity_runner.spec.experiment import GROUP

STRICT = {"fieldValidation": "Strict"}
"""Without this an older CRD drops the fields that it does not know, and one of them may be a gate."""
INSTALL_CRDS = "kubectl apply --server-side --force-conflicts --field-manager=helm -f crds/"

_CREATION_ANNOTATION = f"{GROUP}/creation"
_CALL_SECONDS = 20
_FIRST_CONTACT_SECONDS = 1.0
_RESTART_SECONDS = 90.0


class Unreachable(CouldNotRun):
    """No answer came, or one that says to try again."""


class Forbidden(CouldNotRun):
    pass


class NotServed(CouldNotRun):
    """The cluster does not know the kind."""


class Conflict(CouldNotRun):
    pass


class NotFound(BadInput):
    """The cluster knows the kind, and has no object of that name."""


class Cluster:
    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments
        self._runner = asyncio.Runner()
        self._answered = False

    def __enter__(self) -> Self:
        try:
            self._connect()
            self.namespace = checked_name(self._arguments.namespace or self._context.namespace, "namespace")
        except BaseException:
            self._runner.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._runner:
            for interrupted in asyncio.all_tasks(self._runner.get_loop()):
                interrupted.cancel()
            self._runner.run(self._api.client.close())

    @property
    def title(self) -> str:
        return f"{self._context.configuration.host} ({self._context.title})"

    @property
    def flags(self) -> str:
        """What a suggested command needs in order to reach the same place."""
        given = {"--kubeconfig": self._arguments.kubeconfig, "--context": self._arguments.context, "-n": self.namespace}
        return " ".join(f"{flag} {value}" for flag, value in given.items() if value)

    def get(self, kind: Kind, name: str, namespace: str | None = None, *, retry: bool = True) -> Object | None:
        try:
            return self.call("GET", kind.path(namespace or self.namespace, checked_name(name)), retry=retry)
        except NotFound:
            return None

    def items(self, kind: Kind, selector: str = "", *, namespace: str | None = None) -> list[Object]:
        """An empty `namespace` means all namespaces."""
        path = kind.path(self.namespace if namespace is None else namespace)
        query = {"limit": "200", "labelSelector": selector}
        found: list[Object] = []
        while True:
            page = self.call("GET", path, query=query)
            found += page.get("items") or []
            if not (token := page["metadata"].get("continue")):
                return found
            query["continue"] = token

    def create(self, kind: Kind, body: Object) -> Object:
        """Returns only an object that this call created."""
        mark = secrets.token_hex(8)
        annotations = body["metadata"].get("annotations", {}) | {_CREATION_ANNOTATION: mark}
        marked = body | {"metadata": body["metadata"] | {"annotations": annotations}}
        try:
            return self.call("POST", kind.path(self.namespace), marked, STRICT)
        except Conflict:
            # A write whose reply was lost is retried, and then conflicts with its own object.
            found = self.get(kind, name_of(body))
            if found and found["metadata"].get("annotations", {}).get(_CREATION_ANNOTATION) == mark:
                return found
            raise

    def call(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        query: Mapping[str, str] | None = None,
        content_type: str = JSON,
        *,
        retry: bool = True,
    ) -> Object:
        # Before the first reply, a failure is most likely a wrong setting.
        retry_seconds = _RESTART_SECONDS if self._answered else _FIRST_CONTACT_SECONDS
        deadline = time.monotonic() + (retry_seconds if retry else 0)
        renewed = False
        while True:
            try:
                reply = self._runner.run(self._api(method, path, body, query, content_type))
            except ApiError as error:
                if error.status == 401 and self._answered and not renewed:
                    # A cloud's token may last a quarter of an hour, and an experiment all night.
                    renewed = True
                    self._runner.run(self._api.client.close())
                    self._connect()
                    continue
                explained = self._explained(error, path)
                self._answered |= not isinstance(explained, Unreachable) and error.status != 401
                if not isinstance(explained, Unreachable) or time.monotonic() >= deadline:
                    raise explained from None
                time.sleep(0.5)
            else:
                self._answered = True
                return reply

    def _connect(self) -> None:
        self._context = self._runner.run(load_context(self._arguments.kubeconfig, self._arguments.context))
        try:
            self._api = KubernetesApi(self._context.configuration, _CALL_SECONDS)
        except OSError as error:
            raise BadInput(f"{self.title}: its certificates cannot be used ({error}); check the kubeconfig") from None

    def _explained(self, error: ApiError, path: str) -> BadInput | CouldNotRun:
        match error.code if isinstance(error, NonJsonReply) else error.status:
            case 404 if str(error).endswith('" not found'):
                return NotFound(f"{error} at {self.title}; check the name, -n and --context")
            case 404 if plural := next((kind.plural for kind in RECONCILED if kind.plural in path.split("/")), None):
                return NotServed(
                    f"{self.title}: has no CRD for {plural}; "
                    f"check --context, or install the chart (before an upgrade, `{INSTALL_CRDS}`)"
                )
            case 404:
                return NotServed(f"{self.title}: does not serve {path}; check that it is a Kubernetes API server")
            case 401:
                return CouldNotRun(f"{self.title}: refused the credentials; log in again, or check --context")
            case 403:
                fix = "ask for that permission; `kubectl parity doctor` lists what you lack"
                return Forbidden(f"{error}; {fix if ' cannot ' in str(error) else 'ask whoever runs the cluster'}")
            case 409:
                return Conflict(f"{error}; run the command again")
            case 400 | 422 if "unknown field" in str(error):
                return BadInput(f"{error}; remove it, or if the cluster's CRDs are older, `{INSTALL_CRDS}`")
            case 400 | 413 | 422:
                return BadInput(f"the cluster refused it: {error}")
        cause = error if error.__cause__ is None else str(error.__cause__) or "no answer in time"
        return Unreachable(f"{self.title}: cannot be reached ({cause}); check the network and --context")


def checked_name(name: str, what: str = "name") -> str:
    """A name becomes a part of a URL's path."""
    if not re.fullmatch(RESOURCE_NAME_PATTERN, name):
        raise BadInput(f'"{name}" is not a valid {what}; {PATTERN_ADVICE[RESOURCE_NAME_PATTERN]}')
    return name
