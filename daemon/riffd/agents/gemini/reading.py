"""Converts messages to riffd's common `Record`, and yields each once however often it was written."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import msgspec
from msgspec.structs import replace

from riffd.agents.gemini.conversation import records_hidden_in
from riffd.agents.gemini.decoding import ACKNOWLEDGEMENT, CONTEXTS, INTERRUPTION
from riffd.agents.gemini.document import DocumentSplitter, opens_document
from riffd.transcript.carried_over import NOTE_TAG
from riffd.transcript.reading import Notice, RecordRead, RecordReader, Records
from riffd.transcript.records import NO_MODEL, RIFFD_LABEL, Block, Call, Other, Record, Result, Text, Thinking
from riffd.transcript.values import Json, parse_encodable, serialise, string_at, value_at

PROMPT_LABEL = f"{RIFFD_LABEL} the user's prompt follows]\n"
_WORKSPACE = re.compile(r"\*\*Workspace Directories:\*\*\n +- (/.*)|I'm currently working in the directory: (/.*)")
_SUMMARY = re.compile(r"<state_snapshot>.*</state_snapshot>\W*\Z", re.DOTALL)
_FROM_CLIENT = ("System: Please continue.", "Please continue.")
EDITOR_CONTEXT = (
    "Here is the user's editor context as a JSON object.",
    "Here is a summary of changes in the user's editor context",
)
_ATTACHED = "\n--- Content from referenced files ---"


def parts_of(content: object) -> list[Any]:
    parts = content if isinstance(content, list) else [content] if content else []
    return [{"text": part} if isinstance(part, str) else part for part in parts]


def text_of(message: Json) -> str:
    return "".join(string_at(part, "text") or "" for part in parts_of(message.get("content")))


def workspace_in(context: Json) -> str | None:
    match = _WORKSPACE.search(text_of(context))
    return match and (match[1] or match[2]).encode(errors="replace").decode()


def read_record(line: bytes, value: object = None) -> Record | None:
    """Read one message, or read the results in a message's `toolCalls` array."""
    value = _parse(line) if value is None else value
    return _results_in(value, "", None) if isinstance(value, list) else record_of(value)


