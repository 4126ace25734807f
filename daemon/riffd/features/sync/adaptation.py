"""Relates a transcript that names this machine's folder to the bytes that all machines share.

pi and Codex find a session by the folder in its records, so sync rewrites that folder on arrival. Keeping the few
replaced strings lets it rebuild the shared bytes from the local file. The archive then needs no second copy, and a
local turn is still an append to the shared revision.
"""

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from msgspec import Struct

from riffd.base.source import Source
from riffd.features.sync.history import Revision
from riffd.transcript.splices import Patched, Splice

_BEFORE_A_QUOTE = re.compile(rb'(?=")')


class Replacement(NamedTuple):
    offset: int
    """The position in the shared bytes."""
    shared: str
    local: str


class Adaptation(Struct, frozen=True):
    revision: Revision
    local: Revision
    """The size and the hash of the revision's bytes as this machine has them. Its stream is never used."""
    replacements: tuple[Replacement, ...]

    def shared_bytes(self, local: Source) -> Source:
        """`local` may have grown since."""
        splices, shift = [], 0
        for offset, shared, own in self.replacements:
            splices.append(splice := Splice(offset + shift, len(own.encode()), shared.encode()))
            shift += splice.size - len(splice.data)
        return Patched(local, splices)


def local_bytes(shared: Source, replacements: Iterable[Replacement]) -> Patched:
    return Patched(shared, [Splice(at, len(old.encode()), new.encode()) for at, old, new in replacements])


def replacements_in(source: Source, splices: Iterable[Splice]) -> Iterator[Replacement]:
    """Narrow splices of whole lines down to the strings that differ. The rest of a line may be conversation text."""
    for offset, size, data in splices:
        old, new = _BEFORE_A_QUOTE.split(source.read(offset, size)), _BEFORE_A_QUOTE.split(bytes(data))
        for action, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            before = b"".join(old[start:end])
            if action != "equal":
                yield Replacement(offset, before.decode(), b"".join(new[new_start:new_end]).decode())
            offset += len(before)
