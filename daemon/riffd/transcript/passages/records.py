"""Feeds a transcript's records to the duplicate detector."""

from dataclasses import replace

from riffd.base.saved import Saved
from riffd.transcript.passages.detector import REMEMBERED_KEYS, Detector, ToolCall
from riffd.transcript.passages.findings import PREVIEW_LENGTH, RepeatFinding, RepeatKind
from riffd.transcript.records import Call, Pairer, Record, Text

RecordFindings = tuple[tuple[RepeatKind, ...], list[RepeatFinding]]
"""The types of message in a record, and the duplicates that it completes."""


class RecordRepeats(Saved):
    """Finds the duplicates in one transcript, whose records it must be given in order."""

    stop_hook: str | None
    """The Stop hook that has blocked since the last prompt. It is empty if the hook's feedback does not name it."""
    _main: Detector
    _subagents: Detector
    _callers: Pairer[str]

    def __init__(self) -> None:
        self.stop_hook = None
        # Old clients keep a subagent's records in the main file, and the main thread may quote its answer.
        self._main, self._subagents = Detector(), Detector()
        self._detectors = {False: self._main, True: self._subagents}
        self._callers = Pairer[str](REMEMBERED_KEYS)

    def take(self, record: Record) -> RecordFindings:
        if record.role == "assistant":
            return self._take_response(record)
        if record.role != "user":
            return (), []
        return self._take_results(record) or self._take_prompt(record)

    def _take_response(self, record: Record) -> RecordFindings:
        response = record.response or record.uuid
        texts, calls = [], []
        for block in () if record.is_api_error else record.blocks:
            if isinstance(block, Text):
                texts.append(block.text)
            elif isinstance(block, Call) and block.runs_locally:
                self._callers.note(block, response)
                calls.append(ToolCall(block.id, block.name, block.text[len(block.name) + 1 :]))
        findings = self._detectors[record.is_subagent].response(
            record.uuid, response, texts, calls, parent_id=record.parent
        )
        return (RepeatKind.TEXT,) * bool(texts) + (RepeatKind.CALL,) * bool(calls), findings

    def _take_results(self, record: Record) -> RecordFindings | None:
        detector, findings = self._detectors[record.is_subagent], []
        for result in (results := record.results):
            copies = detector.result(
                record.uuid, result.call_id, result.text, is_error=result.failed, parent_id=record.parent
            )
            findings += [replace(copy, response_id=self._callers.find(result, closing=False)) for copy in copies]
        return ((RepeatKind.RESULT,), findings) if results else None

    def _take_prompt(self, record: Record) -> RecordFindings:
        if record.stop_hook is not None:
            self.stop_hook = record.stop_hook[:PREVIEW_LENGTH]
        if record.stop_hook is not None or record.is_from_client:
            return (), []
        self.stop_hook, detector = None, self._detectors[record.is_subagent]
        return (RepeatKind.PROMPT,), detector.prompt(record.uuid, record.text, parent_id=record.parent)
