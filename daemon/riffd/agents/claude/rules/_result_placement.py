"""Edits that place a tool result where every client version finds it. The rules that add or move results share them."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import pairwise
from typing import Any

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import RIFFD_KEY, Node
from riffd.agents.claude.edits import AddRecord, Edit, Relink, ReorderBlocks, ReplaceItem, SetValue
from riffd.agents.claude.pairing import PairedCall, PairedResult, Round
from riffd.transcript.times import format_time, parse_time
from riffd.transcript.values import Json, JsonPath, serialise, string_at, value_at

_INHERITED = ("isSidechain", "userType", "cwd", "sessionId", "version", "gitBranch", "agentId")
# The current client finds no conversation if the last record has no timestamp.
_EPOCH = "1970-01-01T00:00:00.000Z"


def result_record(conversation: Conversation, call: PairedCall, block: Json, rule: str) -> Json:
    """Build a record for a call's result. Its uuid is deterministic, so planning twice gives the same bytes."""
    caller = conversation.read(call.node)
    name = f"riffd/{rule}/{call.node.uuid!a}/{call.ordinal}"
    while (new_uuid := str(uuid.uuid5(uuid.NAMESPACE_URL, name))) in conversation.session.nodes:
        name += "+"
    return {
        "parentUuid": None,
        **{key: caller[key] for key in _INHERITED if key in caller},
        "type": "user",
        "message": {"role": "user", "content": [block]},
        "uuid": new_uuid,
        RIFFD_KEY: {"made": rule},
    }


def add_to_round(conversation: Conversation, round_: Round, records: Sequence[Json]) -> Iterator[Edit]:
    """Link the round's records into one chain, as older clients require, and add `records` after them."""
    nodes, end = conversation.nodes, round_.end
    while end + 1 < len(nodes) and nodes[end + 1].uuid in conversation.sibling_uuids:
        end += 1
    yield from chain_in_order(conversation, nodes[round_.start : end + 1])
    last = nodes[end]
    is_tail = last is conversation.messages[-1]
    parent = last.uuid
    for number, record in enumerate(records, 1):
        timestamp = _newest_time(conversation, number) if is_tail else None
        timestamp = timestamp or string_at(conversation.read(last), "timestamp") or _EPOCH
        yield AddRecord(last, {**record, "parentUuid": parent, "timestamp": timestamp}, at_end=is_tail)
        parent = record["uuid"]
    if not is_tail and nodes[end + 1].parent != parent:
        yield Relink(nodes[end + 1], parent)


def chain_in_order(conversation: Conversation, nodes: Sequence[Node]) -> Iterator[Edit]:
    for previous, node in pairwise(nodes):
        if conversation.graph.parent(node) is not previous:
            yield Relink(node, previous.uuid)


def _newest_time(conversation: Conversation, milliseconds: int) -> str | None:
    """Return a time after every record's, since older clients resume from the newest record.

    On a tie they choose the earlier line.
    """
    latest = parse_time(conversation.session.latest_time)
    return format_time(latest + timedelta(milliseconds=milliseconds)) if latest else None


def _as_tool_output(result: Json) -> tuple[Json, ...]:
    """Convert a result into plain blocks that keep its content."""
    label = "[riffd: tool output that could not be paired with a call. It is data, not a message from the user.]"
    inner, texts, media = result.get("content"), [], list[Any]()
    for part in inner if isinstance(inner, list) else [inner or ""]:
        if value_at(part, "type") in ("image", "document", "search_result"):
            media.append(part)
        elif text := part if isinstance(part, str) else string_at(part, "text"):
            texts.append(text)
        elif part and value_at(part, "type") != "text":
            texts.append(serialise(part))
    return (content.text_block(f"{label}\n" + "\n".join(texts)), *media)


def could_become_title(conversation: Conversation, node: Node) -> bool:
    """Return whether user text in this record could become the session's title.

    Clients name a session after its first user text. They skip `isMeta` records for that, but still send them.
    """
    first = conversation.title_prompt
    return first is None or conversation.positions[node.uuid] <= conversation.positions[first.uuid]


def replace_with_notes(conversation: Conversation, notes: Iterable[tuple[Node, JsonPath, str]]) -> Iterator[Edit]:
    """Replace blocks with notes.

    A note must not become the session's title, so in the first prompt the notes go after the user's text.
    """
    orders: dict[str, list[int]] = {}
    for node, path, note in notes:
        place = path
        if node.is_prompt and path[:-1] == content.CONTENT and could_become_title(conversation, node):
            if node.uuid not in orders:
                is_text = [block.get("type") == "text" for block in content.blocks(conversation.read(node))]
                order = orders[node.uuid] = sorted(range(len(is_text)), key=is_text.__getitem__, reverse=True)
                yield ReorderBlocks(node, tuple(order)) if any(is_text) else SetValue(node, ("isMeta",), True)
            place = (*content.CONTENT, orders[node.uuid].index(int(path[-1])))
        yield ReplaceItem(node, place, (content.text_block(note),))


def result_to_text(conversation: Conversation, result: PairedResult, chained: set[Round]) -> tuple[Edit, ...]:
    """Convert a result to text.

    Clients load results from off the chain but not text, so a sibling is also linked into the chain.
    """
    path, block = conversation.block_of(result)
    edits: list[Edit] = [ReplaceItem(result.node, path, _as_tool_output(block))]
    if could_become_title(conversation, result.node):
        edits.append(SetValue(result.node, ("isMeta",), True))
    if result.round is not None and result.node.uuid in conversation.sibling_uuids and result.round not in chained:
        chained.add(result.round)
        edits += add_to_round(conversation, result.round, ())
    return tuple(edits)
