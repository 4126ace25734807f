"""Describes Codex's refused request to the fixes that all agents share."""

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.decoding import OUTPUTS
from riffd.agents.codex.edits import Edit, set_field
from riffd.agents.codex.rollout import is_from_model
from riffd.transcript.refusals import Refusal
from riffd.transcript.refused.request import Change, Holder, Part, PartKind, RefusedRequest, media_part, text_part
from riffd.transcript.values import Json, string_at

_DATA_URL = re.compile(r"data:([\w.+/-]*);base64,")


def refused_request(conversation: Conversation) -> RefusedRequest | None:
    refusal = conversation.refusal
    return None if refusal is None or refusal.is_cured else _CodexRequest(conversation, refusal)


class _CodexRequest(RefusedRequest):
    """A fork's inherited items are in another file, so they are not among the parts."""

    usual_context_tokens = 258_400

    def __init__(self, conversation: Conversation, refusal: Refusal) -> None:
        super().__init__(refusal, string_at(conversation.header, "id") or "")
        self._conversation = conversation

    def find_parts(self) -> Iterator[Part]:
        items = self._conversation.items
        answered = max((index for index, item in enumerate(items) if is_from_model(item.kind, item.role)), default=-1)
        for index, item in enumerate(items):
            holder = Holder(item, item.span.line, f"line {item.span.line}", index > answered)
            content = self._conversation.content(item)
            if key := next((key for key in ("arguments", "input") if string_at(content, key)), None):
                yield text_part(PartKind.INPUT, holder, (key,), content[key])
            elif item.kind in OUTPUTS:
                yield from _parts_in(holder, "output", content.get("output"), PartKind.OUTPUT)
            else:
                yield from _parts_in(holder, "content", content.get("content"), PartKind.PROSE)

    def read(self, holder: Holder) -> Json:
        return deepcopy(self._conversation.content(holder.node))

    def edits(self, changes: Sequence[Change]) -> Iterator[Edit]:
        keys = {id(part.holder.node): str(part.path[0]) for part, _ in changes}
        for holder, item in self.changed_messages(changes, _text_block):
            key = keys[id(holder.node)]
            yield set_field(holder.node, key, item[key])


def _parts_in(holder: Holder, key: str, value: object, kind: PartKind) -> Iterator[Part]:
    if isinstance(value, str):
        yield text_part(kind, holder, (key,), value)
    for index, part in enumerate(value if isinstance(value, list) else ()):
        if match := _DATA_URL.match(string_at(part, "image_url") or ""):
            yield media_part(holder, (key, index), match[1], part["image_url"][match.end() :])
        elif (text := string_at(part, "text")) is not None:
            yield text_part(kind, holder, (key, index, "text"), text)


def _text_block(holder: Holder, text: str) -> Json:
    return {"type": "output_text" if holder.node.role == "assistant" else "input_text", "text": text}
