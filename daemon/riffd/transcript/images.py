"""Reads the format and the dimensions of a base64 image from its header, without decoding any pixel."""

import binascii
import struct
from contextlib import suppress
from typing import NamedTuple

KNOWN_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
_HEAD_CHARACTERS = 1 << 20
"""A JPEG's dimensions come after its metadata, which may hold a thumbnail and a colour profile."""
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


class ImageHeader(NamedTuple):
    media_type: str
    longest_side: int
    """In pixels, or zero if the header is cut short."""


def image_header(encoded: str) -> ImageHeader | None:
    """Return None if the data is not a PNG, a JPEG, a GIF or a WebP."""
    head = "".join(encoded[:_HEAD_CHARACTERS].split())
    try:
        data = binascii.a2b_base64(head[: len(head) // 4 * 4])
    except ValueError:
        return None
    if (media_type := _media_type(data)) is None:
        return None
    with suppress(struct.error):
        return ImageHeader(media_type, max(_dimensions(media_type, data)))
    return ImageHeader(media_type, 0)


def _media_type(data: bytes) -> str | None:
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "image/webp"
    starts = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
    return next((media_type for start, media_type in starts.items() if data.startswith(start)), None)


def _dimensions(media_type: str, data: bytes) -> tuple[int, ...]:
    if media_type == "image/png":
        return struct.unpack_from(">II", data, 16)
    if media_type == "image/gif":
        return struct.unpack_from("<HH", data, 6)
    return _webp_dimensions(data) if media_type == "image/webp" else _jpeg_dimensions(data)


def _webp_dimensions(data: bytes) -> tuple[int, ...]:
    if data[12:16] == b"VP8X":
        return tuple(int.from_bytes(side, "little") + 1 for side in struct.unpack_from("3s3s", data, 24))
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))


def _jpeg_dimensions(data: bytes) -> tuple[int, ...]:
    position = 2
    while True:
        marker, length = struct.unpack_from(">xBH", data, position)
        if marker in _JPEG_FRAMES:
            return struct.unpack_from(">HH", data, position + 5)
        position += 1 if marker == 0xFF else 2 + length  # 0xFF is padding before a marker.
