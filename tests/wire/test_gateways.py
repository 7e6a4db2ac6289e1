"""What lies between the client and a running server is never the server's fault, and never a silent wait."""

import pytest

from tests.support.cli import BAD_INPUT, COULD_NOT_RUN, FAIL, PASS, parity
from tests.support.lab import Lab
from tests.support.specs import BATCH_DEPENDENT, arm, experiment
from tests.wire.proxy import certificate, proxy

COMMANDS = ("run", "check", "replay")


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("failed")) as lab:
        assert lab.run(experiment(arm("a", BATCH_DEPENDENT))).status == FAIL
        return lab.bundle


@pytest.fixture
def at(lab, failed):
    def at(command, url, **env):
        if command == "run":
            return lab.run(experiment({"name": "a"}, server={"engine": "llama.cpp", "url": url}), env=env)
        return parity(*(["check", url] if command == "check" else ["replay", failed, "--url", url]), env=env)

    return at


@pytest.mark.parametrize("command", COMMANDS)
def test_early_hints_and_a_private_ca_are_no_obstacle(at, scripted, tmp_path, command):
    context, ca = certificate(tmp_path)
    with proxy(scripted(), "hints", tls=context) as url:
        result = at(command, f"{url}/v1", SSL_CERT_FILE=ca)

    assert result.status == PASS, result


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("habit", "words"),
    [
        ("gzip", "Content-Encoding: gzip"),
        ("redirect", "redirects to http://127.0.0.1:1/there (HTTP 307)"),
        ("redirect-generations", "redirects to http://127.0.0.1:1/there (HTTP 307)"),
    ],
)
def test_a_redirect_or_an_encoding_could_not_run(at, scripted, command, habit, words):
    with proxy(scripted(), habit) as url:
        result = at(command, url)

    result.assert_error(COULD_NOT_RUN, words)
    assert "RequestErrors" not in result.output
    assert "hunter2" not in result.output


@pytest.mark.parametrize("command", COMMANDS)
def test_tls_trouble_is_named_at_once(at, lab, scripted, tmp_path, command):
    context, ca = certificate(tmp_path)
    upstream = scripted()
    with proxy(upstream, tls=context) as url:
        at(command, url).assert_error(COULD_NOT_RUN, "is not trusted", "set SSL_CERT_FILE")
        by_address = at(command, url.replace("localhost", "127.0.0.1"), SSL_CERT_FILE=ca)
        by_address.assert_error(COULD_NOT_RUN, "is not for the host name 127.0.0.1")
        at(command, url.replace("https", "http")).assert_error(COULD_NOT_RUN, "write https://")
    with proxy(upstream) as url:
        at(command, url.replace("http", "https")).assert_error(COULD_NOT_RUN, "write http://")

    assert not lab.bundle.exists()


def test_an_expired_certificate_and_a_missing_ca_file_are_named(at, tmp_path):
    context, ca = certificate(tmp_path, days=-1)
    with proxy("unused", tls=context) as url:
        at("run", url, SSL_CERT_FILE=ca).assert_error(COULD_NOT_RUN, "certificate has expired")
        at("run", url, SSL_CERT_FILE=f"{ca}.absent").assert_error(COULD_NOT_RUN, "ca.pem.absent, which cannot be read")


def test_a_route_in_place_of_the_address_is_named_or_understood(at, lab, scripted):
    url = scripted()

    at("run", f"{url}/v1/chat/completions").assert_error(BAD_INPUT, f"give the server's address, {url}")
    for command in ("run", "replay"):
        at(command, f"{url}/completion").assert_error(COULD_NOT_RUN, "if /completion is a route of the API")
    at("check", f"{url}/completion").assert_error(COULD_NOT_RUN, "check the address")
    assert not lab.bundle.exists()
    assert at("replay", f"{url}/v1/embeddings/").status == PASS
