"""The shared Claude Code transcripts: their assistant texts, and what the detector makes of them."""

import json

from riffd.agents.claude.reading import read_record
from riffd.transcript.passages.records import RecordRepeats
from tests.home import PUBLIC

SHARED = PUBLIC.parent


def read_records(path):
    for line in path.read_bytes().split(b"\n"):
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if record.get("type") in ("user", "assistant"):
            yield record


def blocks_of(record, kind):
    content = record["message"]["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [block for block in blocks if block["type"] == kind]


def assistant_texts(folder):
    records = (record for path in sorted(folder.rglob("*.jsonl")) for record in read_records(path))
    return [block["text"] for record in records if record["type"] == "assistant" for block in blocks_of(record, "text")]


def detector_steps(path):
    """One transcript's user and assistant records."""
    return (each for each in map(read_record, path.read_bytes().split(b"\n")) if each and each.is_message)


def findings_in(records):
    reader = RecordRepeats()
    return [finding for record in records for finding in reader.take(record)[1]]
