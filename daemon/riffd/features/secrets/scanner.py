"""Runs the scanner in a process of its own, which gives back all its memory when it is stopped."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from riffd.base.errors import RiffdError, describe_exit

_MAX_REPLY_BYTES = 64 << 20
_PATIENCE_SECONDS = 300
_GONE = (anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)
_decode = msgspec.json.Decoder(list[tuple[int, int, str]]).decode


class Scanner:
    """The process is started by the first scan. Only one task at a time may use it."""

    def __init__(self, cache_folder: Path) -> None:
        self._cache_folder = os.environ.get("KF_RULE_CACHE_DIR") or str(cache_folder)
        self._process: Process | None = None
        self._used_at = 0.0

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._used_at

    async def scan(self, data: bytes) -> list[tuple[int, int, str]]:
        """Return the start, the end and the kind of each secret."""
        process = self._process = self._process or await self._start()
        assert process.stdin
        assert process.stdout
        try:
            with anyio.fail_after(_PATIENCE_SECONDS):
                await process.stdin.send(b"%d\n%b" % (len(data), data))
                reply = await BufferedByteReceiveStream(process.stdout).receive_until(b"\n", _MAX_REPLY_BYTES)
            return _decode(reply)
        except BaseException as error:
            await self.stop()  # Its next answer would be to these bytes.
            if isinstance(error, TimeoutError):
                raise RiffdError(f"its process gave no answer in {_PATIENCE_SECONDS} s") from None
            if isinstance(error, _GONE):
                raise RiffdError(f"its process {describe_exit(process.returncode or 0)}") from None
            raise
        finally:
            self._used_at = time.monotonic()

    async def _start(self) -> Process:
        command = [sys.executable, "-P", "-m", "riffd.features.secrets.engine", self._cache_folder]
        # Its error messages could quote what it was scanning.
        return await anyio.open_process(command, stderr=subprocess.DEVNULL)

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with anyio.CancelScope(shield=True):
                with suppress(ProcessLookupError):
                    process.kill()
                with suppress(*_GONE):
                    await process.aclose()
                await process.wait()
