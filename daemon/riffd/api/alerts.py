"""Alerts the user promptly: in the log, in `status`, and through their notify command."""

import json
import subprocess
from collections.abc import Sequence
from typing import Any, Self

import anyio
from loguru import logger

from riffd.base.app import App
from riffd.base.errors import describe
from riffd.base.logs import Problems

_NOTIFY_SECONDS = 10
_QUEUED_NOTIFICATIONS = 64


Alert = dict[str, Any]


class Alerts:
    """The active alerts. If the notify command falls behind, new alerts are logged but not queued for it."""

    def __init__(self, command: Sequence[str], problems: Problems) -> None:
        self.standing: dict[str, Alert] = {}
        self._command = list(command)
        self._problems = problems
        self._send, self._receive = anyio.create_memory_object_stream[Alert](_QUEUED_NOTIFICATIONS)

    @classmethod
    def build(cls, app: App) -> Self:
        app.resources.callback((alerts := cls(app.settings.notify_command, app.get(Problems))).close)
        return alerts

    def open(self, key: str, event: str, message: str, **details: object) -> None:
        self.standing[key] = {"event": event, "message": message, **details}
        logger.warning("{}", message)
        self.notify(self.standing[key])

    def notify(self, alert: Alert) -> None:
        if self._command and self._send.statistics().current_buffer_used < _QUEUED_NOTIFICATIONS:
            self._send.send_nowait(alert)

    async def run(self) -> None:
        async for alert in self._receive:
            try:
                with anyio.fail_after(_NOTIFY_SECONDS):
                    data, quiet = json.dumps(alert).encode() + b"\n", subprocess.DEVNULL
                    await anyio.run_process(self._command, input=data, stdout=quiet, stderr=quiet)
                self._problems.clear("notify command")
            except TimeoutError:
                self._problems.report("notify command", f"was stopped after {_NOTIFY_SECONDS} s")
            except subprocess.CalledProcessError as error:
                self._problems.report("notify command", f"exited with {error.returncode}")
            except (OSError, ValueError) as error:
                self._problems.report("notify command", f"cannot be run: {describe(error)}")
            except anyio.BrokenResourceError:
                pass  # The command is free to ignore its stdin.

    def close(self) -> None:
        self._send.close()
        self._receive.close()
