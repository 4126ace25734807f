"""The input of pi's rules: the conversation that a resume would send once its links are repaired."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from riffd.agents.pi.chain import Chain
from riffd.agents.pi.nodes import COMPACTION, FAILED, METADATA, PLACEHOLDER, PROMPT, RESPONSE, RESULT, Node, node_of
from riffd.agents.pi.pairing import Pairing, pair
from riffd.agents.pi.refusals import LoggedRefusal, final_refusal
from riffd.agents.pi.session import Session
from riffd.base.source import Source
from riffd.transcript.refusals import Refusal
from riffd.transcript.rules import Extent
from riffd.transcript.summary import NO_HISTORY, ArchivedHistory
from riffd.transcript.values import Json, string_at, value_at

_RECORD_ID = re.compile("[0-9a-f]{8}")
_KEPT_BYTES = 80_000
"""This approximates the 20,000 tokens that a compaction in pi keeps by default."""


class ModelInfo(NamedTuple):
    provider: str | None
    name: str | None
    api: str | None


class Conversation:
    def __init__(
        self,
        session: Session,
        source: Source,
        past: ArchivedHistory = NO_HISTORY,
        *,
        leaf: Node | None = None,
        header_hints: Callable[[], Json] = dict,
        live: bool = False,
    ) -> None:
        self._live = live
        self.session, self.source, self.header_hints = session, source, header_hints
        self.extent = Extent(session.messages, past, session.lines_past_limits)
        self.leaf = leaf or session.last
        self.chain = Chain(session, self.leaf)
        self.compaction, self.kept_from = kept_span(session, source, self.chain.nodes)
        """The chain indexes of the last compaction and of the first record that it says to keep."""

    def read(self, node: Node) -> Json:
        return self.session.read(self.source, node)

    @cached_property
    def place(self) -> dict[str, int]:
        return {node.id: index for index, node in enumerate(self.chain.nodes)}

    @cached_property
    def start(self) -> int:
        """The chain index of the first record that should be sent. This is `kept_from`, unless that is wrong."""
        nodes = self.chain.nodes
        if self.compaction is None:
            return 0
        if self.kept_from is None:
            return self._default_start(self.compaction)
        first = next(node for node in nodes[self.kept_from :] if node.role is not METADATA)
        if first.role is RESULT:
            earlier = (index for index in range(self.kept_from - 1, -1, -1) if nodes[index].role is RESPONSE)
            if (caller := next(earlier, None)) is not None and first.call_ids[0] in nodes[caller].call_ids:
                return caller
        return self.kept_from

    def _default_start(self, compaction: int) -> int:
        nodes, start, size = self.chain.nodes, compaction, 0
        # An extension makes a compaction keep nothing by giving a value that is not an id.
        if not _RECORD_ID.fullmatch(string_at(self.read(nodes[compaction]), "firstKeptEntryId") or ""):
            return compaction
        for index in range(compaction - 1, -1, -1):
            if nodes[index].role is COMPACTION or (size := size + nodes[index].size) > _KEPT_BYTES:
                break
            if nodes[index].role in (PROMPT, RESPONSE):
                start = index
        return start

    @cached_property
    def messages(self) -> list[Node]:
        """The messages from `start` on, including failed responses but not the compaction's summary."""
        return messages_in(self.session, self.source, self.chain.nodes[self.start :])

    @cached_property
    def pairing(self) -> Pairing:
        return pair(self.messages)

    @cached_property
    def logged_refusal(self) -> LoggedRefusal | None:
        return final_refusal(self.session, self.source, self.chain.nodes, live=self._live)

    @property
    def refusal(self) -> Refusal | None:
        """The API refusal at the end of the conversation, if there is one."""
        return self.logged_refusal.refusal if self.logged_refusal else None

    def flagged(self, flag: int) -> Iterator[Node]:
        """Return the records that have this flag, on any branch."""
        return (node for node in self.session.flagged if node.flags & flag and self.session.is_current(node))

    def sent(self, flag: int) -> list[Node]:
        if not any(self.flagged(flag)):
            return []
        return [node for node in self.messages if node.flags & (flag | FAILED) == flag]

    def cuts_off_history(self, node: Node) -> bool:
        """Whether a resume loses history if it cannot follow the chain through this record."""
        place = self.place.get(node.id, -1)
        return place >= self._first_needed

    @cached_property
    def _first_needed(self) -> int:
        nodes = self.chain.nodes
        if self.compaction is not None:
            return self.start
        return next((index for index, node in enumerate(nodes) if node.role is not METADATA), len(nodes))

    def continued_without(self, node: Node) -> bool:
        """Whether a later request was smaller than the last one before this record, and so lacked that history."""
        if (place := self.place.get(node.id, -1) - self._after_compaction) <= 0:
            return False
        before, least_after = self._request_sizes
        return least_after[place] < before[place - 1]

    @property
    def _after_compaction(self) -> int:
        return 0 if self.compaction is None else self.compaction + 1

    @cached_property
    def _request_sizes(self) -> tuple[list[float], list[float]]:
        """For each chain index after the compaction: the tokens of the latest request, and of the smallest to come."""
        sizes = [self._tokens_sent(node) for node in self.chain.nodes[self._after_compaction :]]
        latest: list[float] = list(accumulate(sizes, lambda earlier, size: size or earlier, initial=0.0))[1:]
        return latest, list(accumulate((size or float("inf") for size in reversed(sizes)), min))[::-1]

    def _tokens_sent(self, node: Node) -> float:
        if node.role is not RESPONSE or node.flags & FAILED:
            return 0
        usage = value_at(self.read(node), "message", "usage")
        counts = (value_at(usage, name) for name in ("input", "cacheRead", "cacheWrite"))
        return sum(count for count in counts if type(count) is int)

    def model_of(self, node: Node) -> ModelInfo:
        record = self.read(node)
        if node.role is RESPONSE:
            return ModelInfo(*(string_at(record, "message", key) for key in ("provider", "model", "api")))
        provider = string_at(record, "provider")
        return ModelInfo(
            provider, string_at(record, "modelId"), "anthropic-messages" if provider == "anthropic" else None
        )

    @cached_property
    def claude(self) -> ModelInfo | None:
        """The model that a resume continues with, if it is Claude on Anthropic's API. Other APIs have other rules."""
        chosen = (n for n in reversed(self.chain.nodes) if n.role is RESPONSE or n.type == "model_change")
        model = next(map(self.model_of, chosen), None)
        return model if model and model.api == "anthropic-messages" and "claude" in (model.name or "") else None

    def can_relink(self, *nodes: Node) -> bool:
        return self.session.version > 1 and not any(node.flags & PLACEHOLDER for node in nodes)


