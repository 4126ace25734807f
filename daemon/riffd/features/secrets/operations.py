"""Lists the secrets that were found, dismisses false alarms, and hands the others to `riffd redact --found`."""

from collections.abc import Sequence
from dataclasses import dataclass

from anyio import to_thread

from riffd.api.progress import Progress
from riffd.api.results import Page
from riffd.api.sessions import linked, time_view
from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.features.erase.peers import Peers
from riffd.features.erase.requests import FoundText
from riffd.features.secrets.findings import NOT_SCANNING, PRIVATE_KEY, Findings, FoundSecret
from riffd.features.secrets.requests import DismissRequest, Secrets, SecretsPageRequest, SecretsRequest, SecretView
from riffd.features.secrets.view import SecretsView
from riffd.features.secrets.windows import WINDOW_BYTES
from riffd.ingest.backlog import Backlog
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry

_MIN_PREVIEWED, _PREVIEW_START, _PREVIEW_END = 20, 4, 2
_WITHOUT_PREVIEW = (PRIVATE_KEY, "generic-credential-uri", "mongodb-connection-string")
_LISTED_UNREADABLE = 5


@dataclass
class SecretReport:
    _view: SecretsView
    findings: Findings
    _catalog: Catalog
    _backlog: Backlog
    _peers: Peers
    _progress: Progress

    async def catch_up(self) -> None:
        """Archive and scan what is new. It commits as it goes, so an interrupted scan is not repeated."""
        if not self._backlog.is_daemon and self._view.is_scanning:
            await self._backlog.read_everything()
        entries, batch, size = self._view.unscanned_entries(), list[Entry](), 0
        progress = self._progress
        progress.done, progress.total = 0, sum(map(self._view.unscanned_bytes, entries))
        try:
            for entry in entries:
                batch.append(entry)
                if (size := size + self._view.unscanned_bytes(entry)) >= WINDOW_BYTES or entry is entries[-1]:
                    await self._view.scan_now(batch)
                    progress.done, batch, size = progress.done + size, [], 0
        except RiffdError as error:
            raise RiffdError(f"the secret scanner failed: {error}") from None
        finally:
            progress.done = progress.total = 0

    def named(self, ids: Sequence[str]) -> list[FoundSecret]:
        """The error does not repeat an unknown id, which may be a secret that was given by mistake."""
        by_id = {each.id: each for each in self.findings.listed(dismissed=True)}
        if unknown := [number for number, each in enumerate(ids, 1) if each not in by_id]:
            which = f"id number {unknown[0]}" if ids[1:] else "that id"
            raise RiffdError(f"no secret has {which}, so nothing was changed; `riffd secrets --all` lists the ids")
        return [by_id[each] for each in dict.fromkeys(ids)]

    async def texts(self, found: Sequence[FoundSecret]) -> list[str | None]:
        return await to_thread.run_sync(lambda: list(map(self.findings.text_of, found)))

    async def result(self, found: Sequence[FoundSecret]) -> Secrets:
        view = self._view
        notes = [f"{NOT_SCANNING[view.state]}."] if not view.is_scanning else []
        notes += [f"Not scanned: {why}." for why in list(view.unreadable.values())[:_LISTED_UNREADABLE]]
        return {
            "secrets": list(map(self._secret_view, found, await self.texts(found))),
            "dismissed": sum(each.is_dismissed for each in self.findings.listed(dismissed=True)),
            "scanner": view.state,
            "unscanned_bytes": sum(map(view.unscanned_bytes, view.unscanned_entries())) + self._backlog.unread_bytes,
            "notes": notes,
        }

    def _secret_view(self, secret: FoundSecret, text: str | None) -> SecretView:
        sessions = {self.session_of(entry).conversation: (entry, place) for entry, place in reversed(secret.places)}
        return {
            "id": secret.id,
            "kind": secret.kind,
            "preview": preview(text, secret.kind),
            "origin": next((place.origin for _, place in secret.places if place.origin != "other"), "other"),
            "first_seen": time_view(secret.places[0][1].at),
            "sessions": [
                {
                    "session": self.session_of(entry).session_id,
                    "agent": entry.agent.name,
                    "path": entry.path,
                    "version": place.version,
                    "line": place.line,
                }
                for entry, place in sorted(sessions.values(), key=lambda each: each[1].at)
            ],
            "synced": any(self._peers.has_left_machine(entry.path, place.end) for entry, place in secret.places),
            "dismissed": secret.is_dismissed,
        }

    def session_of(self, entry: Entry) -> Entry:
        """Return the main transcript of the session to which a file belongs."""
        served = self._catalog.session_served_by(entry)
        return self._catalog.at(served.owner) or served


def preview(text: str | None, kind: str) -> str:
    """Show enough to tell one key from another. Of a password, which a person may have chosen, nothing is shown."""
    if text is None or len(text) < _MIN_PREVIEWED or kind in _WITHOUT_PREVIEW:
        return "…"
    return f"{text[:_PREVIEW_START]}…{text[-_PREVIEW_END:]}"


async def secrets(request: SecretsRequest, report: SecretReport) -> Secrets:
    await report.catch_up()
    return await report.result(report.findings.listed(dismissed=request.dismissed))


async def dismiss_secrets(request: DismissRequest, report: SecretReport) -> Secrets:
    report.findings.set_dismissed([each.fingerprint for each in report.named(request.ids)], not request.undo)
    report.findings.save()
    return await report.result(report.named(request.ids))


async def secrets_page(request: SecretsPageRequest, report: SecretReport, catalog: Catalog) -> Page:
    result = await report.result(report.findings.listed())
    rows = [
        {
            **each,
            "sessions": [linked(s, (e := catalog.at(s["path"])) and report.session_of(e)) for s in each["sessions"]],
        }
        for each in reversed(result["secrets"])
        if request.agent in (None, *(session["agent"] for session in each["sessions"]))
    ]
    return {**result, "secrets": rows}


async def found_texts(app: App, ids: Sequence[str]) -> list[FoundText]:
    """Return the named secrets, or else all that were not dismissed."""
    await (report := app.get(SecretReport)).catch_up()
    found = report.named(ids) if ids else report.findings.listed()
    if not (found or app.get(SecretsView).is_scanning):
        raise RiffdError(NOT_SCANNING[app.get(SecretsView).state])
    texts = await report.texts(found)
    return [
        FoundText(each.id, each.kind, preview(text, each.kind), text) for each, text in zip(found, texts, strict=True)
    ]
