"""Describes pi's refused request to the fixes that all agents share."""

from collections.abc import Iterator, Sequence

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import Edit, SetField
from riffd.agents.pi.nodes import FAILED, RESPONSE, RESULT, content_path
from riffd.base.text import shown
from riffd.transcript.refusals import Refusal
from riffd.transcript.refused.request import Change, Holder, Part, PartKind, RefusedRequest, media_part, text_part
from riffd.transcript.values import Json, JsonPath, string_at, value_at

_SHELL_OUTPUT = ("message", "output")


def refused_request(conversation: Conversation) -> RefusedRequest | None:
    refusal = conversation.refusal
    return None if refusal is None or refusal.is_cured else _PiRequest(conversation, refusal)


class _PiRequest(RefusedRequest):
    def __init__(self, conversation: Conversation, refusal: Refusal) -> None:
        header = conversation.session.header
        super().__init__(refusal, header.fields["id"] if header else "")
        self._conversation = conversation

    def find_parts(self) -> Iterator[Part]:
        session = self._conversation.session
        # The content of a message that is not current is in a later `context_edit`, not in its own line.
        sent = [node for node in self._conversation.messages if not node.flags & FAILED and session.is_current(node)]
        answered = max((index for index, node in enumerate(sent) if node.role is RESPONSE), default=-1)
        for index, node in enumerate(sent):
            label = f"record {shown(node.id)}" if session.version > 1 else f"line {node.line}"
            record = self.read(holder := Holder(node, node.line, label, index > answered))
            if not (path := content_path(record)):
                kind = PartKind.OUTPUT if string_at(record, *_SHELL_OUTPUT) else PartKind.PROSE
                yield text_part(kind, holder, _SHELL_OUTPUT, string_at(record, *_SHELL_OUTPUT) or record)
            elif isinstance(content := value_at(record, *path), list):
                yield from (_part(holder, (*path, position), block) for position, block in enumerate(content))
            else:
                yield text_part(PartKind.PROSE, holder, path, content)

    def read(self, holder: Holder) -> Json:
        return self._conversation.read(holder.node)

    def edits(self, changes: Sequence[Change]) -> Iterator[Edit]:
        for holder, record in self.changed_messages(changes, lambda _, text: {"type": "text", "text": text}):
            path = content_path(record) or _SHELL_OUTPUT
            yield SetField(holder.node, path, value_at(record, *path))


def _part(holder: Holder, path: JsonPath, block: object) -> Part:
    match block:
        case {"type": "image"}:
            return media_part(holder, path, string_at(block, "mimeType") or "image/", string_at(block, "data") or "")
        case {"type": "toolCall", "arguments": arguments}:
            return text_part(PartKind.INPUT, holder, (*path, "arguments"), arguments)
        case {"type": "text", "text": str(text)} if holder.node.role is RESULT:
            return text_part(PartKind.OUTPUT, holder, (*path, "text"), text)
    return text_part(PartKind.PROSE, holder, path, string_at(block, "text") or string_at(block, "thinking") or "")
