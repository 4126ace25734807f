"""Reads the rollouts of Codex's first versions, which have a bare header and then one bare item on each line.

Current clients do not load them, so riffd neither checks nor edits them.
"""

import re
from collections.abc import Iterator
from itertools import islice

from riffd.agents.codex.reading import read_record
from riffd.agents.codex.rollout import Rollout
from riffd.base.source import Source, lines
from riffd.base.text import encodable, one_line_preview
from riffd.transcript.formats import object_in
from riffd.transcript.outline import Branch, LoadStatus, MessagePosition, Outline
from riffd.transcript.records import Record
from riffd.transcript.skimming import skim
from riffd.transcript.summary import Summary
from riffd.transcript.values import string_at

_TITLE_CHARACTERS = 120
_PREVIEW_CHARACTERS = 80
_RECORDS_TRIED = 50
_DIRECTORY = re.compile(
    r"\s*<environment_context>.*?(?:<cwd>|Current working directory: )\s*([^\n<]*[^\s<])", re.DOTALL
)


def summarise(rollout: Rollout, source: Source) -> Summary:
    header = object_in(next(lines(source))[1])
    prompts = (record.typed_text for _, record in islice(_records(source), _RECORDS_TRIED))
    project = project_in(source)
    return Summary(
        lines=rollout.lines,
        messages=len(rollout.message_ids),
        session_id=encodable(string_at(header, "id") or "") or None,
        title=next(filter(None, (one_line_preview(prompt, _TITLE_CHARACTERS) for prompt in prompts)), None),
        project=project,
        last_directory=project,
        started_at=encodable(string_at(header, "timestamp") or "") or None,
    )


def project_in(source: Source) -> str | None:
    """The working directory that the client told the model, or else the one that a field names."""
    for _, record in islice(_records(source), _RECORDS_TRIED):
        for block in record.blocks if record.role == "user" and not record.results else ():
            if match := _DIRECTORY.match(block.text):
                return match[1]
    return skim(source).summary.project


def outline_of(source: Source) -> Outline:
    places, prompts = [], list[str]()
    for place, record in _records(source):
        places.append(place)
        if record.typed_text:
            prompts[1:] = [one_line_preview(record.typed_text, _PREVIEW_CHARACTERS)]
    first, last = (prompts[0], prompts[-1]) if prompts else ("", "")
    return Outline(places, places, [Branch("", places, first, last)] if places else [])


def _records(source: Source) -> Iterator[tuple[MessagePosition, Record]]:
    for number, (offset, line) in enumerate(lines(source), 1):
        if (record := read_record(line)) is not None and record.is_message:
            yield (
                MessagePosition(record.uuid, record.role, number, offset, len(line.rstrip(b"\n")), LoadStatus.LOADED),
                record,
            )