def _parse(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        try:
            return parse_encodable(line)
        except (ValueError, RecursionError):
            return None


def record_of(message: Any) -> Record | None:
    """Return None for a notice, and for the context message that the client regenerates at each start."""
    if (uuid := string_at(message, "id")) is None or message.get("type") not in ("user", "gemini"):
        return None
    parts, time = parts_of(message.get("content")), string_at(message, "timestamp")
    blocks = [block for block in map(_block, parts) if block is not None]
    made_by_riffd = "riffd" in message
    if message["type"] == "user":
        if (text := text_of(message)).lstrip().startswith(CONTEXTS):
            return None
        is_summary = "<state_snapshot>" in text and _SUMMARY.search(text) is not None
        is_from_client = is_summary or text in _FROM_CLIENT
        if not is_from_client and not any(type(block) is Result for block in blocks):
            own = next((n for n, block in enumerate(blocks) if block.text.startswith(_ATTACHED)), len(blocks))
            blocks[:own] = [_as_typed(block) for block in blocks[:own]]
        return Record(uuid, None, "user", blocks, time, is_from_client=is_from_client, is_summary=is_summary)
    thoughts = [
        " ".join(filter(None, (string_at(t, "subject"), string_at(t, "description"))))
        for t in _list_at(message, "thoughts")
    ]
    if not any(type(block) is Thinking for block in blocks):
        blocks[:0] = map(Thinking, thoughts)
    if not any(type(block) is Call for block in blocks):
        blocks += map(_call, _list_at(message, "toolCalls"))
    model = string_at(message, "model") or (NO_MODEL if isinstance(message.get("content"), list) else None)
    return Record(uuid, None, "assistant", blocks, time, uuid, model, made_by_riffd=made_by_riffd)


def _as_typed(block: Block) -> Block:
    is_typed = type(block) is Text and not block.text.startswith((*EDITOR_CONTEXT, RIFFD_LABEL, f"<{NOTE_TAG}>"))
    return Text(block.text, True) if is_typed else block


def _list_at(holder: object, key: str) -> list[Any]:
    return found if isinstance(found := value_at(holder, key), list) else []


def _block(part: object) -> Block | None:
    if not isinstance(part, dict):
        return None
    if isinstance(text := part.get("text"), str):
        return Thinking(text) if part.get("thought") else Text(text) if text and text != PROMPT_LABEL else None
    if "functionCall" in part:
        return _call(part["functionCall"])
    if "functionResponse" in part:
        response = value_at(part, "functionResponse", "response")
        error = value_at(response, "error")
        output = error or value_at(response, "output")
        text = output if isinstance(output, str) else serialise(response)
        return Result(string_at(part, "functionResponse", "id") or "", text, bool(error))
    media = string_at(part, "inlineData", "mimeType") or string_at(part, "fileData", "mimeType")
    return Other(f"[{media.partition('/')[0] if media else next(iter(part), '')}]")


def _call(call: object) -> Call:
    name, arguments = string_at(call, "name") or "", value_at(call, "args")
    return Call(string_at(call, "id") or "", name, arguments, f"{name} {serialise(arguments)}")


def _results_in(calls: list[Any], uuid: str, time: str | None) -> Record | None:
    blocks = (_block(part) for call in calls for part in parts_of(value_at(call, "result")))
    results = {block.call_id: block for block in blocks if type(block) is Result}
    time = string_at(calls, len(calls) - 1, "timestamp") or time if results else None
    return Record(f"{uuid}_response", None, "user", list(results.values()), time) if results else None


def _block_hash(block: Block) -> int:
    if type(block) is Result:
        return hash((block.call_id, block.text))
    return hash((block.id,) if type(block) is Call else block.thought if type(block) is Thinking else block.text)


class _KnownRecord(msgspec.Struct, gc=False):
    key: int
    """It is negative for a copy of earlier records."""
    line: int
    parent: str | None
    block_hashes: tuple[int, ...] = ()


class MessageReader:
    """Deduplicates messages: a response is rewritten as it gains calls and results, and a compression copies turns."""

    def __init__(self) -> None:
        self._splitter: DocumentSplitter | None = None
        self._known: dict[str, _KnownRecord] = {}
        self._seen_blocks: set[int] = set()
        self._answered: set[str] = set()
        self._result_holders: dict[str, str] = {}
        """Maps a call to the record built from `toolCalls` that holds its result, until a real message holds it."""
        self._order: dict[str, None] = {}
        self._directory: str | None = None
        self._is_copying = False

    def __call__(self, line: bytes, offset: int, number: int, value: object = None, /) -> Sequence[RecordRead]:
        if self._splitter is not None:
            found = self._splitter.take(line[:-1], offset, number) if line.endswith(b"\n") else None
            return list(self._take(_parse(found[2]), found[0], found[1])) if found else ()
        if line.startswith(b'{"$set":{"lastUpdated"') and len(line) <= 53:
            return ()
        if value is not None or (value := _parse(line)) is not None:
            messages = list(self._messages_in(value))
        elif not self._known and line.endswith(b"\n") and opens_document(line):
            self._splitter, messages = DocumentSplitter(), []
        else:
            messages = [
                each
                for piece in records_hidden_in(line)
                for each in self._messages_in(_parse(serialise(piece.value).encode()))
            ]
        reads = [read for n, each in enumerate(messages) for read in self._take(each, offset + 2 * n, number)]
        self._is_copying &= len(messages) == 1
        return reads

    def _messages_in(self, value: object) -> list[Any]:
        if (target := string_at(value, "$rewindTo")) is not None:
            while target in self._order:
                self._order.popitem()
        for each in _list_at(value_at(value, "$patch"), "removeIds"):
            self._order.pop(str(each), None)
        if string_at(value, "id") is not None:
            return [value]
        return _list_at(value_at(value, "$set") or value, "messages")

    def _take(self, message: Any, key: int, line: int) -> Iterator[RecordRead]:
        if (record := record_of(message)) is None:
            if value_at(message, "type") == "user":
                self._directory = self._directory or workspace_in(message)
            return
        if record.uuid not in self._known and self._is_copy(record):
            self._known[record.uuid] = _KnownRecord(-1, line, None)
            return
        yield from self._put(record, key, line)
        self._answered.update(result.call_id for result in record.results)
        calls = [call for call in _list_at(message, "toolCalls") if string_at(call, "id") not in self._answered]
        if results := _results_in(calls, record.uuid, record.timestamp):
            yield from self._put(results, key + 1, line)
            self._result_holders.update((result.call_id, results.uuid) for result in results.results)

    def _is_copy(self, record: Record) -> bool:
        hashes = set(map(_block_hash, record.blocks))
        is_repeat = bool(hashes) and hashes <= self._seen_blocks
        if record.results:
            return is_repeat and all(result.call_id in self._answered for result in record.results)
        if record.role == "user":
            self._is_copying |= record.is_summary
            return is_repeat and self._is_copying
        if record.model != NO_MODEL:
            self._is_copying = False
            return False
        if record.text == INTERRUPTION:
            return is_repeat and self._is_copying
        self._is_copying |= is_repeat
        return is_repeat and record.text != ACKNOWLEDGEMENT

    def _put(self, record: Record, key: int, line: int) -> Iterator[RecordRead]:
        hashes = list(map(_block_hash, record.blocks))
        holders = [
            self._result_holders.pop(each.call_id) for each in record.results if each.call_id in self._result_holders
        ]
        known = self._known.get(record.uuid)
        if is_taking_over := known is None and bool(holders):
            known = self._known[holders[0]]
            self._order.pop(holders[0], None)
        first = known or _KnownRecord(key, line, next(reversed(self._order), None))
        key, line, parent, before = first.key, first.line, first.parent, set(first.block_hashes)
        fresh = [block for block, block_hash in zip(record.blocks, hashes, strict=True) if block_hash not in before]
        if key < 0 or (known is not None and not fresh and not is_taking_over):
            return
        self._known[record.uuid] = _KnownRecord(key, line, parent, tuple(before.union(hashes)))
        self._seen_blocks.update(hashes)
        self._order[record.uuid] = None
        record = replace(record, parent=parent, directory=self._directory)
        news = replace(record, uuid=f"{record.uuid}#{len(before)}", parent=record.uuid, blocks=fresh) if fresh else None
        yield RecordRead(key, line, record, record if known is None else news)


class GeminiRecords(Records):
    read_record = staticmethod(read_record)
    unsearched_fields: ClassVar = {"resultDisplay": frozenset({"originalContent", "newContent"})}

    def reader(self) -> RecordReader:
        return MessageReader()

    def notice_of(self, text: str) -> Notice | None:
        return Notice("Editor context", text) if text.startswith(EDITOR_CONTEXT) else None
