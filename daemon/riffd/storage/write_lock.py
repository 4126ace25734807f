"""The lock that serialises changes to transcripts and removals from the archive."""

import asyncio


class WriteLock(asyncio.Lock):
    def __init__(self) -> None:
        super().__init__()
