"""The lock that keeps changes to transcripts and removals from the archive apart."""

import asyncio


class WriteLock(asyncio.Lock):
    def __init__(self) -> None:
        super().__init__()
