"""Follows a session's responses, and keeps the record of their duplicates."""

import logging
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from threading import RLock
from typing import Literal
from uuid import uuid4

from riffd.stream._relay import relay, relay_async
from riffd.stream._reports import DuplicationEvent, Metrics, ResponseMetadata
from riffd.stream._response import Duplicate, ResponseFilter
from riffd.transcript.passages.detector import REMEMBERED_TEXTS, Detector
from riffd.transcript.passages.findings import advise
from riffd.transcript.passages.prose import MAX_PASSAGE, is_passage

KEPT_EVENTS = 1_000

logger = logging.getLogger("riffd.stream")


class ResponseTracker:
    """Passes on a session's streamed responses, one after another, without their duplicates.

    `mode` says what a chunk holds: only new text ("delta"), or all the text so far ("cumulative").
    `user_id`, `model` and `temperature` only label the metadata and the advice, and may be set later.

    Any thread or task may call any method. Responses that stream at the same time need a tracker each.
    """

    def __init__(
        self,
        session_id: str,
        *,
        mode: Literal["delta", "cumulative"] = "delta",
        user_id: str | None = None,
        model: str | None = None,
        temperature: float | None = None,
    ) -> None:
        if mode not in ("delta", "cumulative"):
            raise ValueError(f"mode must be 'delta' or 'cumulative', not {mode!r}")
        self.session_id = session_id
        self.user_id = user_id
        self.model = model
        self.temperature = temperature
        self._cumulative = mode == "cumulative"
        self._lock = RLock()  # Reentrant, so that a log handler may read the tracker.
        self._detector = Detector()
        self._earlier: deque[str] = deque(maxlen=REMEMBERED_TEXTS)
        self._same_prompt = False
        self._events: deque[DuplicationEvent] = deque(maxlen=KEPT_EVENTS)
        self._event_count = 0
        self._errors = 0
        self._past = Metrics()
        self._begin()

    def feed(self, text: str, final: bool = False) -> str:
        """Take a chunk, and return the text to show now.

        `final` marks an aggregate: the whole response again, perhaps with more. It ends the response.
        The first chunk after the end of a response begins the next one.
        """
        if not isinstance(text, str):
            raise TypeError(f"a chunk must be a str, not {type(text).__name__}")
        with self._lock:
            if self._ended:
                self._count_past_response()
                self._begin()
            shown = self._response.feed(text, final=final)
            if final:
                shown += self._end()
            self._record_duplicates()
            return shown

    def close(self, *, end_of_turn: bool = True) -> str:
        """End the response, and return what was held back.

        Pass `end_of_turn=False` if the next response answers the same prompt, as it does after a tool
        call or a retry. Otherwise nothing in it counts as a repeat of this one: the user may have asked again.
        """
        with self._lock:
            shown = self._end() if self._response.chunks and not self._ended else ""
            self._same_prompt = not end_of_turn
            self._record_duplicates()
            return shown

    def wrap(self, chunks: Iterable[str | tuple[str, bool]]) -> Generator[str, None, None]:
        """Feed one response's chunks, each a text or a `(text, final)` pair, and yield the text to show.

        If `chunks` raises, the text that was held back is yielded first.
        """
        return relay(chunks, self._feed_wrapped, self._close_wrapped)

    def wrap_async(self, chunks: AsyncIterable[str | tuple[str, bool]]) -> AsyncGenerator[str, None]:
        """Do what `wrap` does, for an asynchronous stream."""
        return relay_async(chunks, self._feed_wrapped, self._close_wrapped)

    @property
    def response_id(self) -> str:
        """The unique id of the current response, or of the last one until the next begins."""
        return self._response_id

    @property
    def metadata(self) -> ResponseMetadata:
        """The current response, or the last one until the next begins."""
        with self._lock:
            return ResponseMetadata(
                response_id=self._response_id,
                session_id=self.session_id,
                user_id=self.user_id,
                time=self._began,
                chunks=self._response.chunks,
                duplicate_chunks=self._response.duplicate_chunks,
                model=self.model,
                temperature=self.temperature,
            )

    @property
    def events(self) -> list[DuplicationEvent]:
        """The latest 1,000 duplication events of all responses, oldest first."""
        with self._lock:
            return list(self._events)

    @property
    def metrics(self) -> Metrics:
        """Totals over all responses, the current one included."""
        with self._lock:
            return (
                self._past + self._count_response() + Metrics(duplication_events=self._event_count, errors=self._errors)
            )

    def _begin(self) -> None:
        if not self._same_prompt:
            self._earlier.clear()
            self._detector = Detector()
        self._response_id = str(uuid4())
        self._began = datetime.now(UTC)
        self._response = ResponseFilter(
            cumulative=self._cumulative, earlier=tuple(self._earlier), on_error=self._handle_error
        )
        self._ended = self._same_prompt = False

    def _end(self) -> str:
        self._ended = True
        shown = self._response.finish()
        try:
            self._review()
        except Exception as error:
            self._handle_error(error)
        return shown

    def _review(self) -> None:
        """Report the duplicates that were not safe to drop, and remember the text for the rest of the turn."""
        response = self._response
        if not response.resent_text_was_shown:  # Resent text would be blamed on the model.
            response.duplicates += [
                Duplicate(finding.method, finding.stage, finding.position, finding.preview, dropped=False)
                for finding in self._detector.response(self._response_id, self._response_id, [response.shown])
            ]
        text = response.scanner.text if response.scanner else ""
        if len(text) <= MAX_PASSAGE and is_passage(text.rstrip()):
            # A text that extends an earlier one replaces it.
            for superseded in [earlier for earlier in self._earlier if text.startswith(earlier)]:
                self._earlier.remove(superseded)
            self._earlier.append(text)

    def _record_duplicates(self) -> None:
        duplicates = self._response.duplicates
        while duplicates:
            try:
                self._record(duplicates.pop(0))
            except Exception as error:
                self._handle_error(error)

    def _record(self, duplicate: Duplicate) -> None:
        event = DuplicationEvent(
            event_id=str(uuid4()),
            session_id=self.session_id,
            response_id=self._response_id,
            time=datetime.now(UTC),
            advice=advise(duplicate.stage, self.model, {"temperature": self.temperature}),
            **duplicate._asdict(),
        )
        self._events.append(event)
        self._event_count += 1
        # The message holds no preview, because logs travel further than conversations should.
        logger.warning(
            "%s a duplicate: session=%s response=%s stage=%s method=%s. %s",
            "Dropped" if event.dropped else "Showed",
            event.session_id,
            event.response_id,
            event.stage,
            event.method,
            event.advice,
            extra={"session_id": event.session_id, "response_id": event.response_id, "stage": event.stage.value},
        )

    def _count_response(self) -> Metrics:
        response = self._response
        return Metrics(
            responses=int(response.chunks > 0), chunks=response.chunks, duplicate_chunks=response.duplicate_chunks
        )

    def _count_past_response(self) -> None:
        try:
            self._past += self._count_response()
        except Exception as error:
            self._handle_error(error)

    def _handle_error(self, error: Exception) -> None:
        self._errors += 1
        with suppress(Exception):  # Logging may be what failed.
            logger.error("Tracking failed in session %s; the text went through.", self.session_id, exc_info=error)

    def _feed_wrapped(self, chunk: str | tuple[str, bool]) -> list[str]:
        shown = self.feed(*chunk) if isinstance(chunk, tuple) else self.feed(chunk)
        return [shown] if shown else []

    def _close_wrapped(self) -> list[str]:
        shown = self.close()
        return [shown] if shown else []
