"""AES-GCM encryption of a record under a random secret that only the client holds.

A database retains deleted rows in free pages, logs and backups. Encryption makes them unreadable.
"""

import hashlib
import secrets

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

# A fixed nonce is safe, because each key encrypts only one record.
_NONCE = bytes(12)


def encrypt_record(record: bytes) -> tuple[str, bytes]:
    """Return a new secret, and the record encrypted under it."""
    # Hexadecimal, because a command line would parse a leading dash as an option.
    secret = secrets.token_hex(16)
    return secret, AESGCM(_derive_key(secret, b"key")).encrypt(_NONCE, record, None)


def decrypt_record(secret: str, ciphertext: bytes) -> bytes:
    """Return the record that `encrypt_record` encrypted under `secret`."""
    return AESGCM(_derive_key(secret, b"key")).decrypt(_NONCE, ciphertext, None)


def derive_record_id(secret: str) -> str:
    """Return the record's primary key: a one-way hash of `secret`."""
    return _derive_key(secret, b"label").hex()


def _derive_key(secret: str, purpose: bytes) -> bytes:
    """Derive 32 bytes from `secret`. Stored records depend on the values of `purpose`."""
    return hashlib.blake2s(secret.encode(errors="replace"), person=purpose).digest()
