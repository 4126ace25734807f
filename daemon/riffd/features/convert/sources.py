"""Opens a transcript from the disk or the archive, and repairs it in memory."""

import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.source import Source
from riffd.editing.copy import refuse_copy_of_erased
from riffd.editing.plan import NoSoundRepairError, plan_repair
from riffd.storage.bases import bases_of
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal
from riffd.storage.scope import Scope
from riffd.transcript.agent import FileKind, Inspector
from riffd.transcript.conversation import Checked
from riffd.transcript.issues import CheckReport, Issue, Risk, Severity
from riffd.transcript.summary import NO_SUMMARY, Summary

_UNWANTED = (Risk.MAY_BE_REWIND, Risk.OTHER_TURNS, Risk.OTHER_SESSION)


@dataclass
class Sources:
    """Reads one session and the transcripts that it inherits from. The files stay open until `files` is closed."""

    catalog: Catalog
    journal: Journal
    scope: Scope
    inspector: Inspector
    path: str
    files: ExitStack
    summary: Summary = NO_SUMMARY
    unrepaired: list[Issue] = field(default_factory=list)
    """The issues that a conversion's repair leaves in the transcripts."""

    def read(self) -> tuple[Checked, CheckReport]:
        """Return the session as it is. A file that was emptied is read from the archive."""
        entry = self.catalog.at(self.path)
        transcript, report = self._checked(self._open(self.path, entry))
        self.summary = transcript.checker.summarise(transcript.source)
        if not self.summary.messages and entry and entry.held_messages and entry.best_version:
            transcript, report = self._checked(self.files.enter_context(self.catalog.open(entry, entry.best_version)))
            self.summary = transcript.checker.summarise(transcript.source)
        if report.foreign is not None and not report.is_obsolete:
            raise RiffdError(f"{self.path} cannot be converted: {report.foreign}")
        return transcript, report

    def open(self, part_id: str) -> Source | None:
        layout = self.inspector.agent.layout
        fork = Entry(key="", path=self.path, kind=FileKind.TRANSCRIPT, summary=Summary(base=part_id))
        base = next(bases_of(self.catalog, fork), None)
        on_disk = (file.path for file in self.scope.files() if part_id in file.path)
        path = base.path if base else next((each for each in on_disk if layout.part_id_of(each) == part_id), None)
        if path is None or self.scope.excludes(path) or self.journal.is_forgotten(path):
            return None
        return self._open(path, base)

    def repaired(self, source: Source) -> Checked:
        return self.repair(*self._checked(source))

    def repair(self, transcript: Checked, report: CheckReport) -> Checked:
        issues = report.issues
        if any(issue.key in report.fixes and self._is_wanted(issue) for issue in issues):
            with suppress(NoSoundRepairError):
                plan = plan_repair(transcript.source, self.inspector, self._is_wanted)
                (checker := self.inspector.read(plan.result)).finish()
                transcript, issues = Checked(checker, plan.result), plan.remaining
        self.unrepaired += (issue for issue in issues if issue.rule not in self._external_rules())
        return transcript

    def _open(self, path: str, entry: Entry | None) -> Source:
        refuse_copy_of_erased(self.journal, path, entry)
        if entry is not None and entry.best_version is not None and not os.path.exists(path):
            return self.files.enter_context(self.catalog.open(entry, entry.best_version))
        return self.files.enter_context(open_file(path))

    def _checked(self, source: Source) -> tuple[Checked, CheckReport]:
        checker = self.inspector.read(source)
        return Checked(checker, source), checker.check(source)

    def _external_rules(self) -> set[str]:
        return {rule.name for rule in self.inspector.rules if rule.checks_external_state}

    def _is_wanted(self, issue: Issue) -> bool:
        """A copy also takes the unsafe fixes that bring history back, unless that may be rewound or another's.

        It takes none that discards content in order to get past a refusal, because fitting loses less.
        """
        if issue.fix is None or issue.risk in _UNWANTED or issue.rule in self._external_rules():
            return False
        is_structural = any(rule.is_structural for rule in self.inspector.rules if rule.name == issue.rule)
        return issue.fix == "safe" or is_structural or issue.severity is Severity.LOSES_HISTORY
