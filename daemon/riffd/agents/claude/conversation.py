"""The conversation that the rules check: what a resume would load if its breaks were repaired.

Looking past a break lets one scan find the damage that the break hides, so that a fix uncovers no new issues.

The *chain* is the path of parent links from the root to the leaf. *Siblings* are records that are not on the chain but
are sent with it. A *round* is one model response together with its tool results.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property

from riffd.agents.claude import content
from riffd.agents.claude.breaks import Break, relink_breaks
from riffd.agents.claude.compaction import BadCompaction, bad_compaction
from riffd.agents.claude.decoding import SIGNED_THINKING, SUSPECT, Node
from riffd.agents.claude.forks import relink_forks
from riffd.agents.claude.graph import Graph
from riffd.agents.claude.pairing import PairedCall, PairedResult, Pairing, pair
from riffd.agents.claude.positions import Positions
from riffd.agents.claude.refusals import Refusal, final_refusal
from riffd.agents.claude.session import Session
from riffd.agents.claude.siblings import with_siblings
from riffd.agents.claude.summary import may_title_client
from riffd.base.source import Source
from riffd.transcript.rules import Extent
from riffd.transcript.summary import NO_HISTORY, ArchivedHistory
from riffd.transcript.values import Json, JsonPath

# Clients sometimes drop thinking and old tool output from the context, so a small drop in input tokens proves nothing.
_SHARP_DROP = 0.75


class Conversation:
    def __init__(
        self,
        session: Session,
        source: Source,
        *,
        live: bool = False,
        past: ArchivedHistory = NO_HISTORY,
        leaf: str = "",
    ) -> None:
        self.session = session
        self.source = source
        self.live = live
        """A client may still be writing, so the end of the transcript is not final."""
        self.past = past
        self.graph = Graph(session, source)
        self._breaks = relink_breaks(self.graph)
        self.leaf = session.nodes[leaf] if leaf else self.graph.leaf()
        self.chain, self.forks = relink_forks(self.graph, self.leaf, live=live)
        """The chain runs from the root to the leaf, across every break and fork."""
        self._last_read: tuple[Node, Json] | None = None
        self.abandoned_records = self._count_abandoned_records()
        """How many records at the start of the chain the user continued without, or may have rewound.

        The rules do not check these records.
        """
        judged = self.chain[self.abandoned_records :] if self.abandoned_records else self.chain
        self.nodes, self.sibling_uuids = with_siblings(self.graph, judged)

    @property
    def extent(self) -> Extent:
        session = self.session
        past_limits = [(bad.line, bad.flaw) for bad in session.bad_lines if bad.is_past_limits]
        names_a_message = session.leaf_hint is not None and not session.nodes and not self.live
        return Extent(session.messages, self.past, past_limits, names_a_message)

    def read(self, node: Node) -> Json:
        if self._last_read is None or self._last_read[0] is not node:
            self._last_read = (node, content.read(self.source, node))
        return self._last_read[1]

    def block_of(self, part: PairedCall | PairedResult) -> tuple[JsonPath, Json]:
        kind = "tool_use" if isinstance(part, PairedCall) else "tool_result"
        index, block = content.blocks_of_type(self.read(part.node), kind)[part.ordinal]
        return (*content.CONTENT, index), block

    @cached_property
    def positions(self) -> Positions:
        return Positions(self.session, self.nodes)

    @cached_property
    def suspect_pairing(self) -> Pairing:
        """The pairing for the rules about call ids and results.

        It omits each valid call that has exactly one result, in its own round.
        """
        fast_path = self.session.fast_path
        return pair(self.nodes if fast_path.was_ever_disturbed or fast_path.pending else ())

    @cached_property
    def messages(self) -> list[Node]:
        return [node for node in self.nodes if node.is_message]

    @cached_property
    def title_prompt(self) -> Node | None:
        return next((node for node in self.nodes if node.is_prompt and may_title_client(self.source, node)), None)

    @cached_property
    def breaks(self) -> list[Break]:
        return [self._breaks[node.uuid] for node in self.nodes if node.uuid in self._breaks] if self._breaks else []

    def flagged(self, flag: int) -> Iterator[Node]:
        return (node for node in self._suspects if node.flags & flag)

    @cached_property
    def _suspects(self) -> list[Node]:
        return [node for node in self.nodes if node.flags & SUSPECT]

    @cached_property
    def running_calls(self) -> list[PairedCall]:
        """The unanswered calls of the last round, if no prompt follows. A live client may still answer them."""
        last = self.suspect_pairing.last_round
        if last is None or any(node.is_prompt for node in self.nodes[last.end :]):
            return []
        return [call for call in self.suspect_pairing.calls if call.round is last and not call.results]

    @cached_property
    def refusal(self) -> Refusal | None:
        """The API refusal at the end of the conversation, if there is one."""
        return final_refusal(self.source, self.nodes)

    @cached_property
    def bad_compaction(self) -> BadCompaction | None:
        return bad_compaction(self)

    def is_ahead_of_signed_thinking(self, node: Node) -> bool:
        return self.positions.get(node.uuid, 0) < self._last_signed

    @cached_property
    def _last_signed(self) -> int:
        return max((i for i, node in enumerate(self.nodes) if node.flags & SIGNED_THINKING), default=-1)

    def carried_on_without(self, node: Node) -> bool:
        """Return whether the model's input tokens drop sharply at this record of the chain."""
        split = bisect_left(self._responses, self._chain_positions.get(node.uuid, 0))
        if not 0 < split < len(self._responses):
            return False
        first, before, after = (
            content.input_tokens(self.read(self.chain[self._responses[index]])) for index in (0, split - 1, split)
        )
        return 0 < after < before * _SHARP_DROP or 0 < after <= first < before

    @cached_property
    def _responses(self) -> Sequence[int]:
        return array("i", (position for position, node in enumerate(self.chain) if node.is_from_model))

    @cached_property
    def _chain_positions(self) -> Positions:
        return Positions(self.session, self.chain)

    def _count_abandoned_records(self) -> int:
        for position in range(len(self.chain) - 1, 0, -1) if self._breaks else ():
            gap = self._breaks.get(self.chain[position].uuid)
            if gap is not None and (gap.may_be_rewind or self.carried_on_without(gap.node)):
                return position
        return 0
