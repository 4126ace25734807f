"""Finds leaked keys and passwords in the archive, reports them, and masks them in what riffd shows or stores."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from riffd.api.feature import Command, Feature, HealthFinding, Line, Section, StatusReport
from riffd.base.text import TextMask, counted

if TYPE_CHECKING:
    from riffd.features.erase.requests import FoundText
    from riffd.features.secrets.findings import Findings, FoundSecret, ScannerState
    from riffd.features.secrets.view import SecretsView
    from riffd.storage.entry import Entry
    from riffd.views import View


class SecretsFeature(Feature):
    commands = (
        Command(
            "secrets",
            f"{__name__}.commands",
            Section.ERASE,
            0,
            "List the keys and passwords found in transcripts, masked.",
        ),
    )

    @cached_property
    def state(self) -> "ScannerState":
        from riffd.features.secrets.findings import scanner_state

        return scanner_state(self.app.settings.secrets.scan)

    @property
    def view(self) -> "SecretsView":
        from riffd.features.secrets.view import SecretsView

        return self.app.get(SecretsView)

    @property
    def _has_scanned(self) -> bool:
        from riffd.storage.data_folder import DataFolder

        return os.path.exists(f"{self.app.get(DataFolder).path}/secrets")

    @property
    def _findings(self) -> "Findings":
        from riffd.features.secrets.findings import Findings

        return self.app.get(Findings)

    def _found(self) -> "list[FoundSecret]":
        return self._findings.listed() if self._has_scanned else []

    def views(self) -> "Iterable[View]":
        return [self.view] if self.state == "on" or self._has_scanned else []

    async def rebuild(self) -> None:
        if self._has_scanned:
            await self.view.feed.reset(self.view.discard)

    async def secret_mask(self, entries: "Sequence[Entry]" = ()) -> TextMask:
        from riffd.storage.journal import Journal

        if not self.app.settings.secrets.mask:
            return TextMask()
        await self._scan(entries)
        if self.app.is_daemon and self.state == "on" and not entries:
            await self.view.scan_live_sessions()
        # The scanner may have missed a secret whose redaction is waiting for a client to exit.
        waiting = [text for job in self.app.get(Journal).redaction_jobs if job.waiting for text in job.secret.texts]
        return await self._findings.mask(waiting) if waiting or self._has_scanned else TextMask()

    async def secrets_in(self, entries: "Sequence[Entry]") -> list[str]:
        await self._scan(entries)
        keys = {entry.key for entry in entries}
        return [each.kind for each in self._found() if any(entry.key in keys for entry, _ in each.places)]

    async def _scan(self, entries: "Sequence[Entry]") -> None:
        from riffd.storage.data_folder import DataFolder

        if entries and self.state == "on" and not self.app.get(DataFolder).is_read_only:
            await self.view.scan_now(entries)

    async def found_texts(self, ids: Sequence[str]) -> "list[FoundText]":
        from riffd.features.secrets.operations import found_texts

        return await found_texts(self.app, ids)

    def notice_for(self, entry: "Entry") -> str | None:
        from riffd.features.secrets.announcing import described

        if not (self._has_scanned and (new := self._findings.take_untold(entry.conversation))):
            return None
        self._findings.save()
        return f"riffd: this session holds {described(new)}. Revoke what is real, and see `riffd secrets`."

    def pulse(self) -> object:
        return tuple(each.id for each in self._found())

    async def status(self) -> StatusReport:
        findings = []
        if count := len(self._found()):
            message = f"Your transcripts hold {counted(count, 'secret')}, which riffd has archived too"
            findings.append(HealthFinding(kind="secrets", severity="warning", message=message, command="riffd secrets"))
        if self.state == "unavailable":
            from riffd.features.secrets.findings import NOT_SCANNING

            message = NOT_SCANNING[self.state]
            findings.append(HealthFinding(kind="no_secret_scanner", severity="notice", message=message, command=None))
        return StatusReport(await self.metrics(), findings)

    async def metrics(self) -> Mapping[str, Any]:
        return {"secrets": {"scanner": self.state, "found": len(self._found())}}

    @classmethod
    def status_lines(cls, status: Mapping[str, Any]) -> Iterable[tuple[str, Line]]:
        if status["secrets"]["scanner"] == "off":
            yield "Secrets", ["scanning is off"]


FEATURE = SecretsFeature
