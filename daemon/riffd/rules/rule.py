"""What a rule is, what it reports, and when a fix is safe."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from inspect import getdoc, getmodule
from typing import Literal

from msgspec import Struct

from riffd.transcript.conversation import Conversation
from riffd.transcript.edits import Edit
from riffd.transcript.records import Node

Safety = Literal["safe", "unsafe"]


class Severity(StrEnum):
    BLOCKS_RESUME = "blocks_resume"
    LOSES_HISTORY = "loses_history"
    MINOR = "minor"


class Risk(StrEnum):
    """Why a fix is unsafe."""

    DISCARDS_CONTENT = "discards_content"
    INVALIDATES_THINKING = "invalidates_thinking"
    CARRIED_ON = "carried_on"
    MAY_BE_REWIND = "may_be_rewind"

    @property
    def summary(self) -> str:
        return _RISK_SUMMARIES[self]


_RISK_SUMMARIES = {
    Risk.DISCARDS_CONTENT: "it takes real content out of the conversation",
    Risk.INVALIDATES_THINKING: "the current client copes without it, and it invalidates later signed thinking",
    Risk.CARRIED_ON: "the session has carried on without that history, and it may no longer fit in the context",
    Risk.MAY_BE_REWIND: "the user may have rewound to the first prompt, and it would bring back what they withdrew",
}


@dataclass(frozen=True, eq=False, slots=True)
class Fix:
    """Several findings may share one fix, which is then applied once."""

    summary: str
    edits: tuple[Edit, ...]
    risk: Risk | None = None


@dataclass(frozen=True, slots=True)
class Finding:
    subject: str
    """What it is about, such as a uuid: the same wherever the line moves to."""
    line: int
    message: str
    """Holds no text of the conversation, since it goes to logs and the journal."""
    fix: Fix | None = None
    severity: Severity | None = None
    """Left out, it is the rule's first."""


class Issue(Struct, frozen=True):
    """A finding as it is reported and stored."""

    key: str
    rule: str
    severity: Severity
    line: int
    message: str
    fix: Safety | None = None
    fix_summary: str | None = None
    risk: Risk | None = None

    def operation(self, prefix: str = "") -> dict[str, object]:
        """Its fix, as the audit trail shows it. These fields are public."""
        return {"rule": self.rule, "line": self.line, "reason": self.message, "action": f"{prefix}{self.fix_summary}"}


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    find: Callable[[Conversation], Iterable[Finding]]
    severities: tuple[Severity, ...]
    fix: str | None = None
    risks: tuple[Risk, ...] = ()
    needs_every_line: bool = True
    """A line that riffd cannot read could change what it finds."""

    @property
    def documentation(self) -> str:
        return getdoc(getmodule(self.find)) or ""

    @property
    def title(self) -> str:
        return self.documentation.partition("\n")[0]


def risk_to_thinking(conversation: Conversation, node: Node, cured_error: re.Pattern[str]) -> Risk | None:
    """The risk of changing what is sent from `node` on, for a fix that the current client does not need."""
    needed = conversation.final_error is not None and cured_error.search(conversation.final_error[1])
    return Risk.INVALIDATES_THINKING if not needed and conversation.is_ahead_of_signed_thinking(node) else None


def shown(identifier: str) -> str:
    """An id from a transcript, fit for a message."""
    return re.sub(r"[^\x21-\x7e]", "?", identifier[:64]) or "(no id)"
