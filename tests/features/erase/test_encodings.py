"""A secret is found in UTF-16, UTF-32 and base64, and masked in the same encoding."""

import base64
import json
import os
import re
from random import Random

import pytest

from riffd.transcript.secret import Secret
from tests.agents.subjects import SUBJECTS
from tests.features.erase.searching import COVERED, KEY, contents, holders, leaky, redact, started
from tests.features.erase.test_secret import AWKWARD, PEM, SPELLINGS

WIDE_ENCODINGS = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", WIDE_ENCODINGS)
@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    "secret", [KEY, AWKWARD, PEM, "密码是七个汉字加上两个"], ids=["key", "awkward", "lines", "cjk"]
)
def test_a_wide_encoding_stays_valid_json_of_the_same_size(secret, spelling, encoding):
    written = SPELLINGS[spelling](f"語{secret}語 {secret}\n").encode(encoding)
    masked = Secret(secret).mask(written)
    assert len(masked) == len(written)
    assert json.loads(masked.decode(encoding)).replace("*", "") == "語[REDACTED]語 [REDACTED]\n"


@pytest.mark.parametrize("encoding", WIDE_ENCODINGS)
def test_an_escape_that_ends_in_its_first_letter_stays_in_a_wide_encoding(encoding):
    masked = Secret("n0tAr3alK3y42").mask('"a\\n0tAr3alK3y42"'.encode(encoding))
    assert json.loads(masked.decode(encoding)) == "a\n[REDACTED]**"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("subject", SUBJECTS.values(), ids=SUBJECTS)
async def test_a_utf_16_copy_of_a_transcript_is_redacted(home, start_service, subject, encoding):
    healthy = subject.healthy(Random(0))
    text = "\ufeff" + re.sub(r"\b((?:USER|SAY|OUT)_\w+)", rf"\1 {KEY}", healthy.decode())
    path = subject.place(home.path, healthy)
    times = path.stat()
    path.write_bytes(text.encode(encoding))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))

    done = await redact(await started(start_service, mode="observe"))

    assert done["occurrences"] == text.count(KEY)
    assert path.read_bytes().decode(encoding) == text.replace(KEY, COVERED)
    assert not any(KEY.encode(encoding) in contents(each) for each in home.data.rglob("*.zst"))


@pytest.mark.parametrize("altchars", [None, b"-_"])
@pytest.mark.parametrize("before", ["", "u:", "me::", "user:"])
@pytest.mark.parametrize("secret", [KEY, f"{KEY}x", "p4ss>>>w0rd???~~~Zq"])
def test_base64_still_decodes_and_loses_only_the_secret(secret, before, altchars):
    written = base64.b64encode(f"{before}{secret} after".encode(), altchars)
    decoded = base64.b64decode(Secret(secret).mask(written), altchars, validate=True).decode()
    assert decoded.startswith(before)
    assert decoded.endswith(" after")
    assert decoded[len(before) + 1 : -len(" after") - 1] == "REDACTED]".ljust(len(secret) - 2, "*")


def test_base64_of_a_similar_key_stays():
    assert not Secret(KEY).is_in(base64.b64encode(f"{KEY[:-1]}z".encode()))


async def test_a_basic_authorization_header_is_redacted(home, start_service):
    transcript = leaky()
    transcript.user(f"Authorization: Basic {base64.b64encode(f'{KEY}:'.encode()).decode()}")
    home.write(transcript)
    await redact(await started(start_service))
    assert holders(home.path) == []
