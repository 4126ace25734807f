import json

import pytest

from tests.builder import broken_chain, line_of
from tests.judging import fixed, report

RECORDS = broken_chain().records


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("".join(json.dumps(record, indent=2) + "\n" for record in RECORDS).encode(), "pretty-printed"),
        (json.dumps(RECORDS, indent=2).encode(), "pretty-printed"),
        (b"[\n" + b",".join(map(line_of, RECORDS)) + b"]\n", "array"),
        (bytes(broken_chain()).decode().encode("utf-16"), "UTF-16"),
        (bytes(broken_chain()).decode().encode("utf-16-be"), "UTF-16"),
        (b'{"timestamp":"t","type":"session_meta","payload":{}}\n{"type":"response_item"\n', "Codex"),
        (b'{"type":"session","id":"1"}\n{"type":"message","id":"2","parentId":"9"}\n', "pi or OpenClaw"),
        (b'{"sessionId":"s","projectHash":"h"}\n{"id":"1","type":"user","content":"hi"}\n', "Gemini"),
        (b'{"uuid":"1","type":"user","name":"a row of some table"}\n{"torn\n', "no Claude Code record"),
        (b"\0" * 5000, "NUL bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_transcript_is_named_and_never_repaired(data, cause):
    assert cause in report(data).foreign
    assert report(data).issues == ()
    assert fixed(data, unsafe=True) == data
