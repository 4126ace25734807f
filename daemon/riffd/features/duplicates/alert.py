"""Raises an alert while too many recent responses are duplicated."""

import time
from dataclasses import dataclass
from typing import Self

import anyio
from loguru import logger

from riffd.api.alerts import Alerts
from riffd.base.app import App
from riffd.base.settings import DuplicateSettings
from riffd.features.duplicates.detector import ResponseWindow
from riffd.features.duplicates.rates import rate

_RATE_ALERT = "duplicate_rate"


_EXPIRY_SLACK_SECONDS = 0.05


@dataclass
class DuplicateRateWatch:
    _settings: DuplicateSettings
    _window: ResponseWindow
    _alerts: Alerts

    @classmethod
    def build(cls, app: App) -> Self:
        return cls(app.settings.duplicates, app.get(ResponseWindow), app.get(Alerts))

    async def run(self) -> None:
        while True:
            self._window.changed = anyio.Event()
            self.check(now := time.time())
            oldest = min((at for at, _ in self._window.responses.values()), default=float("inf"))
            with anyio.move_on_after(oldest + self._settings.alert_window_seconds - now + _EXPIRY_SLACK_SECONDS):
                await self._window.changed.wait()

    def check(self, now: float) -> None:
        """Raises or clears the alert. Raising needs a minimum number of responses, and only a lower rate clears it."""
        settings, seconds = self._settings, self._settings.alert_window_seconds
        self._window.responses = {key: seen for key, seen in self._window.responses.items() if now - seen[0] < seconds}
        responses, duplicated = (
            len(self._window.responses),
            sum(is_duplicated for _, is_duplicated in self._window.responses.values()),
        )
        is_high = responses > 0 and duplicated / responses > settings.alert_rate
        figures = f"{duplicated:,} of {responses:,} responses in the last {seconds:g} s are duplicated"
        details = {
            "rate": rate(duplicated, responses),
            "responses": responses,
            "duplicated": duplicated,
            "threshold": settings.alert_rate,
            "window_seconds": seconds,
        }
        if _RATE_ALERT not in self._alerts.standing:
            if is_high and responses >= settings.alert_min_responses:
                message = f"The duplication rate is above {100 * settings.alert_rate:g}%: {figures}."
                self._alerts.open(_RATE_ALERT, _RATE_ALERT, f"{message} `riffd duplicates` names the cause.", **details)
        elif not is_high:
            del self._alerts.standing[_RATE_ALERT]
            message = f"The duplication alert has cleared: {figures}."
            logger.warning("{}", message)
            self._alerts.notify({"event": f"{_RATE_ALERT}_cleared", "message": message, **details})
