"""Determines for each message whether a resume loads it, and if not, why."""

from collections.abc import Iterator
from operator import attrgetter

from riffd.agents.claude import content
from riffd.agents.claude.branches import other_branches
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import BOUNDARY, Node
from riffd.agents.claude.refusals import last_accepted
from riffd.agents.claude.resume import is_sendable, loaded_messages
from riffd.agents.claude.session import Session
from riffd.base.source import Source
from riffd.base.text import encodable, one_line_preview
from riffd.transcript.outline import Branch, LoadOrder, LoadStatus, MessagePosition, Outline
from riffd.transcript.values import string_at, value_at

_PREVIEW_CHARACTERS = 80


def order_of(session: Session, source: Source) -> LoadOrder:
    places = _listed_nodes(session)
    return LoadOrder(places, loaded_messages(session, source), [node for node in places if not node.is_message])


def _listed_nodes(session: Session) -> list[Node]:
    listed = [node for node in session.nodes.values() if node.is_message or node.flags & BOUNDARY]
    return sorted(listed, key=attrgetter("line")) if session.replaced else listed


def outline_of(conversation: Conversation) -> Outline:
    session, loaded = conversation.session, loaded_messages(conversation.session, conversation.source)
    statuses = dict.fromkeys((node.uuid for node in loaded), LoadStatus.LOADED)
    own = {node.uuid for node in [*conversation.chain, *conversation.nodes]}
    own.update(node.uuid for fork in conversation.forks for node in fork.skipped)
    if (compaction := conversation.bad_compaction) is not None:
        own.update(node.uuid for node in compaction.earlier)
    for node in filter(is_sendable, conversation.graph.thread):
        is_compacted = session.boundary is not None and node.order < session.boundary.order
        unloaded = LoadStatus.LOST if node.uuid in own else LoadStatus.COMPACTED if is_compacted else LoadStatus.BRANCH
        statuses.setdefault(node.uuid, unloaded)
    places = {
        n.uuid: MessagePosition(n.uuid, n.type or "", n.line, n.offset, n.size, statuses.get(n.uuid, LoadStatus.UNSENT))
        for n in _listed_nodes(session)
    }

    def preview(node: Node) -> str:
        text = content.text_of(value_at(conversation.read(node), *content.CONTENT))
        return encodable(one_line_preview(text, _PREVIEW_CHARACTERS))

    def branch(leaf: str, messages: list[Node], line: int | None = None, is_concurrent: bool = False) -> Branch:
        ends = [node for node in messages if node.is_prompt] or messages
        return Branch(
            leaf, [places[n.uuid] for n in messages], preview(ends[0]), preview(ends[-1]), line, is_concurrent
        )

    branches = [branch("", conversation.messages)] if conversation.messages else []
    others = other_branches(conversation) if branches else []
    branches += [branch(other.leaf.uuid, other.messages, other.fork.line, other.concurrent) for other in others]
    refusal = conversation.refusal
    is_refused = refusal is not None and not refusal.is_cured and not refusal.is_about_the_account
    accepted = last_accepted(conversation.source, conversation.chain) if is_refused else None
    return Outline(
        list(places.values()),
        [places[node.uuid] for node in loaded],
        branches,
        places[accepted.uuid] if accepted else None,
        list(_notes(conversation)),
    )


def _notes(conversation: Conversation) -> Iterator[str]:
    first = next((node for node in conversation.graph.thread if node.is_message), None)
    if first and not conversation.session.is_subagent and string_at(conversation.read(first), "teamName"):
        yield "It belongs to an agent team (`teamName`), so the client's picker hides it. A resume by its id works."
