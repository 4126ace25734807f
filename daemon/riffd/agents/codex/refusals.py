"""Finds an API refusal that the client logged."""

import re
from contextlib import suppress
from typing import NamedTuple

from riffd.agents.codex.decoding import RIFFD_KEY
from riffd.agents.codex.rollout import Rollout
from riffd.base.source import Source, lines
from riffd.base.text import encodable, one_line_preview, printable
from riffd.transcript.values import JSON_DECODER, parse, string_at

CURED = {"cured": True}
_CURED = f'"{RIFFD_KEY}":{{"cured":true}}'.encode()
_REFUSED = re.compile(r"invalid_request_error|\bstatus:? (400|413|422)\b|\b400 Bad Request")
# These errors are not caused by the transcript. A full context is among them, because the client then compacts.
_NOT_THE_TRANSCRIPT = re.compile(
    r"\bstatus:? (40[1-4]|429)\b|api[ _]key|usage limit|quota|billing|context[ _](window|length)|model_not_found"
    r"|model is not supported|unsupported[ _](parameter|value)|invalid schema|usage policy",
    re.IGNORECASE,
)
_QUOTED_CHARACTERS = 300


class Refusal(NamedTuple):
    line: int
    text: str
    is_cured: bool
    """Whether a repair has removed the cause, and no request has been made since."""

    @property
    def quoted(self) -> str:
        """The API's own error message if the client kept it, or else the logged text, in quotation marks."""
        words = self.text
        with suppress(ValueError, RecursionError):
            words = string_at(JSON_DECODER.raw_decode(words, words.index("{"))[0], "error", "message") or words
        return f"“{printable(encodable(one_line_preview(words, _QUOTED_CHARACTERS)))}”"


def final_refusal(source: Source, rollout: Rollout) -> Refusal | None:
    """Return the last refusal after the model's last response. A later error, such as an outage, does not hide it."""
    for span in reversed(rollout.errors):
        event = parse(source.read(span.offset, span.size))["payload"]
        text = string_at(event, "error", "message") or string_at(event, "message") or ""
        if _REFUSED.search(text) and not _NOT_THE_TRANSCRIPT.search(text):
            return Refusal(span.line, text, any(_CURED in line for _, line in lines(source, span.offset)))
    return None
