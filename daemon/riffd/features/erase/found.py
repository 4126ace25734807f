"""`riffd redact --found`: removes the secrets that a later feature has found."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.features.erase.eraser import Eraser
from riffd.features.erase.operations import RedactionReport
from riffd.features.erase.redactor import RedactionRefusedError, RedactionResult, Redactor
from riffd.features.erase.requests import FoundRedaction, FoundText, NamedSecret, RedactFoundRequest, SkippedSecret
from riffd.storage.job_ledger import JobState
from riffd.transcript.secret import Secret


@runtime_checkable
class FoundSource(Protocol):
    async def found_texts(self, ids: Sequence[str]) -> list[FoundText]:
        """Return the secrets with these ids, or all of them if none is given."""


async def redact_found(
    request: RedactFoundRequest, app: App, redactor: Redactor, eraser: Eraser, report: RedactionReport
) -> FoundRedaction:
    found = [each for source in app.extensions(FoundSource) for each in await source.found_texts(request.ids)]
    accepted, refused, result = await _screened(found, redactor)
    secret, jobs = Secret.several(list(accepted.values())) if accepted else None, list[JobState]()
    if secret is not None and not request.dry_run:
        result, jobs = await eraser.redact(secret, result)
    return {
        **await report.of(secret, result, jobs, is_dry_run=request.dry_run),
        "secrets": [NamedSecret(id=each.id, kind=each.kind, preview=each.preview) for each in accepted],
        "skipped": [SkippedSecret(id=e.id, kind=e.kind, preview=e.preview, reason=why) for e, why in refused.items()],
    }


async def _screened(
    found: list[FoundText], redactor: Redactor
) -> tuple[dict[FoundText, Secret], dict[FoundText, str], RedactionResult]:
    """Return the secrets that may be removed, why each other one may not, and where the former are."""
    accepted, refused = dict[FoundText, Secret](), dict[FoundText, str]()
    for each in found:
        try:
            if each.text is None:
                raise RiffdError("its archived copy cannot be read; `riffd verify` checks the archive")
            accepted[each] = Secret(each.text)
        except RiffdError as error:
            refused[each] = str(error)

    async def scan(group: list[FoundText]) -> RedactionResult | None:
        """Each scan reads every file, so the secrets are tried together, and halved only if one is refused."""
        try:
            return await redactor.scan(Secret.several([accepted[each] for each in group]))
        except RedactionRefusedError as error:
            if not group[1:]:
                refused[group[0]] = str(error)
                del accepted[group[0]]
            for half in (group[: len(group) // 2], group[len(group) // 2 :]) if group[1:] else ():
                await scan(half)
            return None

    while accepted:
        count = len(accepted)
        if (result := await scan(list(accepted))) is not None:
            return accepted, refused, result
        if len(accepted) == count:
            raise RiffdError("these secrets cannot be removed together; give `riffd redact --found` one id at a time")
    return accepted, refused, RedactionResult([])
