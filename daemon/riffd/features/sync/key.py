"""The shared key that defines a sync group, and the encryption of everything that the group stores on the server."""

import base64
import re
import secrets
import zlib
from hashlib import blake2b

import zstandard
from nacl.exceptions import CryptoError
from nacl.secret import Aead

from riffd.base.errors import RiffdError
from riffd.storage.frames import compress

FORMAT = 1
_PREFIX = "riffd1"
_SPELLING = re.compile(r"riffd(\d+)-([a-z0-9-]*)")


class UnsealError(RiffdError):
    """A row cannot be decrypted. The message is a predicate, and the caller supplies the row as its subject."""


class NewerFormatError(UnsealError):
    pass


class Key:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._box = Aead(self._derive(b"riffd seal", Aead.KEY_SIZE))
        self.group = self._derive(b"riffd group", 12).hex()
        """The prefix of the id of each of the group's rows. It reveals nothing about the key."""

    @classmethod
    def new(cls) -> "Key":
        return cls(secrets.token_bytes(32))

    @classmethod
    def parse(cls, text: str) -> "Key":
        """Parse a pasted key, which may be in any letter case, wrapped, quoted or preceded by a byte order mark."""
        match = _SPELLING.fullmatch(re.sub(r"""[\s\ufeff"']""", "", text).lower())
        if match is None:
            raise RiffdError(f"that is not a sync key, which is one word that starts with {_PREFIX}-")
        if f"riffd{match[1]}" != _PREFIX:
            raise RiffdError("a newer riffd made that sync key; upgrade riffd")
        letters = match[2].replace("-", "").upper()
        raw = base64.b32decode(letters) if re.fullmatch("[A-Z2-7]{56}", letters) else b""
        if not raw or raw[32:] != _check_digits(raw[:32]):
            raise RiffdError(
                "that sync key is mistyped or cut short; `riffd sync key` shows it on a machine that has it"
            )
        return cls(raw[:32])

    @property
    def text(self) -> str:
        letters = base64.b32encode(self._secret + _check_digits(self._secret)).decode().lower()
        return "-".join([_PREFIX, *re.findall(".{8}", letters)])

    def seal(self, data: bytes, row: str) -> bytes:
        """Compress the data and encrypt it with XChaCha20-Poly1305 and a random nonce.

        The ciphertext is bound to `row`, so the server cannot swap rows.
        """
        return bytes([FORMAT]) + self._box.encrypt(compress(data), f"{FORMAT} {row}".encode())

    def unseal(self, sealed: bytes, row: str) -> bytes:
        try:
            data = self._box.decrypt(sealed[1:], b"%d %b" % (sealed[0], row.encode()))
        except (CryptoError, IndexError, ValueError):  # The last two mean that the data is too short.
            raise UnsealError("is damaged, or was not written with this key") from None
        if sealed[0] > FORMAT:
            raise NewerFormatError(
                f"is of a newer riffd (format {sealed[0]}, and this one knows {FORMAT}); upgrade riffd"
            )
        return zstandard.decompress(data)

    def _derive(self, purpose: bytes, size: int) -> bytes:
        return blake2b(key=self._secret, person=purpose, digest_size=size).digest()


def _check_digits(secret: bytes) -> bytes:
    return zlib.crc32(secret).to_bytes(4)[:3]
