"""Fetching from a real MinIO whose contents cannot be trusted."""

import hashlib
import json
import os
import shutil
import uuid
from pathlib import Path

import obstore
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from obstore.store import S3Store

from parity_operator.kubectl.store_secret import is_metadata_address, using_credentials, variables_of
from parity_runner.base.errors import CouldNotRun
from parity_runner.bundle.manifest import write_manifest
from parity_runner.bundle.signing import Signer
from parity_runner.bundle.store import Store
from parity_runner.formats.fields import FLEET_FORMAT_VERSION
from parity_runner.formats.fleet import Rollup, Target
from tests.plugin.resources import EXPERIMENTS, RUNNING, RUNS, SCHEDULES, ended, experiment, run, schedule, secret
from tests.support import bundles, specs
from tests.support.cli import BAD_INPUT, COULD_NOT_RUN, FAIL, INCONCLUSIVE, PASS
from tests.support.lab import Lab

PEM = serialization.Encoding.PEM


def public_key(key, path):
    path.write_bytes(key.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo))
    return path


@pytest.fixture(scope="module")
def key():
    return ec.generate_private_key(ec.SECP256R1())


@pytest.fixture(scope="module")
def passed(tmp_path_factory, key):
    with Lab(tmp_path_factory.mktemp("passed")) as lab:
        lab.run(specs.experiment()).assert_verdict("Pass")
    private = lab.directory / "own.key"
    private.write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    (lab.bundle / "manifest.json.sig").write_bytes(Signer(str(private))((lab.bundle / "manifest.json").read_bytes()))
    return lab.bundle


@pytest.fixture
def files(passed):
    return bundles.contents(passed)


@pytest.fixture
def upload(api, store):
    """Gives what a status says of the files, or of the manifest that was `sealed` before they were changed."""
    api.put("secrets", secret(store.env))
    credentials = {"access_key_id": store.access_key, "secret_access_key": store.secret_key}
    bucket = S3Store(store.bucket, endpoint=store.endpoint, client_options={"allow_http": True}, **credentials)

    def upload(files, sealed=None):
        root = uuid.uuid4().hex
        for path, data in files.items():
            obstore.put(bucket, f"{root}/{path}", data)
        digest = hashlib.sha256(sealed or files["manifest.json"]).hexdigest()
        return {"url": f"s3://{store.bucket}/{root}", "secretName": "keys", "manifestSha256": digest}

    return upload


@pytest.fixture
def finished(api):
    return lambda bundle, verdict="Pass": api.put(EXPERIMENTS, experiment() | {"status": ended(verdict, bundle=bundle)})


def test_a_bundle_arrives_whole_and_is_never_overwritten(plugin, finished, upload, files, store):
    finished(upload(files))

    result = plugin("fetch", "gate")

    assert (result.status, bundles.contents(Path("out/gate"))) == (PASS, files)
    assert "its verdict is Pass" in result.stdout and store.secret_key not in result.output
    assert "AWS_SECRET_ACCESS_KEY" not in os.environ
    plugin("fetch", "gate").assert_error(BAD_INPUT, "out/gate: is not empty")


def test_a_key_must_be_the_signers(plugin, finished, upload, files, key, tmp_path):
    finished(upload(files))
    own, other = public_key(key, tmp_path / "a.pub"), public_key(ec.generate_private_key(key.curve), tmp_path / "b.pub")

    assert plugin("fetch", "gate", "--key", own, "--out", "a", "--json").json["copies"][0]["signature"] == "Valid"
    assert plugin("fetch", "gate", "--key", other, "--out", "b").status == FAIL


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"report.html": b"other"}, "report.html: changed"),
        ({"ending.json": b" " * 100_000}, "ending.json: changed"),
        ({"report.html": None}, "report.html: missing"),
        ({"stray.sh": b"x"}, "stray.sh: extra"),
        ({"manifest.json": None}, "manifest.json: missing"),
    ],
)
def test_a_changed_store_is_not_intact(plugin, finished, upload, files, change, words):
    finished(upload({path: data for path, data in (files | change).items() if data}, files["manifest.json"]))

    result = plugin("fetch", "gate")

    assert result.status == FAIL and words in result.stdout
    assert all(len(data) <= len(files[path]) + 1 for path, data in bundles.contents(Path("out/gate")).items())


