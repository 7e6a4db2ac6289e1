"""etcd, the API server, the controller manager and the scheduler, with throwaway credentials. RBAC
is enforced; the kubeconfig belongs to an administrator."""

import json
import secrets
from dataclasses import dataclass

from testbed.daemons import Daemon
from testbed.processes import call, succeeds
from testbed.state import ADDRESS, API_SERVICE_ADDRESS, SERVICE_RANGE, State

_ETCD = "http://127.0.0.1:2379"


@dataclass(frozen=True)
class ControlPlane:
    state: State

    @property
    def apiserver(self) -> Daemon:
        return Daemon(self.state, "apiserver")

    def start(self) -> None:
        """Return once the API answers and pods can be created in the default namespace."""
        self._write_credentials()
        runtime = self.state.runtime
        etcd = Daemon(self.state, "etcd")
        etcd.start(
            "etcd",
            f"--data-dir={runtime}/etcd",
            f"--listen-client-urls={_ETCD}",
            f"--advertise-client-urls={_ETCD}",
            "--unsafe-no-fsync",  # the data is disposable, and image imports would stall every write
        )
        etcd.wait_until(lambda: succeeds("etcdctl", f"--endpoints={_ETCD}", "endpoint", "health"), "etcd")
        self.start_apiserver()

        client = (f"--kubeconfig={self.state.kubeconfig}", "--leader-elect=false", "--secure-port=0")
        Daemon(self.state, "scheduler").start("kube-scheduler", *client)
        controllers = Daemon(self.state, "controller-manager")
        controllers.start(
            "kube-controller-manager",
            *client,
            f"--root-ca-file={runtime}/api.crt",
            f"--service-account-private-key-file={runtime}/accounts.key",
            f"--flex-volume-plugin-dir={runtime}/volume-plugins",
            "--node-monitor-grace-period=20s",
            "--node-monitor-period=2s",
        )
        defaults = ("serviceaccount/default", "configmap/kube-root-ca.crt")
        controllers.wait_until(lambda: self._answers("get", *defaults), "the default service account")

    def start_apiserver(self) -> None:
        runtime = self.state.runtime
        self.apiserver.start(
            "kube-apiserver",
            f"--etcd-servers={_ETCD}",
            # With no kube-proxy to translate it, the port must be the kubernetes Service's own.
            "--secure-port=443",
            f"--advertise-address={ADDRESS}",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            f"--cert-dir={runtime}",
            f"--tls-cert-file={runtime}/api.crt",
            f"--tls-private-key-file={runtime}/api.key",
            f"--token-auth-file={runtime}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={runtime}/accounts.key",
            f"--service-account-signing-key-file={runtime}/accounts.key",
            "--kubelet-preferred-address-types=InternalIP",  # node names do not resolve
        )
        self.apiserver.wait_until(lambda: self._answers("get", "--raw=/readyz"), "the API server")

    def _answers(self, *arguments: str) -> bool:
        return succeeds("kubectl", "--request-timeout=5s", *arguments, env=self.state.environment())

    def _write_credentials(self) -> None:
        runtime = self.state.runtime
        for name in ("api", "accounts"):
            call(
                "openssl",
                "ecparam",
                "-genkey",
                "-name",
                "prime256v1",
                "-noout",
                "-out",
                runtime / f"{name}.key",
            )
        call(
            *("openssl", "req", "-x509", "-days", "30", "-subj", "/CN=parity-testbed"),
            *("-addext", f"subjectAltName=IP:{ADDRESS},IP:{API_SERVICE_ADDRESS}"),
            *("-key", runtime / "api.key", "-out", runtime / "api.crt"),
        )
        token = secrets.token_hex()
        (runtime / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        cluster = {"server": f"https://{ADDRESS}", "certificate-authority": f"{runtime}/api.crt"}
        context = {"cluster": "testbed", "user": "admin", "namespace": "default"}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "contexts": [{"name": "testbed", "context": context}],
            "clusters": [{"name": "testbed", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
        }
        self.state.kubeconfig.write_text(json.dumps(kubeconfig, indent=2))
