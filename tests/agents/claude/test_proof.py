"""Only a file that is provably a transcript is repaired."""

import codecs

import pytest

from tests.builder import SESSION, line_of, turns
from tests.judging import fixed, report, rules_in

METADATA = [
    {"type": "summary", "summary": "s", "leafUuid": "elsewhere"},
    {"type": "tag", "tag": "t", "sessionId": SESSION},
    {"type": "mode", "mode": "normal", "sessionId": SESSION},
]
LOOKALIKES = [{"type": kind} for kind in ("summary", "tag", "mode")] + [{"type": "x", "uuid": "1", "parentUuid": None}]
OTHER_FILES = {
    "torn rows": b'{"step":1}\n{"step":2,"lo\n',
    "glued rows": b'{"step":1}{"step":2}\n',
    "typed rows": b'{"type":"click","sessionId":"s"}\n' * 3 + b"\0\n",
    "prose": b"some notes\n",
}


@pytest.mark.parametrize("other", OTHER_FILES)
@pytest.mark.parametrize("stray", [*METADATA, *LOOKALIKES, turns(1).records[0]])
def test_one_line_does_not_make_another_file_editable(stray, other):
    for data in (line_of(stray) + OTHER_FILES[other], OTHER_FILES[other] + line_of(stray)):
        assert report(data).foreign is not None
        assert fixed(data, unsafe=True) == data


@pytest.mark.parametrize("record", LOOKALIKES)
def test_rows_that_only_share_a_type_name_keep_their_byte_order_mark(record):
    data = codecs.BOM_UTF8 + line_of(record) * 3
    assert fixed(data, unsafe=True) == data


def test_a_few_records_quoted_in_a_log_do_not_make_it_editable():
    data = OTHER_FILES["torn rows"] * 10 + bytes(turns(1))
    assert fixed(data, unsafe=True) == data


@pytest.mark.parametrize("record", [*METADATA, turns(1).records[0]])
def test_a_transcript_of_one_record_is_still_repaired(record):
    data = line_of(record) + b'{"parentUuid":"to'
    assert rules_in(data) == ["unreadable-line"]
    assert rules_in(fixed(data)) == []


def test_a_transcript_that_a_program_logged_into_is_still_repaired():
    data = bytes(turns(1)) + b"a line of some log\n" * 100
    assert len(rules_in(data)) == 100
    assert rules_in(fixed(data)) == []
