"""Works out how to take a repair back."""

from riffd.archive.archive import Archive
from riffd.errors import RiffdError
from riffd.repair.editor import Proposal, replay
from riffd.repair.journal import Change, Journal
from riffd.repair.writing import starts_with
from riffd.rules.detector import detect
from riffd.transcript.draft import decode, encode, repoint
from riffd.transcript.records import Node, parse
from riffd.transcript.source import Patched, Source, Splice, lines


class CannotUndoError(RiffdError):
    pass


def check_undoable(journal: Journal, repair: Change) -> None:
    if repair.kind == "undo":
        raise CannotUndoError(f"{repair.id} is an undo; `riffd fix` repairs the transcript again")
    if repair.id in journal.damaged:
        raise CannotUndoError(
            f"the journal's entry for {repair.id} is damaged; `riffd export --version N` gives originals"
        )
    if repair.id in journal.undone:
        raise CannotUndoError(f"repair {repair.id} is already undone")


def propose_undo(archive: Archive, journal: Journal, repair: Change, current: Source) -> Proposal:
    """The original bytes, followed by whatever has been appended since the repair."""
    check_undoable(journal, repair)
    if not starts_with(current, repair.after):
        if (last := journal.standing(repair.key)[-1]).id != repair.id:
            raise CannotUndoError(f"a later repair changed the same transcript; undo {last.id} first")
        raise CannotUndoError(
            "the transcript has been rewritten since, so an undo could lose what was written; "
            f"`riffd export --version {repair.version}` gives the original"
        )
    with replay(archive, repair) as repaired:
        if not starts_with(repaired.base, repair.before):
            raise CannotUndoError("the archived original is damaged; `riffd verify` checks the whole archive")
        splices, shift = [], 0
        for offset, size, data in repaired.splices:
            splices.append(Splice(offset + shift, len(data), repaired.base.read(offset, size)))
            shift += len(data) - size
        if not starts_with(Patched(current, splices), repair.before):
            raise CannotUndoError("its undo data does not give back the original; `riffd verify` says more")
        if current.size > repair.after.size:
            splices += _keep_later_turns(repaired, current)
    return Proposal(Patched(current, splices), repair.issues, undoes=repair.id)


def _keep_later_turns(repaired: Patched, current: Source) -> list[Splice]:
    """Later records may hang from one that the repair made. They get its nearest ancestor that stays."""
    original = repaired.base
    kept, with_repair = _nodes(original), _nodes(repaired)
    heirs: dict[str, str | None] = {}
    for uuid in with_repair.keys() - kept.keys():
        node: Node | None = with_repair[uuid]
        for _ in with_repair:
            if node is None or node.uuid in kept:
                break
            node = with_repair.get(node.parent or "")
        heirs[uuid] = node.uuid if node else None
    unterminated = original.size and original.read(original.size - 1, 1) != b"\n"
    splices = [Splice(repaired.size, 0, b"\n")] if unterminated and current.read(repaired.size, 1) != b"\n" else []
    for offset, line in lines(current, repaired.size) if heirs else ():
        try:
            changed = encode(repoint(decode(line), parse(line), heirs))
        except (ValueError, RecursionError):
            continue
        if changed != line:
            splices.append(Splice(offset, len(line), changed))
    return splices


def _nodes(source: Source) -> dict[str, Node]:
    session = detect(source).session
    session.finish()
    return session.nodes
