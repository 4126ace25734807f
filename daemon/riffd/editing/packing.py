"""Decompresses a transcript that its client has compressed. The client also does so before it changes one."""

import os
import shutil

from riffd.agents import agent_of
from riffd.base import durable
from riffd.base.files import COMPRESSED_SUFFIX, open_file
from riffd.base.source import chunks


def unpack(path: str) -> str:
    """Return the plain file's path. A kill may leave both files, and the client then uses the plain one."""
    plain = path.removesuffix(COMPRESSED_SUFFIX)
    with agent_of(path).client.lock(path), open_file(path) as file:
        durable.write_durably(plain, chunks(file), replace=False)
        shutil.copystat(path, plain)
        os.unlink(path)
    return plain
