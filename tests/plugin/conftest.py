"""The commands run in the test's own process against a loopback API server, since importing them takes a second."""

import json
import os
import signal
import socket
import ssl
import sys
import threading

import pytest

from parity_operator.kubectl import waiting
from parity_runner.cli import main
from testbed.minio import minio
from tests.plugin.api_server import ApiServer
from tests.plugin.resources import kubeconfig
from tests.support.cli import Result

_NOT_INHERITED = ("AWS_", "AZURE_", "GOOGLE_", "KUBERNETES_", "PARITY_INSTANCE", "FORCE_COLOR")


@pytest.fixture
def api(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(_NOT_INHERITED) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    # The server speaks plain HTTP, and loading the system's certificates takes longer than most commands.
    monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", lambda _: None)
    monkeypatch.setattr(waiting, "_MIN_PAUSE", 0.01)
    with ApiServer() as server:
        monkeypatch.setenv("KUBECONFIG", str(kubeconfig(tmp_path / "kubeconfig", server.url)))
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def plugin(api, monkeypatch, capsys):
    def plugin(*arguments):
        monkeypatch.setattr(sys, "argv", ["kubectl-parity", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Result(ending.value.code, *capsys.readouterr())

    handler = signal.getsignal(signal.SIGTERM)
    yield plugin
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def file(tmp_path):
    def file(*documents):
        (path := tmp_path / "spec.yaml").write_text("\n---\n".join(map(json.dumps, documents)))
        return path

    return file


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def closed_port():
    """A loopback URL at which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"
