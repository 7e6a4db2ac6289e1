"""Federated credentials, against a token service and a bucket on loopback."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest

from parity_runner.base.errors import CouldNotRun, StoreUnavailable
from parity_runner.bundle.store import Store


class Google(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.server.exchanges += 1
        if form["subject_token"] == ["our-identity"]:
            self.answer(200, {"access_token": "granted", "token_type": "Bearer", "expires_in": 3600})
        else:
            self.answer(400, {"error": "invalid_grant", "error_description": "The audience does not match"})

    def do_GET(self):
        self.answer(200 if self.headers["Authorization"] == "Bearer granted" else 401, "stored")

    def answer(self, status, document):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body := json.dumps(document).encode())))
        self.send_header("ETag", "1")
        self.send_header("Last-Modified", self.date_time_string())
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def google(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GOOGLE_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Google) as server:
        url, server.exchanges = f"http://127.0.0.1:{server.server_port}", 0
        server.identity, server.file = tmp_path / "identity", tmp_path / "credentials.json"
        server.configuration = {
            "type": "external_account",
            "audience": "//pool",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": f"{url}/token",
            "credential_source": {"file": str(server.identity)},
        }
        server.identity.write_text("our-identity")
        server.file.write_text(json.dumps(server.configuration))
        monkeypatch.setenv("GOOGLE_BASE_URL", url)
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(server.file))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def refusal():
    with pytest.raises(CouldNotRun) as raised:
        Store("gs://bucket/x").get("file")
    assert not isinstance(raised.value, StoreUnavailable) and "endpoint" not in str(raised.value)
    return str(raised.value)


def test_an_external_account_is_exchanged_for_a_token_once(google):
    store = Store("gs://bucket/x")

    assert (store.get("a"), store.get("b"), google.exchanges) == (b'"stored"', b'"stored"', 1)


def test_a_refused_identity_is_named(google):
    google.identity.write_text("someone-else")

    assert "The audience does not match" in refusal()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"type": "external_account"}', "not a complete external_account configuration"),
        ('{"type": "impersonated_service_account"}', "not a complete impersonated_service_account configuration"),
        ('{"type": "other"}', "credentials cannot be used"),
        ("", "credentials cannot be used"),
    ],
)
def test_an_unusable_file_is_named(google, content, words):
    google.file.write_text(content)

    assert words in refusal()


def test_a_configuration_in_a_variable_is_not_followed(google, monkeypatch):
    monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT_KEY", json.dumps(google.configuration))

    assert "such as external_account, in GOOGLE_APPLICATION_CREDENTIALS" in refusal()
    assert google.exchanges == 0
