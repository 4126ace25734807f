"""Turns edits into splices of a transcript's bytes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from riffd.agents.claude import content
from riffd.agents.claude.decoding import Node
from riffd.agents.claude.edits import AddRecord, DropRecord, Edit, Relink, ReorderBlocks, ReplaceItem, SetValue
from riffd.agents.claude.session import Session
from riffd.base.source import Source, lines
from riffd.transcript import jsontext
from riffd.transcript.splices import Splice
from riffd.transcript.values import Json, JsonPath, decode, encode, parse, serialise, string_at, value_at

_SEGMENT = ("compactMetadata", "preservedSegment")
_MESSAGES = ("compactMetadata", "preservedMessages")
_REFERENCES: tuple[JsonPath, ...] = (
    ("parentUuid",),
    ("logicalParentUuid",),
    ("leafUuid",),
    ("sourceToolAssistantUUID",),
    ("messageId",),
    ("snapshot", "messageId"),
    (*_SEGMENT, "tailUuid"),
    (*_SEGMENT, "anchorUuid"),
    (*_MESSAGES, "anchorUuid"),
)


def splices_for(session: Session, source: Source, edits: Iterable[Edit]) -> list[Splice]:
    draft = _Draft(session, source)
    for edit in edits:
        draft.apply(edit)
    return draft.splices()


def repoint(text: str, record: Json, survivors: dict[str, str | None]) -> str:
    """Replace each uuid reference in a record that is a key of `survivors` with that key's value."""
    for path in _REFERENCES:
        if (named := string_at(record, *path)) in survivors:
            text = jsontext.set_value(text, path, survivors[named or ""])
    for key in ("uuids", "allUuids"):
        uuids = value_at(record, *_MESSAGES, key)
        if isinstance(uuids, list) and (kept := [u for u in uuids if str(u) not in survivors]) != uuids:
            text = jsontext.set_value(text, (*_MESSAGES, key), kept)
    return text


