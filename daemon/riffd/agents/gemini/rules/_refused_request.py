"""Describes Gemini CLI's refused request to the fixes that all agents share."""

from collections.abc import Collection, Iterator, Sequence

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import FROM_CLIENT, MODEL
from riffd.agents.gemini.edits import Edit, Write
from riffd.agents.gemini.refusals import final_refusal
from riffd.base.text import shown
from riffd.transcript.refusals import Refusal
from riffd.transcript.refused.request import Change, Holder, Part, PartKind, RefusedRequest, media_part, text_part
from riffd.transcript.values import Json, JsonPath, string_at, value_at


def refused_request(conversation: Conversation) -> RefusedRequest | None:
    logged = final_refusal(conversation)
    return None if logged is None or logged.refusal.is_cured else GeminiRequest(conversation, logged.refusal)


class GeminiRequest(RefusedRequest):
    usual_context_tokens = 1 << 20

    def __init__(self, conversation: Conversation, refusal: Refusal) -> None:
        super().__init__(refusal, conversation.metadata.session_id or "")
        self._conversation = conversation

    def find_parts(self) -> Iterator[Part]:
        nodes = self._conversation.order
        responses = (index for index, node in enumerate(nodes) if node.flags & (MODEL | FROM_CLIENT) == MODEL)
        last_response, answered = max(responses, default=0), {call for node in nodes for call in node.results}
        for index, node in enumerate(nodes):
            message = self.read(holder := Holder(node, node.line, f"message {shown(node.id)}", index >= last_response))
            own = list(_parts_in(holder, ("content",), message.get("content"), is_result=bool(node.results)))
            yield from own
            yield from _listed_parts(holder, message, answered, any(part.kind is PartKind.INPUT for part in own))

    def read(self, holder: Holder) -> Json:
        return self._conversation.read(holder.node)

    def edits(self, changes: Sequence[Change]) -> Iterator[Edit]:
        for _, message in self.changed_messages(changes, lambda _, text: {"text": text}):
            for parts in (message.get("content"), *(value_at(call, "result") for call in _calls_in(message))):
                if isinstance(parts, list):
                    parts += [note for part in parts for note in _take_notes(part)]
            yield Write(message)


def _calls_in(message: Json) -> list[object]:
    return calls if isinstance(calls := message.get("toolCalls"), list) else []


def _listed_parts(holder: Holder, message: Json, answered: Collection[str | None], has_calls: bool) -> Iterator[Part]:
    """The client sends a call or a result from `toolCalls` only if no message has it in its content."""
    for index, call in enumerate(_calls_in(message)):
        if not has_calls and (arguments := value_at(call, "args")) is not None:
            yield text_part(PartKind.INPUT, holder, ("toolCalls", index, "args"), arguments)
        if string_at(call, "id") not in answered:
            yield from _parts_in(holder, ("toolCalls", index, "result"), value_at(call, "result"), is_result=True)


def _parts_in(holder: Holder, path: JsonPath, value: object, *, is_result: bool) -> Iterator[Part]:
    text_kind = PartKind.OUTPUT if is_result else PartKind.PROSE
    match value:
        case str(text):
            yield text_part(text_kind, holder, path, text)
        case list(parts):
            for index, part in enumerate(parts):
                yield from _parts_in(holder, (*path, index), part, is_result=is_result)
        case {"text": str(text)}:
            yield text_part(text_kind, holder, (*path, "text"), text)
        case {"inlineData": media} if isinstance(path[-1], int):
            yield media_part(holder, path, string_at(media, "mimeType") or "", string_at(media, "data") or "")
        case {"functionCall": {"args": arguments}}:
            yield text_part(PartKind.INPUT, holder, (*path, "functionCall", "args"), arguments)
        case {"functionResponse": dict(result)}:
            for name, output in response.items() if isinstance(response := result.get("response"), dict) else ():
                yield text_part(PartKind.OUTPUT, holder, (*path, "functionResponse", "response", name), output)
            yield from _parts_in(holder, (*path, "functionResponse", "parts"), result.get("parts"), is_result=True)


def _take_notes(part: object) -> list[Json]:
    """Take the notes out of a result's own `parts`, where the API accepts only media."""
    result = value_at(part, "functionResponse")
    if not isinstance(inner := value_at(result, "parts"), list):
        return []
    notes = [each for each in inner if string_at(each, "text") is not None]
    result["parts"] = [each for each in inner if each not in notes]
    if not result["parts"]:
        del result["parts"]
    return notes
