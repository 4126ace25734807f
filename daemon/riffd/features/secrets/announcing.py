"""Tells the user of newly found secrets: in the log, the events, the notify command and their open session."""

from collections.abc import Sequence
from dataclasses import dataclass

from loguru import logger

from riffd.api.alerts import Alerts
from riffd.base.text import counted, first_few
from riffd.features.secrets.findings import FoundSecret
from riffd.storage.bus import Bus
from riffd.storage.events import Event


class SecretFound(Event, frozen=True):
    secret_id: str
    kind: str
    origin: str
    line: int


def described(found: Sequence[FoundSecret]) -> str:
    return f"{counted(len(found), 'secret')} ({first_few(sorted({each.kind for each in found}))})"


@dataclass
class Announcer:
    _bus: Bus
    _alerts: Alerts

    def announce(self, found: Sequence[FoundSecret]) -> None:
        """Each secret gets an event, but they share one notification, since a first scan may find many."""
        for each in found:
            entry, place = each.places[0]
            self._bus.publish(SecretFound(entry.key, each.id, each.kind, place.origin, place.line))
        if found:
            message = f"riffd found {described(found)} in your transcripts. `riffd secrets` shows where."
            logger.info("{}", message)
            secrets = [{"id": each.id, "kind": each.kind, "path": each.places[0][0].path} for each in found]
            self._alerts.notify({"event": "secret_found", "message": message, "secrets": secrets})