class _Draft:
    def __init__(self, session: Session, source: Source) -> None:
        self._session = session
        self._source = source
        self._texts: dict[tuple[int, int], str] = {}
        """The new text of each changed record, by its offset and size."""
        self._parents: dict[str, str | None] = {}
        self._items: dict[str, dict[JsonPath, dict[int, tuple[object, ...]]]] = defaultdict(dict)
        self._dropped: dict[str, Node] = {}
        self._added: list[AddRecord] = []
        self._splices: list[Splice] = []

    def apply(self, edit: Edit) -> None:
        match edit:
            case Relink(node, parent):
                self._parents[node.uuid] = parent
                self._change(node, lambda text: jsontext.set_value(text, ("parentUuid",), parent))
            case SetValue(node, path, value):
                self._change(node, lambda text: jsontext.set_value(text, path, value))
            case ReplaceItem(node, (*holder, int(index)), items):
                # Replacements are applied last, so that the array indexes in other edits stay valid.
                self._items[node.uuid].setdefault(tuple(holder), {})[index] = items
            case ReorderBlocks(node, order):
                self._change(node, lambda text: jsontext.rewrite(text, content.CONTENT, partial(_reorder, order)))
            case DropRecord(node):
                self._dropped[node.uuid] = node
            case AddRecord():
                self._added.append(edit)
            case Splice():
                self._splices.append(edit)
            case _:
                raise ValueError("only an item of an array can be replaced")

    def splices(self) -> list[Splice]:
        self._replace_items()
        survivors = self._surviving_ancestors()
        removed = self._removed_lines()
        if survivors:
            self._repoint_all(survivors)
        changed = (Splice(*span, encode(text)) for span, text in self._texts.items() if span not in removed)
        removals = (Splice(offset, min(size + 1, self._source.size - offset), b"") for offset, size in removed)
        # The sort is stable, so records that are added at the same offset keep their order.
        return sorted([*self._splices, *changed, *removals, *self._additions(survivors, removed)], key=lambda s: s[:2])

    def _text(self, span: tuple[int, int]) -> str:
        return self._texts.get(span) or decode(self._source.read(*span))

    def _change(self, node: Node, change: Callable[[str], str]) -> None:
        self._texts[node.offset, node.size] = change(self._text((node.offset, node.size)))

    def _replace_items(self) -> None:
        for uuid, arrays in self._items.items():
            node = self._session.nodes[uuid]
            for path in sorted(arrays, key=len, reverse=True):
                self._change(node, partial(jsontext.rewrite, path=path, change=partial(_replace, arrays[path])))
            if not content.blocks(parse(encode(self._text((node.offset, node.size))))):
                self._dropped[uuid] = node

    def _surviving_ancestors(self) -> dict[str, str | None]:
        """Map each dropped record to its nearest ancestor that is not dropped."""
        survivors: dict[str, str | None] = {}
        for start in self._dropped:
            path: dict[str, None] = {}
            uuid: str | None = start
            while uuid is not None and uuid in self._dropped and uuid not in survivors and uuid not in path:
                path[uuid] = None
                uuid = self._parents.get(uuid, self._dropped[uuid].parent)
            survivors.update(dict.fromkeys(path, None if uuid in path else survivors.get(uuid or "", uuid)))
        return survivors

    def _removed_lines(self) -> set[tuple[int, int]]:
        """An earlier line with the same uuid is removed too, or the client would load it instead."""
        earlier = (node for node, _ in self._session.replaced if node.uuid in self._dropped)
        return {(node.offset, node.size) for node in [*self._dropped.values(), *earlier]}

    def _repoint_all(self, survivors: dict[str, str | None]) -> None:
        for offset, line in lines(self._source):
            span = (offset, len(line.removesuffix(b"\n")))
            try:
                record = parse(encode(self._texts[span]) if span in self._texts else line)
            except (ValueError, RecursionError):
                continue
            original = self._texts.get(span) or decode(line[: span[1]])
            text = repoint(original, record, survivors)
            if (head := string_at(record, *_SEGMENT, "headUuid")) in survivors:
                text = jsontext.set_value(text, (*_SEGMENT, "headUuid"), self._first_kept(record, head))
            if text is not original:
                self._texts[span] = text

    def _first_kept(self, boundary: Json, head: str | None) -> str | None:
        """Return the first record that the compaction preserved and that is not being dropped."""
        node = self._session.nodes.get(string_at(boundary, *_SEGMENT, "tailUuid") or "")
        first = None
        for _ in self._session.nodes:
            if node is None or node.uuid == head:
                break
            first = first if node.uuid in self._dropped else node.uuid
            node = self._session.nodes.get(node.parent or "")
        return first

    def _additions(self, survivors: dict[str, str | None], removed: set[tuple[int, int]]) -> Iterator[Splice]:
        if not self._added:
            return
        size = self._source.size
        unterminated = self._source.read(size - 1, 1) != b"\n" and all(sum(span) != size for span in removed)
        for added in self._added:
            line_end = added.node.offset + added.node.size
            ending = b"\r\n" if self._source.read(line_end - 1, 1) == b"\r" else b"\n"
            offset = size if added.at_end else min(line_end + 1, size)
            if offset == size and unterminated:
                yield Splice(size, 0, ending)
                unterminated = False
            yield Splice(offset, 0, encode(repoint(serialise(added.record), added.record, survivors)) + ending)


def _reorder(order: tuple[int, ...], array: str) -> str:
    items = jsontext.items(array)
    return jsontext.array_of([items[index] for index in order])


def _replace(replacements: dict[int, tuple[object, ...]], array: str) -> str:
    texts: list[str] = []
    for index, text in enumerate(jsontext.items(array)):
        texts += map(serialise, replacements[index]) if index in replacements else [text]
    return jsontext.array_of(texts)