def test_a_bundle_that_was_rewritten_with_its_hashes_is_not_even_copied(plugin, finished, upload, passed, tmp_path):
    forged = shutil.copytree(passed, tmp_path / "forged")
    (forged / "report.html").write_text("all is well")
    bundles.redo_hashes(forged)
    finished(upload(bundles.contents(forged), (passed / "manifest.json").read_bytes()))

    result = plugin("fetch", "gate")

    assert result.status == FAIL and "manifest.json: changed" in result.stdout
    assert not Path("out").exists()


@pytest.mark.parametrize("path", ["../escaped", "{here}/escaped", "blocks/../../escaped", "..\\escaped"])
def test_a_manifest_cannot_point_outside(plugin, finished, upload, tmp_path, path):
    entry = {"sha256": "0" * 64, "size": 1}
    finished(upload({"manifest.json": json.dumps({"files": {path.format(here=tmp_path): entry}}).encode()}))

    result = plugin("fetch", "gate")

    assert result.status == FAIL and "is not a path inside a bundle" in result.stdout
    assert list(bundles.contents(tmp_path)) == ["kubeconfig"]


def test_a_status_must_say_what_its_bundle_says(plugin, finished, upload, files):
    finished(upload(files), "Fail")

    result = plugin("fetch", "gate")

    assert result.status == FAIL and "its verdict is Pass, but the status says Fail" in result.stdout


def test_a_status_cannot_name_a_directory_of_this_machine(plugin, finished, upload, files, passed):
    finished(upload(files) | {"url": f"file://{passed}"})

    plugin("fetch", "gate").assert_error(COULD_NOT_RUN, "is not a bucket's URL")


def test_nothing_is_fetched_before_it_is_sealed(plugin, api):
    api.put(EXPERIMENTS, experiment() | {"status": RUNNING})

    plugin("fetch", "gate").assert_error(COULD_NOT_RUN, "has no sealed evidence (Running 0/2)")


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_schedules_latest_run_comes_with_its_bundles(plugin, api, upload, files, tmp_path, is_damaged):
    stored = {"good": upload(files), "../../bad": upload(files | ({"ending.json": b"{}"} if is_damaged else {}))}
    targets = [
        Target(node="n", state="Pass", experiment=name, bundle=each["url"], manifest_sha256=each["manifestSha256"])
        for name, each in stored.items()
    ]
    outcome = {"verdict": "Pass", "reasons": [], "statement": "All agree", "findings": [], "caveats": []}
    names = {"schedule": "nightly", "run": "nightly-1", "run_uid": "u", "created_at": "now"}
    rollup = Rollup(**outcome, **names, baseline=None, baseline_latency_ratio=None, targets=[*targets, Target()])
    directory = Store(str(tmp_path / "made"), create=True)
    directory.put("rollup.json", rollup.encoded())
    directory.put("references.json", b"{}")
    write_manifest(directory, None, FLEET_FORMAT_VERSION)
    api.put(RUNS, run("nightly-1", ended("Pass", rollup=upload(bundles.contents(tmp_path / "made")))))
    api.put(SCHEDULES, schedule() | {"status": {"lastRun": "nightly-1"}})

    result = plugin("fetch", "nightly", "--out", "night")

    assert result.status == (FAIL if is_damaged else PASS), result
    assert ("nightly-1: Pass" in result.stdout) != is_damaged
    manifests = {path.parent.as_posix() for path in Path("night").rglob("manifest.json")}
    assert manifests == {"night/rollup", "night/bundles/good", "night/bundles/2"}


