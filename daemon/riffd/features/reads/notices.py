"""Tells the user, through the hook, that their open session is damaged, or what another feature has to say of it."""

from collections.abc import Sequence

from riffd.api.feature import Feature
from riffd.base.dictionaries import put
from riffd.base.text import printable
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.transcript.issues import Severity
from riffd.transcript.lookups import HookEvent, HookMoment

_MAX_SESSIONS = 256
_SHOWN_TO_THE_USER = (HookMoment.PROMPT_SUBMITTED, HookMoment.BEFORE_CALL, HookMoment.AFTER_CALL, HookMoment.TURN_ENDED)


class SessionNotices:
    """Uses only the issues that the daemon has already found, so that the hook never waits for a check."""

    def __init__(self, catalog: Catalog, features: Sequence[Feature]) -> None:
        self._catalog, self._features = catalog, features
        self._shown: dict[tuple[str, Feature], str] = {}
        self._reported: dict[str, set[str]] = {}
        """The rules already reported for each entry. Issues would not do, since each new API refusal is a new issue."""

    def notice_for(self, event: HookEvent) -> str | None:
        entry = self._catalog.at(event.main_transcript)
        if entry is None or event.subagent or event.moment not in _SHOWN_TO_THE_USER:
            return None
        return self._from_features(entry) or self._about_damage(entry)

    def _from_features(self, entry: Entry) -> str | None:
        for feature in self._features:
            notice, before = feature.notice_for(entry), self._shown.pop((entry.key, feature), None)
            if notice and put(self._shown, (entry.key, feature), notice, _MAX_SESSIONS) != before:
                return printable(notice)
        return None

    def _about_damage(self, entry: Entry) -> str | None:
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
