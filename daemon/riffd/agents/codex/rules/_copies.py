"""Distinguishes an item that was written twice from a different item that reuses an id."""

from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation, Item
from riffd.agents.codex.decoding import is_id_sent


def reused_ids(conversation: Conversation) -> Iterator[tuple[Item, Item, bool]]:
    """Yield (item, earlier item, is_copy) for each reused id. A copy is an identical item outside a compaction."""
    earlier: dict[str | None, list[Item]] = {}
    for item in conversation.suspect_items:
        if not is_id_sent(item.id):
            continue
        if others := earlier.setdefault(item.id, []):
            content = None if item.is_from_compaction else conversation.content(item)
            original = next((other for other in others if conversation.content(other) == content), None)
            yield item, original or others[0], original is not None
        others.append(item)
