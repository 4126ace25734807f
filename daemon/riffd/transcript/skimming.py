"""Reads a title and a project from the start of a file in an unknown format, by the keys that agents tend to use."""

from collections.abc import Iterator
from typing import NamedTuple

from riffd.base.source import Source
from riffd.base.text import encodable, one_line_preview
from riffd.transcript.formats import object_in
from riffd.transcript.summary import Summary
from riffd.transcript.times import parse_time
from riffd.transcript.values import Json

_HEAD_BYTES = 1 << 20
_LINES_READ = 200
_TITLE_CHARACTERS = 120
_SPEAKER_KEYS = ("role", "type", "kind", "speaker", "author", "from", "who")
_USERS, _MODELS = ("user", "human", "prompt"), ("assistant", "model", "gemini")
_TEXT_KEYS = ("text", "content", "message", "parts", "body")
_DIRECTORY_KEYS = ("cwd", "workingDirectory", "working_directory", "projectRoot")
_TIME_KEYS = ("timestamp", "createdAt", "created_at")


class Skimmed(NamedTuple):
    summary: Summary
    """The summary counts no messages, since only the agent's checker can tell what a resume loads."""
    strings: set[str]
    """Every string value that was read, so that a caller can look for the session's id among them."""
    has_records: bool
    has_messages: bool


def skim(source: Source) -> Skimmed:
    head = source.read(0, _HEAD_BYTES)
    records = [object_in(head)]
    if not records[0]:
        records = [record for line in head.split(b"\n", _LINES_READ)[:_LINES_READ] if (record := object_in(line))]
    objects = [each for record in records for each in _objects_in(record)]
    prompts = (one_line_preview(text, _TITLE_CHARACTERS) for text in _texts_by(_USERS, objects))
    summary = Summary(
        title=next((prompt for prompt in prompts if prompt and not prompt.startswith("<")), None),
        project=next((path for path in _values(_DIRECTORY_KEYS, objects) if path.startswith("/")), None),
        started_at=next(filter(parse_time, _values(_TIME_KEYS, objects)), None),
    )
    strings = {value for each in objects for value in each.values() if isinstance(value, str)}
    return Skimmed(summary, strings, bool(records), any(_texts_by(_USERS + _MODELS, objects)))


def _objects_in(value: object) -> Iterator[Json]:
    """Yield every object at any depth, in the order of the file."""
    waiting = [value]
    while waiting:
        if isinstance(each := waiting.pop(), dict):
            yield each
            waiting += reversed(each.values())
        elif isinstance(each, list):
            waiting += reversed(each)


def _values(keys: tuple[str, ...], objects: list[Json]) -> Iterator[str]:
    return (encodable(value) for each in objects for key in keys if isinstance(value := each.get(key), str))


def _texts_by(speakers: tuple[str, ...], objects: list[Json]) -> Iterator[str]:
    for each in objects:
        if any(each.get(key) in speakers for key in _SPEAKER_KEYS):
            yield from _values(_TEXT_KEYS, list(_objects_in(each)))
