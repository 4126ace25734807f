"""A response says again, word for word, what the conversation has said since the last prompt.

Clients resume it well, so it is not an issue, and only `fix --unsafe --duplicates` removes the later copy. A text that
is only similar may be a correction, and always stays. So do calls, which may have run.
"""

from collections import defaultdict
from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import SALVAGED, Node
from riffd.agents.claude.edits import DropRecord, Edit, ReplaceItem, SetValue
from riffd.agents.claude.reading import read_record
from riffd.agents.claude.refusals import final_refusal, mark_cured
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity
from riffd.transcript.passages import findings
from riffd.transcript.passages.findings import Method
from riffd.transcript.values import Json, string_at, value_at

_BLOCK_BREAK = "\n\n"
_THINKING = ("thinking", "redacted_thinking")


def find(conversation: Conversation) -> Iterator[Finding]:
    """Only messages that a resume loads are compared, so the original of any removed text is still sent."""
    new_blocks: dict[str, dict[int, str]] = {}
    found: dict[str, findings.RepeatFinding] = {}
    for uuid, repeats in _exact_repeats(conversation).items():
        node = conversation.session.nodes[uuid]
        blocks = content.blocks_of_type(conversation.read(node), "text")
        text = _BLOCK_BREAK.join(string_at(block, "text") or "" for _, block in blocks)
        repeats = [repeat for repeat in repeats if _is_cleanly_removable(text, repeat)]
        if repeats and not node.flags & SALVAGED:
            found[uuid] = repeats[0]
            new_blocks[uuid] = _cut(blocks, [range(r.position, r.position + r.length) for r in repeats])
    records_of: dict[str, list[Node]] = defaultdict(list)
    for node in conversation.messages if found else ():
        records_of[node.response or node.uuid].append(node)
    for uuid, repeat in found.items():
        node = conversation.session.nodes[uuid]
        response = records_of[node.response or uuid]
        if any(_keeps_content(conversation, each, new_blocks.get(each.uuid, {})) for each in response):
            edits: tuple[Edit, ...] = tuple(_edits(conversation, node, new_blocks[uuid]))
        else:
            edits = tuple(map(DropRecord, response))  # The API refuses a response that is only thinking.
            edits += tuple(_mark_earlier_refusal_cured(conversation, response[0]))
        message = f"A response repeats {repeat.length:,} characters (stage {repeat.stage}, method {repeat.method})."
        fix = Fix("remove the repeated text", edits, Risk.DISCARDS_CONTENT)
        # Until the breaks are repaired, a resume may not load the original.
        yield Finding(uuid, node.line, message, None if conversation.breaks else fix)


def _mark_earlier_refusal_cured(conversation: Conversation, answer: Node) -> Iterator[Edit]:
    """Once the answer is removed, an earlier refusal would appear to end the conversation."""
    end = conversation.positions[answer.uuid]
    if (refusal := final_refusal(conversation.source, conversation.nodes[:end])) is not None:
        yield mark_cured(refusal.node)


def _exact_repeats(conversation: Conversation) -> dict[str, list[findings.RepeatFinding]]:
    from riffd.transcript.passages.records import RecordRepeats  # This import is slow, and a scan never needs it.

    repeats, reader = defaultdict(list), RecordRepeats()
    for node in conversation.messages:
        record = read_record(conversation.source.read(node.offset, node.size))
        for finding in reader.take(record)[1] if record else ():
            if finding.kind is findings.RepeatKind.TEXT and finding.method is not Method.SIMILARITY:
                repeats[finding.record_id].append(finding)
    return repeats


def _is_cleanly_removable(text: str, repeat: findings.RepeatFinding) -> bool:
    """An answer that restarts and then diverges is kept, because the remainder would begin in mid-sentence."""
    end = repeat.position + repeat.length
    copy, rest = text[repeat.position : end].strip(), text[end:]
    if repeat.position:
        return text[: repeat.position].rstrip().endswith(copy)
    return not rest.strip() or rest[0] == "\n" or (rest[0] == " " and copy[-1] in ".!?")


def _cut(blocks: list[tuple[int, Json]], spans: list[range]) -> dict[int, str]:
    """Return the remaining text of each block that the spans touch, by index. Whitespace before a copy is cut too."""
    changed, start = {}, 0
    for index, block in blocks:
        text = string_at(block, "text") or ""
        kept, position = "", 0
        for span in sorted(spans, key=lambda span: (span.start, span.stop)):
            if span.start < start + len(text) and span.stop > start + position:
                kept = (kept + text[position : max(position, span.start - start)]).rstrip()
                # Whitespace at the end of the copy is kept, to separate the original from the text that follows.
                position = len(text[: span.stop - start].rstrip())
        if position:
            rest = text[position:]
            changed[index] = kept + rest if kept else rest.lstrip("\r\n").removeprefix(" ") if rest.strip() else ""
        start += len(text) + len(_BLOCK_BREAK)
    return changed


def _keeps_content(conversation: Conversation, node: Node, changed: dict[int, str]) -> bool:
    blocks = enumerate(content.blocks(conversation.read(node)))
    return any(block.get("type") not in _THINKING and changed.get(index) != "" for index, block in blocks)


def _edits(conversation: Conversation, node: Node, changed: dict[int, str]) -> Iterator[Edit]:
    if isinstance(value_at(conversation.read(node), *content.CONTENT), str):
        yield SetValue(node, content.CONTENT, changed[0]) if changed[0] else DropRecord(node)
        return
    for index, text in changed.items():
        block = (*content.CONTENT, index)
        yield SetValue(node, (*block, "text"), text) if text else ReplaceItem(node, block)


RULE = Rule(
    "repeated-text", 900, find, (Severity.MINOR,), "Remove the later copy", (Risk.DISCARDS_CONTENT,), on_request=True
)
