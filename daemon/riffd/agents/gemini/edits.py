"""The edits that Gemini CLI's fixes consist of. They are appended to a log, while a JSON document is rewritten."""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from riffd.agents.gemini.log import OperationLog
from riffd.base.source import Source
from riffd.base.text import common_affix_lengths
from riffd.transcript.splices import Splice
from riffd.transcript.values import Json, parse, serialise


class Write(NamedTuple):
    """Write a record. A message whose id already exists keeps its position."""

    record: Json


class Remove(NamedTuple):
    ids: Sequence[str]


class Move(NamedTuple):
    ids: Sequence[str]
    after_ids: Collection[str]
    """The messages go right after the last of these ids that is present, or to the start if none is."""


Edit = Write | Remove | Move | Splice


def splices_for(log: OperationLog, source: Source, edits: Iterable[Edit]) -> list[Splice]:
    edits = list(edits)
    if not edits or isinstance(edits[0], Splice):
        return [edit for edit in edits if isinstance(edit, Splice)]
    written = [edit.record for edit in edits if isinstance(edit, Write)]
    removed = dict.fromkeys(each for edit in edits if isinstance(edit, Remove) for each in edit.ids)
    ids = dict.fromkeys([*log.current, *(record["id"] for record in written if "id" in record)])
    wanted = as_written = [each for each in ids if each not in removed]
    for move in (edit for edit in edits if isinstance(edit, Move)):
        moved = dict.fromkeys(each for each in move.ids if each not in removed)
        rest = [each for each in wanted if each not in moved]
        at = max((index for index, each in enumerate(rest, 1) if each in move.after_ids), default=0)
        wanted = [*rest[:at], *moved, *rest[at:]]
    if log.splitter is not None:
        return [_rewritten(source, written, wanted)]
    patch = {"removeIds": list(removed), "orderIds": wanted[common_affix_lengths(wanted, as_written)[0] :]}
    if patch := {name: listed for name, listed in patch.items() if listed}:
        written.append({"$patch": patch})
    return [appended(source, written)]


def appended(source: Source, records: Iterable[Json]) -> Splice:
    start = b"" if source.read(max(0, source.size - 1), 1) in (b"", b"\n") else b"\n"
    return Splice(source.size, 0, start + b"".join(serialise(record).encode() + b"\n" for record in records))


def _rewritten(source: Source, written: list[Json], order: list[str]) -> Splice:
    document = parse(old := source.read(0, source.size))
    messages = {message["id"]: message for message in (*document["messages"], *written)}
    document["messages"] = [messages[each] for each in order]
    new = json.dumps(document, indent=2, ensure_ascii=False).encode(errors="backslashreplace")
    return Splice(0, len(old), new)
