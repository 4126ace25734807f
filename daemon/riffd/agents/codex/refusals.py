"""The API's refusal of a conversation, as the client logs it."""

import re
from contextlib import suppress
from typing import NamedTuple

from riffd.agents.codex.decoding import RIFFD_KEY
from riffd.agents.codex.rollout import Rollout
from riffd.base.source import Source, lines
from riffd.base.text import encodable, gist, printable
from riffd.transcript.values import JSON_DECODER, parse, string_at

CURED = {"cured": True}
_CURED = f'"{RIFFD_KEY}":{{"cured":true}}'.encode()
_REFUSED = re.compile(r"invalid_request_error|\bstatus:? (400|413|422)\b|\b400 Bad Request")
# The client compacts by itself once the context is full.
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
    """A repair has removed its cause, and no request has been made since."""

    @property
    def quoted(self) -> str:
        """The API's own sentence, where the client kept it."""
        words = self.text
        with suppress(ValueError, RecursionError):
            words = string_at(JSON_DECODER.raw_decode(words, words.index("{"))[0], "error", "message") or words
        return f"“{printable(encodable(gist(words, _QUOTED_CHARACTERS)))}”"


def final_refusal(source: Source, rollout: Rollout) -> Refusal | None:
    """The last refusal since the model's last words. An outage that came after it does not make it go away."""
    for span in reversed(rollout.errors):
        event = parse(source.read(span.offset, span.size))["payload"]
        text = string_at(event, "error", "message") or string_at(event, "message") or ""
        if _REFUSED.search(text) and not _NOT_THE_TRANSCRIPT.search(text):
            return Refusal(span.line, text, any(_CURED in line for _, line in lines(source, span.offset)))
    return None
