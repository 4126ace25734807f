"""Describes Claude Code's refused request to the fixes that all agents share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import Node
from riffd.agents.claude.edits import Edit, SetValue
from riffd.agents.claude.refusals import Refusal as LoggedRefusal
from riffd.agents.claude.rules._result_placement import replace_with_notes
from riffd.base.text import shown
from riffd.transcript.issues import Finding
from riffd.transcript.refusals import Refusal
from riffd.transcript.refused.request import Change, Holder, Part, PartKind, RefusedRequest, media_part, text_part
from riffd.transcript.values import Json, JsonPath, string_at


def refused_request(conversation: Conversation) -> RefusedRequest | None:
    logged = conversation.refusal
    return None if logged is None or logged.is_cured else _ClaudeRequest(conversation, logged)


class _ClaudeRequest(RefusedRequest):
    def __init__(self, conversation: Conversation, logged: LoggedRefusal) -> None:
        session_id = string_at(conversation.read(logged.node), "sessionId") or ""
        super().__init__(Refusal(logged.node.line, logged.text, is_cured=False), session_id)
        self._conversation, self._error = conversation, logged.node

    def find_parts(self) -> Iterator[Part]:
        for node in (node for node in self._conversation.messages if node.is_sent):
            yield from self._parts_of(node)

    def _parts_of(self, node: Node) -> list[Part]:
        record = self.read(holder := Holder(node, node.line, f"record {shown(node.uuid)}"))
        if (text := string_at(record, *content.CONTENT)) is not None:
            return [text_part(PartKind.PROSE, holder, content.CONTENT, text)]
        return [_part(holder, path, block) for path, block in content.nested_blocks(record)]

    def read(self, holder: Holder) -> Json:
        return self._conversation.read(holder.node)

    def edits(self, changes: Sequence[Change]) -> Iterator[Edit]:
        media = [(part.holder.node, part.path, str(note)) for part, note in changes if part.kind is PartKind.MEDIA]
        yield from (SetValue(p.holder.node, p.path, value) for p, value in changes if p.kind is not PartKind.MEDIA)
        yield from replace_with_notes(self._conversation, media)

    def finding(self, line: int, message: str, summary: str, changes: Sequence[Change]) -> Finding:
        return replace(super().finding(line, message, summary, changes), subject=self._error.uuid)

    def tokens_and_limit(self, estimate: int) -> tuple[int, int]:
        """The last response says how many tokens the API accepted, which also shows the size of the context."""
        since = 0
        for node in reversed(self._conversation.messages):
            if node.is_from_model:
                accepted = content.input_tokens(self._conversation.read(node))
                limit = content.context_window(accepted)
                return max(estimate, limit, accepted + since), limit
            since += sum(part.tokens for part in self._parts_of(node))
        return max(estimate, content.context_window(0)), content.context_window(0)


def _part(holder: Holder, path: JsonPath, block: Json) -> Part:
    kind, is_users_item = block.get("type"), holder.node.type == "user" and isinstance(path[-1], int)
    if kind in ("image", "document"):
        data, is_text = string_at(block, "source", "data") or "", string_at(block, "source", "type") == "text"
        part = text_part(PartKind.MEDIA, holder, path, data) if is_text else media_part(holder, path, f"{kind}/", data)
        return part if is_users_item else replace(part, kind=PartKind.PROSE)
    if kind == "tool_use" and isinstance(block.get("input"), dict):
        return text_part(PartKind.INPUT, holder, (*path, "input"), block["input"])
    key = next((key for key in ("content", "text", "thinking") if string_at(block, key)), "text")
    is_output = is_users_item and (kind == "tool_result" or len(path) > len(content.CONTENT) + 1)
    return text_part(
        PartKind.OUTPUT if is_output else PartKind.PROSE, holder, (*path, key), string_at(block, key) or ""
    )
