import html
import json
import re
from urllib.parse import quote

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from riffd.base.errors import RiffdError
from riffd.base.source import BytesSource
from riffd.transcript.secret import Secret
from riffd.transcript.splices import Patched
from tests.builder import line_of, text, thinking
from tests.features.erase.searching import COVERED, KEY

AWKWARD = 'p4ss"w\\\\ord/é\t😀<&>9z'
PEM = (
    "-----BEGIN MADE UP KEY-----\n"
    + "\n".join(letter + "Qm2Xv9Lp4R/t8Zw1Nc6Hb3Jd5+" * 2 for letter in "abc")
    + "\nZz=="
)

SPELLINGS = {
    "plain": lambda value: json.dumps(value, ensure_ascii=False),
    "ascii": json.dumps,
    "slashes": lambda value: json.dumps(value).replace("/", "\\/"),
    "html": lambda value: json.dumps(value).replace("<", "\\u003C").replace("&", "\\u0026"),
    "every character": lambda value: '"\\u' + value.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u") + '"',
}


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("secret", [KEY, AWKWARD, PEM], ids=["key", "awkward", "lines"])
def test_it_is_covered_in_json_inside_json(secret, spelling, depth):
    written = SPELLINGS[spelling](f'say "{secret}"\\\n')
    for _ in range(depth - 1):
        written = json.dumps(written)
    value = Secret(secret).mask(written.encode())
    assert len(value) == len(written.encode())
    for _ in range(depth):
        value = json.loads(value)
    assert value.replace("*", "") == 'say "[REDACTED]"\\\n'


@pytest.mark.parametrize("written", [quote(AWKWARD, safe=""), AWKWARD, 'p4ss"w\\\\ord/e\u0301\t😀<&>9z'])
def test_it_is_covered_in_a_url_and_in_plain_text(written):
    assert Secret(AWKWARD).mask_text(f"a {written} b").replace("*", "") == "a [REDACTED] b"


@pytest.mark.parametrize("escape", [html.escape, re.escape, lambda value: value.replace("$", "\\$")])
def test_it_is_covered_between_tags_in_a_pattern_and_for_a_shell(escape):
    password = "$4ss<&>w0rd'z.Q"
    covered = Secret(password).mask_text(json.dumps(f"a {escape(password)} b"))
    assert json.loads(covered).replace("*", "") == "a [REDACTED] b"


@pytest.mark.parametrize("line_end", ["\r\n", "\n    "])
def test_the_lines_of_a_key_are_covered_between_line_numbers(line_end):
    listing = "".join(f"{number}\t{line}\r\n" for number, line in enumerate(PEM.split("\n")))
    assert "Qm2X" not in Secret(PEM.replace("\n", line_end)).mask_text(listing)


def test_its_start_is_covered_where_a_client_has_cut_it_short():
    assert Secret(KEY).mask_text(f"{KEY[:20]}… {KEY[:20]}x") == f"{COVERED[:20]}… {KEY[:20]}x"


def test_a_placeholder_that_starts_like_it_stays():
    assert not Secret(f"Authorization: Bearer {KEY}").is_in(b"Authorization: Bearer ...")


def test_an_escape_that_ends_in_its_first_letter_stays():
    assert json.loads(Secret("n0tAr3alK3y42").mask(b'"a\\n0tAr3alK3y42"')) == "a\n[REDACTED]**"


@pytest.mark.parametrize("typed", [f"{KEY}\n", f"\ufeff{KEY}\r\n", f' "{KEY}" ', f"\n\n'{KEY}'\n"])
def test_it_is_taken_as_people_paste_it(typed):
    assert Secret(typed).text == KEY


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("\n", "no secret"),
        ("hunter2", "too short"),
        ("abababababab", "too short"),
        ("Assistant", "common word"),
        ("tool_use_id", "common word"),
        ("[REDACTED]***", "secret's place"),
        ("k3y" * 6000, "longer than"),
        ("bad\udcffbytes1234", "not UTF-8"),
    ],
)
def test_what_would_shred_transcripts_is_refused(typed, cause):
    with pytest.raises(RiffdError, match=cause):
        Secret(typed)


def test_a_signed_thinking_block_that_holds_it_goes_whole():
    line = line_of({"content": [thinking(f'use "{KEY}" {{}} {KEY}'), thinking("other"), text(KEY)]})
    covered = Secret(KEY).mask(line)
    assert json.loads(covered)["content"] == [text("[REDACTED thinking]"), thinking("other"), text(COVERED)]
    assert len(covered) == len(line)


@given(st.lists(st.sampled_from([PEM, PEM[:40], PEM[30:], "\n", "x", "\n\n"]), max_size=8), st.integers(1, 90))
def test_any_split_of_the_bytes_gives_the_same(parts, size):
    data, secret = "".join(parts).encode(), Secret(PEM)
    splices = list(secret.splices(data[start : start + size] for start in range(0, len(data), size)))
    assert Patched(BytesSource(data), splices).read(0, len(data)) == secret.mask(data)


@given(
    st.text('ab1nu"\\/\n é$&', min_size=4, max_size=12),
    st.text('n"\\/\n ', max_size=4),
    st.text('n"\\/\n ', max_size=4),
)
def test_json_stays_valid_and_loses_the_secret(middle, before, after):
    secret = f"t7Q{middle}X9z"
    assume(len(secret) >= 8)
    value = json.loads(Secret(secret).mask(json.dumps(before + secret + after).encode()))
    assert secret not in value
    assert value.startswith(before)
    assert value.endswith(after)
