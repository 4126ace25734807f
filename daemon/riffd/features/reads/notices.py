"""Tells the user, through the hook, that their open session is damaged."""

from riffd.base.bounded import put
from riffd.base.text import printable
from riffd.storage.catalog import Catalog
from riffd.transcript.issues import Severity
from riffd.transcript.lookups import HookEvent, HookMoment

_MAX_SESSIONS = 256
_SHOWN_TO_THE_USER = (HookMoment.PROMPT_SUBMITTED, HookMoment.BEFORE_CALL, HookMoment.AFTER_CALL, HookMoment.TURN_ENDED)


class DamageNotices:
    """Uses only the issues that the daemon has already found, so that the hook never waits for a check."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._reported: dict[str, set[str]] = {}
        """The rules already reported for each entry. Issues would not do, since each new API refusal is a new issue."""

    def notice_for(self, event: HookEvent) -> str | None:
        entry = self._catalog.at(event.main_transcript)
        if entry is None or event.subagent or event.moment not in _SHOWN_TO_THE_USER:
            return None
        harmful = [issue for issue in entry.issues if issue.severity is not Severity.MINOR]
        reported = self._reported.pop(entry.key, set())
        if not harmful:
            return None
        put(self._reported, entry.key, reported | {issue.rule for issue in harmful}, _MAX_SESSIONS)
        if not (new := [issue for issue in harmful if issue.rule not in reported]):
            return None
        issue = min(new, key=lambda issue: issue.severity is not Severity.BLOCKS_RESUME)
        effect = "can block it" if issue.severity is Severity.BLOCKS_RESUME else "will cost history"
        command = f"riffd resume {entry.session_id[:8]}"
        return printable(f"riffd: this session has damage that {effect}. {issue.message} Quit, and run `{command}`.")
