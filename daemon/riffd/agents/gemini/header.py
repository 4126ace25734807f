"""Reads a session's whole id from its header, cheaply enough to do so whenever a path has to be identified."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.source import Source, chunks
from riffd.base.text import UUID

_HEAD_BYTES = 1024
_ORIGIN_CHARACTERS = 12
_FIELDS = rb'"sessionId"\s*:\s*"([\w:.+-]{1,200})"(?:\s*,\s*"projectHash"\s*:\s*"(\w*)")?'
_FIELD = re.compile(rb'"(sessionId|projectHash)"\s*:\s*"([\w:.+-]{1,200})"')
# A header may be on any line, and a resume names the session again in a `$set`.
_LATER_HEADER = re.compile(rb'\n\0*\{(?:"\$set":\{)?' + _FIELDS)
_ANY_SESSION_ID = re.compile(rb'"sessionId"\s*:\s*"([^"]{0,200})"')
_UUID = re.compile(UUID)


class HeaderIds(NamedTuple):
    session_id: str
    project_hash: str

    @property
    def whole_id(self) -> str:
        """`--session-id` takes any name, and the client requires it to be unique only within one project."""
        if _UUID.search(self.session_id):
            return self.session_id
        return f"@{self.project_hash[:_ORIGIN_CHARACTERS]}/{self.session_id}"


def header_in(source: Source) -> HeaderIds | None:
    """Return the first header. Its fields count even if the rest of its line is torn."""
    before_any_message = source.read(0, _HEAD_BYTES).partition(b'"id"')[0]
    fields = {name: value.decode() for name, value in reversed(_FIELD.findall(before_any_message))}
    if b"sessionId" in fields:
        return HeaderIds(fields[b"sessionId"], fields.get(b"projectHash", ""))
    partial, overlap = None, b""
    for data in chunks(source):
        for match in _LATER_HEADER.finditer(overlap + data):
            if match[2] is not None:
                return HeaderIds(match[1].decode(), match[2].decode())
            partial = partial or HeaderIds(match[1].decode(), "")
        overlap = data[-_HEAD_BYTES:]
    return partial


def header_at(path: str) -> HeaderIds | None:
    with suppress(OSError, RiffdError, ValueError):
        status = os.stat(path)
        return _cached_header(path, status.st_ino, status.st_size, status.st_ctime_ns)
    return None


@lru_cache(1 << 13)
def _cached_header(path: str, *_stamp: int) -> HeaderIds | None:
    with open_file(path) as file:
        return header_in(file)


def whole_id_in(source: Source) -> str | None:
    return header.whole_id if (header := header_in(source)) else None


def whole_id_at(path: str) -> str | None:
    return header.whole_id if (header := header_at(path)) else None


def only_session_id_at(path: str) -> str | None:
    """Return the session's id, or None if the file names none or several. Only a replay can choose among several."""
    found, overlap = set[bytes](), b""
    with suppress(OSError, RiffdError), open_file(path) as file:
        for data in chunks(file):
            found.update(_ANY_SESSION_ID.findall(overlap + data))
            overlap = data[-_HEAD_BYTES:]
    header = header_at(path)
    return header.session_id if header and found == {header.session_id.encode()} else None
