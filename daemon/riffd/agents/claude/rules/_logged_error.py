"""Shared by the rules that act only when the conversation ends in an API error that proves the fault.

These rules use the block positions in that error. Other fixes shift those positions, so these rules run early.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import RIFFD_KEY, Node
from riffd.agents.claude.edits import Edit, ReplaceItem, SetValue
from riffd.agents.claude.refusals import mark_cured
from riffd.transcript.issues import Finding, Fix, Risk
from riffd.transcript.values import Json, JsonPath, serialise, string_at, value_at

_POSITION = re.compile(r"messages\.(\d+)\.content\.(\d+)")
_ENCRYPTED = re.compile(r'"encrypted_\w+":"[^"]*",?')


@dataclass(frozen=True, slots=True)
class LocatedBlock:
    """A content block, with its path in its record and its position in the API request."""

    node: Node
    path: JsonPath
    type: str
    size: int
    turn: int
    position: int


@dataclass(frozen=True, slots=True)
class LoggedError:
    conversation: Conversation
    node: Node
    text: str

    def blocks(self, wanted: Callable[[Json], bool]) -> list[LocatedBlock]:
        """Return the wanted blocks of the refused request. Consecutive messages of one role are one turn to the API."""
        found = []
        turn, role, earlier_blocks = -1, None, 0
        for node in (node for node in self.conversation.messages if node.is_sent):
            if node.type != role:
                turn, role, earlier_blocks = turn + 1, node.type, 0
            record = self.conversation.read(node)
            for path, block in content.nested_blocks(record):
                if wanted(block) and isinstance(index := path[2:3] and path[2], int):
                    size = len(string_at(block, "source", "data") or "")
                    found.append(LocatedBlock(node, path, str(block.get("type")), size, turn, earlier_blocks + index))
            earlier_blocks += len(content.blocks(record))
        return found

    def at_reported_position(self, blocks: Iterable[LocatedBlock]) -> list[LocatedBlock]:
        """Return the blocks at the position that the error reports.

        Clients add turns and blocks to a request, so there may be no match.
        """
        if (match := _POSITION.search(self.text)) is None:
            return []
        in_turn = [block for block in blocks if block.turn == int(match[1])]
        return [block for block in in_turn if block.position == int(match[2])] or in_turn

    def block(self, located: LocatedBlock) -> Json:
        block: Json = value_at(self.conversation.read(located.node), *located.path)
        return block

    def finding(self, line: int, message: str, summary: str, edits: Iterable[Edit], risk: Risk | None) -> Finding:
        """The fix also marks the error as cured, so that the same error never removes anything twice."""
        return Finding(self.node.uuid, line, message, Fix(summary, (*edits, mark_cured(self.node)), risk))

    def as_text(self, located: LocatedBlock, label: str) -> Edit:
        readable = _ENCRYPTED.sub("", serialise(self.block(located)))
        return ReplaceItem(located.node, located.path, (content.text_block(f"[riffd: {label}] {readable}"),))


def logged_error(conversation: Conversation, pattern: re.Pattern[str]) -> LoggedError | None:
    refusal = conversation.refusal
    if refusal is None or refusal.is_cured or not pattern.search(refusal.text):
        return None
    return LoggedError(conversation, refusal.node, refusal.text)


def keep_removed(conversation: Conversation, removed: Iterable[tuple[Node, object]]) -> Iterator[Edit]:
    """Keep what a fix takes out of each message under its record's `riffd` key, which is not sent."""
    notes: dict[str, tuple[Node, Json]] = {}
    for node, value in removed:
        earlier = conversation.read(node).get(RIFFD_KEY)
        _, note = notes.setdefault(node.uuid, (node, dict(earlier) if isinstance(earlier, dict) else {}))
        note["removed"] = [*(kept if isinstance(kept := note.get("removed"), list) else ()), value]
    return (SetValue(node, (RIFFD_KEY,), note) for node, note in notes.values())


def ends_in_error(conversation: Conversation, pattern: re.Pattern[str]) -> bool:
    """This also matches an error that is marked as cured, because a refusal can have several causes."""
    return conversation.refusal is not None and pattern.search(conversation.refusal.text) is not None


def risk_to_thinking(conversation: Conversation, node: Node, cured_error: re.Pattern[str]) -> Risk | None:
    """The risk of changing what is sent from `node` on, for a fix that the current client does not need."""
    needed = ends_in_error(conversation, cured_error)
    return Risk.INVALIDATES_THINKING if not needed and conversation.is_ahead_of_signed_thinking(node) else None
