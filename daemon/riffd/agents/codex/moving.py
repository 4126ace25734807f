"""What a rollout needs when its project moves, or when it becomes a thread of its own."""

import re
from collections.abc import Iterator
from uuid import uuid4

from riffd.agents.codex import layout
from riffd.agents.codex.header import change_settings, header_of
from riffd.paths import moved
from riffd.transcript.source import Source, Splice, lines


def relocate(source: Source, old: str, new: str) -> list[Splice]:
    """What the model was told stays, so that the client tells it of the new folder."""
    return change_settings(source, ("cwd", "runtime_workspace_roots"), lambda folder: moved(folder, old, new))


def as_new_session(path: str, source: Source, session_id: str | None = None) -> tuple[str, Iterator[bytes]]:
    session_id = session_id or str(uuid4())
    return layout.path_for(path, session_id), _with_thread_id(source, session_id)


def _with_thread_id(source: Source, new: str) -> Iterator[bytes]:
    """A revert's base has the old id too, and keeps it. Within a text the quotes are escaped, so none matches."""
    old = re.escape(header.id if (header := header_of(source)) else new).encode()
    in_header, elsewhere = (
        re.compile(rb'("%b"\s*:\s*")%b"' % (key, old)) for key in (b"(?:session_)?id", b"thread_id")
    )
    for offset, line in lines(source):
        yield (elsewhere if offset else in_header).sub(rb'\g<1>%b"' % new.encode(), line)
