"""One page of a conversation, with each result folded into its call."""

import json
from collections.abc import Iterator, Sequence

from riffd.api.results import Page
from riffd.base.source import Source
from riffd.base.text import one_line_preview
from riffd.transcript.agent import Agent
from riffd.transcript.outline import LoadStatus, Outline
from riffd.transcript.records import Block, Call, Pairer, Result, Thinking
from riffd.transcript.times import parse_time
from riffd.transcript.values import string_at

_SPEECH_CHARACTERS = 20_000
_FOLDED_CHARACTERS = 4_000
_GIST_CHARACTERS = 140
_GIST_KEYS = ("command", "cmd", "file_path", "pattern", "path", "url", "query", "description")
_UNREADABLE: Page = {
    "speaker": "client",
    "at": None,
    "branch": None,
    "made_by_riffd": False,
    "blocks": [{"kind": "text", "text": "This line cannot be shown; riffd export has it as it is.", "more": 0}],
}


def record_views(
    agent: Agent,
    source: Source,
    outline: Outline,
    issues: dict[int, list[Page]],
    positions: Sequence[int],
    wanted_line: int,
) -> Iterator[Page]:
    callers = Pairer[tuple[LoadStatus, Page]](1 << 16)
    branch_of = {place.uuid: n for n, branch in enumerate(outline.branches[1:], 2) for place in branch.messages}
    for position in positions:
        place, blocks = outline.places[position], []
        if (record := agent.records.read_record(source.read(place.offset, place.size))) is None:
            yield {
                **_UNREADABLE,
                "line": place.line,
                "standing": place.standing.value,
                "issues": issues.get(position, []),
            }
            continue
        stands_out = position in issues or record.made_by_riffd or place.line == wanted_line
        for block in record.blocks:
            blocks.append(shown := _block_view(block))
            if isinstance(block, Call):
                callers.note(block, (place.standing, shown))
            elif (
                isinstance(block, Result)
                and not stands_out
                and (caller := callers.find(block))
                and caller[0] is place.standing
            ):
                caller[1]["result"] = blocks.pop()
        if blocks or stands_out or not record.is_message:
            yield {
                "line": place.line,
                "speaker": record.speaker,
                "at": record.timestamp if parse_time(record.timestamp) else None,
                "standing": place.standing.value,
                "branch": branch_of.get(place.uuid),
                "made_by_riffd": record.made_by_riffd,
                "issues": issues.get(position, []),
                "blocks": blocks,
            }


def _block_view(block: Block) -> Page:
    match block:
        case Call():
            call = _clipped("call", _arguments_text(block.arguments), _FOLDED_CHARACTERS)
            first = next(filter(None, (string_at(block.arguments, key) for key in _GIST_KEYS)), call["gist"])
            return {
                **call,
                "name": block.name[:_GIST_CHARACTERS],
                "gist": one_line_preview(first, _GIST_CHARACTERS),
                "result": None,
            }
        case Result():
            return {**_clipped("result", block.text, _FOLDED_CHARACTERS), "failed": block.failed}
        case Thinking():
            return _clipped("thinking", block.thought, _FOLDED_CHARACTERS)
    return _clipped("text", block.text.strip("\n"), _SPEECH_CHARACTERS)


def _arguments_text(arguments: object) -> str:
    """Strings are shown as they are, since most are commands or code."""
    named = arguments if isinstance(arguments, dict) else {"input": arguments}
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in named.items()
    )


def _clipped(kind: str, text: str, limit: int) -> Page:
    return {
        "kind": kind,
        "text": text[:limit],
        "gist": one_line_preview(text, _GIST_CHARACTERS),
        "more": max(0, len(text) - limit),
    }
