"""Tells the history that a conversion carried into a session from what the session's own agent did."""

from riffd.base.saved import Saved
from riffd.transcript.records import Record

NOTE_TAG = "riffd-note"
"""The tag of the note that opens a converted session."""


class CarriedOver(Saved):
    """A conversion writes no model names, so its history runs from the note to the first record that has one."""

    _has_note: bool
    _has_model: bool

    def __init__(self) -> None:
        self._has_note = self._has_model = False

    def includes(self, record: Record) -> bool:
        """Call this for every record, in order."""
        self._has_model = self._has_model or record.model is not None
        if self._has_model:
            return False
        self._has_note = self._has_note or record.text.startswith(f"<{NOTE_TAG}>")
        return self._has_note