def test_an_endpoint_in_the_environment_wins(plugin, api, finished, upload, files, store, closed_port, monkeypatch):
    finished(upload(files))
    api.put("secrets", secret(store.env | {"AWS_ENDPOINT_URL": closed_port, "AWS_ENDPOINT_URL_S3": closed_port}))
    plugin("fetch", "gate").assert_error(COULD_NOT_RUN, "kubectl port-forward")

    monkeypatch.setenv("AWS_ENDPOINT_URL", store.endpoint)

    assert plugin("fetch", "gate").status == PASS


def test_keys_in_the_environment_need_no_secret(plugin, api, finished, upload, files, store, monkeypatch):
    finished(upload(files))
    api.forbidden.add("secrets")
    plugin("fetch", "gate").assert_error(COULD_NOT_RUN, "you may not read it", "set AWS_ACCESS_KEY_ID")

    for name, value in store.env.items():
        monkeypatch.setenv(name, value)

    assert plugin("fetch", "gate").status == PASS


def test_only_the_stores_keys_are_lent_and_none_of_the_users_own(api, closed_port, monkeypatch):
    keys = {"AWS_ACCESS_KEY_ID": "test-id", "AWS_SECRET_ACCESS_KEY": "test-secret", "AWS_ENDPOINT_URL": closed_port}
    others = ("LD_PRELOAD", "HTTPS_PROXY", "AWS_WEB_IDENTITY_TOKEN_FILE", "PARITY_INSTANCE_CREDENTIALS")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "own")
    variables = variables_of(secret(keys | dict.fromkeys(others, "x")), "s3://parity", os.environ)

    with pytest.raises(CouldNotRun, match=r"^refused \[redacted\]$"), using_credentials(variables):
        inside = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
        raise CouldNotRun("refused test-secret")

    assert variables == inside == keys
    assert os.environ["AWS_SESSION_TOKEN"] == "own"


@pytest.mark.parametrize(
    ("host", "is_metadata"),
    [
        ("169.254.0.7", True),
        ("[fe80::7]", True),
        ("[::ffff:169.254.0.7]", True),
        ("127.0.0.1", False),
        ("minio", False),
    ],
)
def test_link_local_endpoints_are_told_by_their_text_alone(host, is_metadata):
    assert is_metadata_address(f"http://{host}:9000") is is_metadata


@pytest.mark.parametrize(
    ("edits", "exit_status", "words"),
    [
        ({"summary.json": {"laterField": 1}}, INCONCLUSIVE, "does NOT confirm"),
        ({"summary.json": {"verdict": "Void"}, "experiment.json": {"laterField": 1}}, INCONCLUSIVE, "cannot read its"),
        ({"manifest.json": {"formatVersion": 99}, "experiment.json": {"formatVersion": 99}}, BAD_INPUT, "upgrade"),
    ],
)
def test_a_later_releases_bundle_is_not_called_damaged(plugin, finished, upload, passed, edits, exit_status, words):
    later = Path(shutil.copytree(passed, "later"))
    (later / "manifest.json.sig").unlink()
    for name, fields in edits.items():
        bundles.edit(later / name, **fields)
    bundles.redo_hashes(later)
    finished(upload(bundles.contents(later)))

    result = plugin("fetch", "gate")

    assert (result.status, words in result.output, "NOT INTACT" in result.output) == (exit_status, True, False)


@pytest.mark.parametrize("manifest", [b'{"formatVersion": 3, "files": [["summary.json", "0a"]]}', b"\xa1efiles"])
def test_nor_is_one_whose_manifest_cannot_be_parsed(plugin, finished, upload, passed, manifest):
    finished(upload(bundles.contents(passed) | {"manifest.json": manifest}))

    result = plugin("fetch", "gate")

    result.assert_error(BAD_INPUT, "is the one that was sealed", "upgrade")
    assert "NOT INTACT" not in result.output
