"""How often the background tasks wake: seldom while nothing happens, and not for every line while much does."""

import time

import anyio

STILL_SECONDS = 20
_DOZE_SECONDS = 60


def gathering_seconds(sessions: int) -> float:
    """How long changes are left to add up. Each session costs a round some work, however little it has grown."""
    return min(1.0, max(0.2, 0.025 * sessions))


class Pace:
    def __init__(self) -> None:
        self._stirred_at = time.monotonic()
        self._stirred: anyio.Event | None = None

    @property
    def is_still(self) -> bool:
        return time.monotonic() - self._stirred_at >= STILL_SECONDS

    def stir(self) -> None:
        """Something has happened, or is being waited for."""
        self._stirred_at = time.monotonic()
        if self._stirred is not None:
            self._stirred.set()
            self._stirred = None

    async def doze(self, seconds: float = _DOZE_SECONDS) -> None:
        """Until it is stirred, or the time is up. It returns at once unless all is still."""
        if self.is_still:
            self._stirred = self._stirred or anyio.Event()
            with anyio.move_on_after(seconds):
                await self._stirred.wait()
