"""Signed manifests, with the real cosign on the other side."""

import json
import shutil
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from parity_runner.bundle.signing import Signer
from testbed import tools
from tests.support.cli import BAD_INPUT, parity
from tests.support.lab import Lab
from tests.support.specs import experiment

PASSWORD = {"COSIGN_PASSWORD": "open sesame"}


def cosign(*args, cwd):
    # Should it ever try to reach Sigstore, it meets a closed port of this machine.
    env = PASSWORD | {"HOME": str(cwd), "HTTPS_PROXY": "http://127.0.0.1:9", "HTTP_PROXY": "http://127.0.0.1:9"}
    return subprocess.run([tools.bin_dir("cosign") / "cosign", *args], cwd=cwd, env=env, capture_output=True, text=True)


def cosign_verifies(directory, key, manifest):
    flags = ("--key", key, "--signature", f"{manifest}.sig", "--insecure-ignore-tlog")
    return cosign("verify-blob", *flags, manifest, cwd=directory).returncode == 0


def write_pair(directory, key):
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (directory / "own.key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    (directory / "own.pub").write_bytes(
        key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    )


@pytest.fixture(scope="module")
def signed(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("signed")) as lab:
        assert cosign("generate-key-pair", cwd=lab.directory).returncode == 0
        run = parity(
            "run",
            lab.write(experiment()),
            "--out",
            lab.bundle,
            "--sign-key",
            lab.directory / "cosign.key",
            env=PASSWORD,
        )
        assert run.status == 0, run
        yield lab


def test_cosign_and_verify_both_accept_the_signature(signed):
    result = parity("verify", signed.bundle, "--key", signed.directory / "cosign.pub", "--json")

    assert cosign_verifies(signed.directory, "cosign.pub", "bundle/manifest.json")
    assert (result.status, result.json["signature"]) == (0, "Valid")


def test_without_a_key_verify_says_that_it_did_not_check(signed):
    result = parity("verify", signed.bundle)

    assert result.status == 0
    assert "signature was not checked" in result.stdout


@pytest.mark.parametrize("change", ["manifest", "other key", "no signature", "garbage"])
def test_a_bundle_that_the_key_did_not_sign_is_not_intact(signed, tmp_path, change):
    bundle, key = shutil.copytree(signed.bundle, tmp_path / "bundle"), signed.directory / "cosign.pub"
    if change == "manifest":
        (bundle / "manifest.json").write_text(json.dumps(json.loads((bundle / "manifest.json").read_text())))
    elif change == "other key":
        write_pair(tmp_path, ec.generate_private_key(ec.SECP256R1()))
        key = tmp_path / "own.pub"
    elif change == "garbage":
        (bundle / "manifest.json.sig").write_bytes(b"\xff not Base64")
    else:
        (bundle / "manifest.json.sig").unlink()
    result = parity("verify", bundle, "--key", key)

    assert result.status == 1, result
    assert "manifest.json.sig" in result.stdout
    assert not cosign_verifies(tmp_path, key, "bundle/manifest.json")


@pytest.mark.parametrize(
    "key", [ec.generate_private_key(ec.SECP256R1()), rsa.generate_private_key(65537, 2048)], ids=["ECDSA", "RSA"]
)
def test_a_plain_pem_key_signs_too(tmp_path, key):
    write_pair(tmp_path, key)
    (tmp_path / "manifest.json").write_bytes(b"{}")
    (tmp_path / "manifest.json.sig").write_bytes(Signer(str(tmp_path / "own.key"))(b"{}"))

    assert cosign_verifies(tmp_path, "own.pub", "manifest.json")


def test_an_unusable_key_is_refused_before_any_server_starts(signed, lab):
    write_pair(lab.directory, ed25519.Ed25519PrivateKey.generate())
    for key, phrase in {
        signed.directory / "cosign.key": "COSIGN_PASSWORD",
        signed.directory / "cosign.pub": "is no private key",
        lab.directory / "own.key": "not supported",
        lab.directory / "absent.key": "No such file",
    }.items():
        run = parity(
            "run", lab.write(experiment()), "--out", lab.bundle, "--sign-key", key, env={"COSIGN_PASSWORD": "no"}
        )
        run.assert_error(BAD_INPUT, phrase)

    assert lab.starts() == []
    parity("verify", signed.bundle, "--key", signed.directory / "cosign.key").assert_error(BAD_INPUT, "public half")
