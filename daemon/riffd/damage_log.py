"""Damage that riffd has found in its own records. Healing leaves no other trace, so it is kept for `verify`."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from loguru import logger
from msgspec import Struct

from riffd import durable

Part = Literal["data folder", "journal", "archive", "database"]


class Damage(Struct, frozen=True):
    part: Part
    message: str
    healed: bool = False


class DamageLog:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "damage.json"
        self.unseen: list[Damage] = []
        with suppress(OSError, ValueError, msgspec.DecodeError):
            self.unseen = msgspec.json.decode(self._path.read_bytes(), type=list[Damage])

    def note(self, part: Part, message: str, *, healed: bool) -> None:
        if (damage := Damage(part, message, healed)) not in self.unseen:
            logger.log("WARNING" if healed else "ERROR", "{}", message)
            self.unseen.append(damage)
            with suppress(OSError):  # On a full disk the log has to do.
                durable.write_durably(self._path, [msgspec.json.encode(self.unseen)], sync=False)

    def take(self) -> list[Damage]:
        taken, self.unseen = self.unseen, []
        durable.remove(self._path)
        return taken
