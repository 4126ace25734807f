"""Filters the chunks of one response into the text that is shown."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from riffd.stream._received import Received
from riffd.transcript.passages.findings import PREVIEW_LENGTH, Method, Stage
from riffd.transcript.passages.prose import MAX_PASSAGE, are_similar, is_varied
from riffd.transcript.passages.scanner import RepeatScanner, TextSpan

_GROWING_CHUNKS = 3
"""A stream is recognised as cumulative after this many chunks in a row that each extend the previous one."""


class Duplicate(NamedTuple):
    method: Method
    stage: Stage
    position: int
    preview: str
    dropped: bool


class ResponseFilter:
    """Holds one response's text. Detection only returns offsets into it, so a failure there cannot lose any text."""

    def __init__(self, *, cumulative: bool, earlier: Sequence[str], on_error: Callable[[Exception], None]) -> None:
        self.chunks = 0
        self.duplicate_chunks = 0
        self.duplicates: list[Duplicate] = []
        """The duplicates that the tracker has not yet collected."""
        self.resent_text_was_shown = False
        self.scanner: RepeatScanner | None = RepeatScanner(earlier)
        """This is None once the scanner has failed."""
        self._cumulative = cumulative
        self._on_error = on_error
        self._received = Received()
        self._resending_reported = False
        self._last_chunk = ""
        self._growing_chunks = 0
        self._held = ""
        self._held_from = 0  # The scanner's offset of `_held`.
        self._taken = 0  # The offset up to which text has been shown or dropped.
        self._held_chunks: deque[TextSpan] = deque()  # The held chunks that are not yet counted as duplicates.
        self._shown: list[str] = []
        self._shown_length = 0

    @property
    def shown(self) -> str:
        """The text shown so far. Long text is clipped."""
        return "".join(self._shown)

    def feed(self, chunk: str, *, final: bool) -> str:
        self.chunks += 1
        try:
            fresh = self._strip_resent(chunk, final=final)
        except Exception as error:
            self._on_error(error)
            fresh = chunk
        start = self._held_from + len(self._held)
        self._held += fresh
        if len(fresh) < len(chunk):
            self.duplicate_chunks += 1
        elif fresh:
            self._held_chunks.append(TextSpan(start, start + len(fresh)))
        return self._release(lambda scanner: scanner.scan(fresh))

    def finish(self) -> str:
        return self._release(lambda scanner: scanner.finish())

    def _strip_resent(self, chunk: str, *, final: bool) -> str:
        """Return the part of `chunk` that does not resend the earlier chunks."""
        if not chunk:
            return chunk
        if not (final or self._cumulative):
            self._detect_undeclared_cumulative(chunk)
        elif self._received.length:
            rest = self._received.rest_of(chunk)
            if rest is None and self._cumulative and self._received.start.startswith(chunk):
                rest = ""  # An older snapshot arrived late.
            if rest is None:
                # What is on the screen cannot be taken back, so a revision is shown in full.
                if are_similar(self._received.start, chunk[:MAX_PASSAGE]):
                    self._report_resending(Method.SIMILARITY, chunk, dropped=False)
                self._received = Received()
            else:
                self._report_resending(Method.HASH, chunk, dropped=True)
                chunk = rest
        self._received.add(chunk)
        return chunk

    def _detect_undeclared_cumulative(self, chunk: str) -> None:
        last, self._last_chunk = self._last_chunk, chunk
        grows = len(chunk) > len(last) and chunk.startswith(last)
        self._growing_chunks = self._growing_chunks + 1 if grows else 1
        if self._growing_chunks >= _GROWING_CHUNKS and not self._resending_reported and is_varied(last):
            self._report_resending(Method.PATTERN, chunk, dropped=False)

    def _report_resending(self, method: Method, chunk: str, *, dropped: bool) -> None:
        # Resending is a property of the whole stream, so one report covers all chunks that are treated alike.
        already_reported = self._resending_reported if dropped else self.resent_text_was_shown
        if not already_reported:
            self.duplicates.append(Duplicate(method, Stage.STREAM, self._shown_length, chunk[:PREVIEW_LENGTH], dropped))
        self._resending_reported = True
        self.resent_text_was_shown |= not dropped

    def _release(self, step: Callable[[RepeatScanner], list[TextSpan]]) -> str:
        """Run a step of the scanner, and return the held text that is now final, without the repeats."""
        repeats: list[TextSpan] = []
        settled = self._held_from + len(self._held)
        if self.scanner:
            try:
                repeats, settled = step(self.scanner), self.scanner.final_until
            except Exception as error:
                self._on_error(error)
                self.scanner = None
        released = ""
        for repeat in repeats:
            released += self._show_until(repeat.start)
            self._drop(repeat)
        released += self._show_until(settled)
        self._held, self._held_from = self._held[settled - self._held_from :], settled
        return released

    def _show_until(self, offset: int) -> str:
        text = self._take_until(offset)
        while self._held_chunks and self._held_chunks[0].end <= offset:
            self._held_chunks.popleft()
        if text and self._shown_length < MAX_PASSAGE:
            self._shown.append(text[: MAX_PASSAGE - self._shown_length])
        self._shown_length += len(text)
        return text

    def _drop(self, repeat: TextSpan) -> None:
        preview = self._take_until(repeat.end)[:PREVIEW_LENGTH]
        while self._held_chunks and self._held_chunks[0].start < repeat.end:
            self._held_chunks.popleft()
            self.duplicate_chunks += 1
        if not self.resent_text_was_shown:  # Otherwise the stream has already been reported as the cause.
            stage = Stage.MODEL if repeat.start else Stage.RUNNER
            self.duplicates.append(Duplicate(Method.HASH, stage, self._shown_length, preview, dropped=True))

    def _take_until(self, offset: int) -> str:
        start, self._taken = self._taken, offset
        return self._held[start - self._held_from : offset - self._held_from]
