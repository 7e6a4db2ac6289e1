"""Fleet Parity installed on the test cluster as a user would install it: MinIO, a Secret, a volume with the
model, and the Helm chart, all in a namespace that enforces the restricted Pod Security level."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import obstore
from obstore.store import S3Store

from testbed.api import Api
from testbed.cluster import Cluster
from testbed.images import CHECKOUT, PRODUCT
from testbed.minio import Minio, minio

NAMESPACE = "parity"
RELEASE = "fleet-parity"
OPERATOR = "app.kubernetes.io/name=fleet-parity"
STORE_SECRET = "parity-s3"


@dataclass(frozen=True)
class Installation:
    cluster: Cluster
    store: Minio
    namespace: str = NAMESPACE

    @property
    def api(self) -> Api:
        return Api(self.cluster.state, self.namespace)

    def kubectl(self, *args: str | Path, stdin: str | None = None, check: bool = True) -> str:
        return self.cluster.kubectl("--namespace", self.namespace, *args, stdin=stdin, check=check)

    def get(self, *args: str) -> Any:
        return json.loads(self.kubectl("get", *args, "--output=json"))

    def apply(self, *manifests: dict[str, Any]) -> None:
        self.kubectl("apply", "--filename=-", stdin="".join(f"---\n{json.dumps(each)}\n" for each in manifests))

    def prepare_namespace(self, level: str = "restricted") -> None:
        labels = {"pod-security.kubernetes.io/enforce": level}
        self.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace, "labels": labels}},
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": STORE_SECRET}, "stringData": self.store.env},
        )

    def offer_directory(self, claim: str, directory: Path) -> None:
        """Make a directory of this machine, which every node shares, a PersistentVolumeClaim."""
        volume = f"{self.namespace}-{claim}"
        common = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        self.apply(
            {
                "apiVersion": "v1",
                "kind": "PersistentVolume",
                "metadata": {"name": volume},
                "spec": common | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": str(directory)}},
            },
            {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": {"name": claim},
                "spec": common | {"volumeName": volume, "resources": {"requests": {"storage": "1Gi"}}},
            },
        )
        # A pod that the scheduler met before its claim was bound can wait for minutes.
        self.kubectl("wait", "--for=jsonpath={.status.phase}=Bound", "--timeout=60s", f"persistentvolumeclaim/{claim}")

    def install_chart(self, *values: str, source: Path = CHECKOUT) -> None:
        repository, _, tag = PRODUCT.rpartition(":")
        settings = (
            f"image.repository={repository}",
            f"image.tag={tag}",
            f"artifacts.url=s3://{self.store.bucket}/runs",
            f"artifacts.secretName={STORE_SECRET}",
            "replicas=1",
            "runner.resources.requests.cpu=50m",
            *values,
        )
        chart = source / "charts" / "fleet-parity"
        options = (f"--namespace={self.namespace}", *(f"--set={each}" for each in settings))
        self.cluster.helm("upgrade", "--install", RELEASE, chart, *options)
        self.await_operator()

    def await_operator(self) -> None:
        self.kubectl("rollout", "status", f"deployment/{RELEASE}", "--timeout=180s")

    def operator_pods(self) -> list[Any]:
        pods = self.get("pods", "--selector", OPERATOR)["items"]
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def operator_addresses(self) -> list[str]:
        """The cluster has no kube-proxy, so the Service cannot be used."""
        return [f"{pod['status']['podIP']}:8080" for pod in self.operator_pods()]

    def scrape(self, path: str = "/metrics") -> str:
        """What all replicas of the operator serve."""
        urls = (f"http://{address}{path}" for address in self.operator_addresses())
        return "".join(httpx.get(url, trust_env=False).raise_for_status().text for url in urls)

    def download(self, url: str, directory: Path) -> None:
        source = S3Store.from_url(
            url,
            endpoint=self.store.endpoint,
            access_key_id=self.store.access_key,
            secret_access_key=self.store.secret_key,
            client_options={"allow_http": True},
        )
        for page in obstore.list(source):
            for item in page:
                (file := directory / item["path"]).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(obstore.get(source, item["path"]).bytes())


@contextmanager
def installed(values: Sequence[str] = ()) -> Iterator[Installation]:
    cluster = Cluster.current()
    with tempfile.TemporaryDirectory(prefix="parity-minio-") as data, minio(Path(data), cluster.address) as store:
        installation = Installation(cluster, store)
        installation.prepare_namespace()
        installation.install_chart(*values)
        yield installation
