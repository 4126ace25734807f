"""Sends the picker's requests from other threads, so that no keystroke waits for one."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from riffd.api import client
from riffd.api.output import Backend
from riffd.api.request import Request, Requester, Result

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

_Value = TypeVar("_Value")


def _in_thread(work: Callable[[], _Value]) -> "Future[_Value]":
    """Unlike an executor's, this thread does not delay the program's exit."""
    future: Future[_Value] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class BackgroundRequester:
    """Asks the daemon, or else opens the data folder in a thread. That thread releases it whenever requests pause."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._lock = threading.Lock()
        self._serving: Future[None] | None = None
        self._opened: Future[tuple[BlockingPortal, Requester]] = Future()
        self._is_closed = False

    def submit(self, request: Request[Result]) -> "Future[Result]":
        return _in_thread(lambda: self._ask(request))

    def close(self) -> None:
        """Cancels the open requests, and waits until the data folder is released."""
        with self._lock:
            self._is_closed = True
        if self._serving is not None and self._opened.exception() is None:
            portal, _ = self._opened.result()
            portal.call(portal.stop, True)
            self._serving.result()

    def _ask(self, request: Request[Result]) -> Result:
        with suppress(client.NoDaemonError):
            return client.ask_daemon(request)
        with self._lock:
            if self._is_closed:
                raise client.NoDaemonError("the picker has closed")
            self._serving = self._serving or _in_thread(self._serve)
        portal, requester = self._opened.result()
        return portal.call(requester.ask, request)

    def _serve(self) -> None:
        try:
            import anyio

            from riffd.base import logs

            logs.configure("critical")  # A log line would garble the screen. A failed request shows its own error.
            anyio.run(self._serve_until_stopped)
        except BaseException as error:
            if not self._opened.done():
                self._opened.set_exception(error)
            raise

    async def _serve_until_stopped(self) -> None:
        import anyio
        from anyio.from_thread import BlockingPortal

        requester = self._backend.requester()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(requester.run)
            async with BlockingPortal() as portal:
                self._opened.set_result((portal, requester))
                await portal.sleep_until_stopped()
            tasks.cancel_scope.cancel()
