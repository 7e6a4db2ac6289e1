"""Signs a manifest as `cosign sign-blob` would: over its SHA-256, with the signature in Base64 beside it."""

import base64
import json
import os
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from parity_runner.base.errors import BadInput
from parity_runner.bundle.credentials import PASSWORD_VARIABLE

_MAX_KEY_BYTES = 1 << 16
_COSIGN_LABELS = (b"ENCRYPTED SIGSTORE PRIVATE KEY", b"ENCRYPTED COSIGN PRIVATE KEY")
_NEW_KEYS = "use an ECDSA or RSA key in PEM, such as `cosign generate-key-pair` makes"


class Signer:
    def __init__(self, file: str) -> None:
        pem, password = _read(file), os.environ.get(PASSWORD_VARIABLE, "").encode()
        try:
            if any(label in pem for label in _COSIGN_LABELS):
                key = serialization.load_der_private_key(_opened(pem, password), None)
            else:
                key = serialization.load_pem_private_key(pem, password if b"ENCRYPTED" in pem else None)
        except (CryptoError, ValueError, TypeError, LookupError, UnsupportedAlgorithm):
            if b"ENCRYPTED" in pem:
                raise BadInput(f"{file}: could not be decrypted; put its password into {PASSWORD_VARIABLE}") from None
            raise BadInput(f"{file}: is no private key; {_NEW_KEYS}") from None
        if not isinstance(key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey):
            raise BadInput(f"{file}: is a kind of key that is not supported; {_NEW_KEYS}")
        self._key = key

    def __call__(self, data: bytes) -> bytes:
        if isinstance(self._key, rsa.RSAPrivateKey):
            return base64.b64encode(self._key.sign(data, padding.PKCS1v15(), SHA256()))
        return base64.b64encode(self._key.sign(data, ec.ECDSA(SHA256())))


class SignatureVerifier:
    def __init__(self, file: str) -> None:
        try:
            key = serialization.load_pem_public_key(_read(file))
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, ec.EllipticCurvePublicKey | rsa.RSAPublicKey):
            raise BadInput(f"{file}: is no ECDSA or RSA public key; give the pair's public half, such as cosign.pub")
        self._key = key

    def __call__(self, data: bytes, signature: bytes) -> bool:
        try:
            if isinstance(self._key, rsa.RSAPublicKey):
                self._key.verify(base64.b64decode(signature), data, padding.PKCS1v15(), SHA256())
            else:
                self._key.verify(base64.b64decode(signature), data, ec.ECDSA(SHA256()))
        except (InvalidSignature, ValueError):
            return False
        return True


def _read(file: str) -> bytes:
    try:
        with Path(file).open("rb") as stream:
            return stream.read(_MAX_KEY_BYTES)
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}; give the path of a key in PEM") from None


def _opened(pem: bytes, password: bytes) -> bytes:
    """cosign wraps PKCS #8 in a NaCl secret box, whose key comes from the password by scrypt."""
    envelope = json.loads(base64.b64decode(pem.split(b"-----")[2]))
    kdf, costs = envelope["kdf"], envelope["kdf"]["params"]
    secret = Scrypt(base64.b64decode(kdf["salt"]), SecretBox.KEY_SIZE, costs["N"], costs["r"], costs["p"])
    box = SecretBox(secret.derive(password))
    return box.decrypt(base64.b64decode(envelope["ciphertext"]), base64.b64decode(envelope["cipher"]["nonce"]))