def kept_span(session: Session, source: Source, chain: Sequence[Node]) -> tuple[int | None, int | None]:
    """Return the chain indexes of the last compaction and of the first record that it keeps."""
    compaction = next((index for index in range(len(chain) - 1, -1, -1) if chain[index].role is COMPACTION), None)
    if compaction is None:
        return None, None
    record = session.read(source, chain[compaction])
    if session.version == 1:  # The stored index counts the header too.
        number = record.get("firstKeptEntryIndex")
        return compaction, number - 1 if type(number) is int and 0 < number <= compaction else compaction
    kept = record.get("firstKeptEntryId")
    return compaction, next((index for index in range(compaction, -1, -1) if chain[index].id == kept), None)


def messages_in(session: Session, source: Source, nodes: Sequence[Node]) -> list[Node]:
    messages = [node for node in nodes if node.role is not METADATA and node.role is not COMPACTION]
    if "context_edit" not in session.latest:
        return messages
    records = (session.read(source, node) for node in nodes if node.type == "context_edit")
    edits = {string_at(record, "targetId"): record.get("replacement") for record in records}
    return [_edited(n, edits[n.id]) if n.id in edits else n for n in messages if edits.get(n.id, n) is not None]


def _edited(node: Node, replacement: object) -> Node:
    """pi 1 sends the replacement instead of the record's own content, so faults in the original do not count."""
    message = {"role": "assistant", "content": value_at(replacement, "content")}
    calls = node_of({"type": "message", "message": message}, 0).call_ids
    return replace(node, flags=node.flags & FAILED, call_ids=calls if node.role is RESPONSE else node.call_ids)
