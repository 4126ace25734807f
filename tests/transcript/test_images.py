import base64
import struct

import pytest

from riffd.transcript.images import image_header

_RIFF = b"RIFF\0\0\0\0WEBP"
HEADERS = [
    ("image/png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 40, 2400)),
    ("image/gif", b"GIF89a" + struct.pack("<HH", 2400, 40)),
    ("image/jpeg", b"\xff\xd8\xff\xe1\0\x06\xff\xc0xx\xff\xff\xc2\0\x11\x08" + struct.pack(">HH", 40, 2400)),
    ("image/webp", _RIFF + b"VP8 " + bytes(10) + struct.pack("<HH", 2400, 40)),
    ("image/webp", _RIFF + b"VP8L" + bytes(5) + struct.pack("<I", 39 | 2399 << 14)),
    ("image/webp", _RIFF + b"VP8X" + bytes(8) + (2399).to_bytes(3, "little") + (39).to_bytes(3, "little")),
]


@pytest.mark.parametrize(("media_type", "header"), HEADERS, ids=range(len(HEADERS)))
def test_it_reads_the_format_and_the_longest_side_and_survives_any_cut(media_type, header):
    assert image_header(base64.b64encode(header).decode()) == (media_type, 2400)
    for end in range(len(header)):
        assert image_header(base64.b64encode(header[:end]).decode()) in (None, (media_type, 0))


@pytest.mark.parametrize("encoded", ["", "PGh0bWw+", "é漢 not base64", "A", "A==="])
def test_other_data_is_no_image(encoded):
    assert image_header(encoded) is None
