"""The requests that the erase feature answers, and their results, whose fields are public."""

from dataclasses import dataclass, field
from typing import TypedDict

from riffd.api.request import Request
from riffd.api.results import LocatedSession, Remaining


class Erased(LocatedSession):
    files: list[str]
    database_updated: bool
    synced: bool | None
    """Whether the job for the other machines has reached the server. It is None while sync is off."""
    remaining: list[Remaining]
    conversions: list[str]
    """The paths of the sessions that were converted from this one, or the reverse. They hold its text, and are kept."""


class ErasedPart(TypedDict):
    """What a `forget` or a `prune` erases of one session."""

    session: str
    agent: str
    title: str | None
    last_message_at: str
    path: str
    project: str | None
    bytes: int
    """The compressed size in the archive."""
    only_copy: bool


class ErasedMany(TypedDict):
    dry_run: bool
    before: str | None
    sessions: list[ErasedPart]
    kept: list[str]
    """The paths of the sessions that match, and that stay because a fork which stays continues from them."""
    database_updated: bool
    synced: bool | None
    remaining: list[Remaining]
    conversions: list[str]


class PrunedVersion(ErasedPart):
    version: int


class PruneResult(TypedDict):
    dry_run: bool
    has_limits: bool
    versions: list[PrunedVersion]
    awaiting_consent: list[PrunedVersion]
    consent_reason: str | None
    bytes: int
    only_copies: int
    """How many sessions lose their only copy."""
    warnings: list[str]
    disk_bytes_before: int
    disk_bytes: int


class FileWithSecret(TypedDict):
    path: str
    occurrences: int
    on_disk: int
    archived: list[str]
    """The archived versions and patches that contain the secret."""
    lines: list[int]
    waiting: str | None
    left: str | None


class SessionWithSecret(TypedDict):
    session: str
    agent: str
    path: str
    occurrences: int
    thinking_removed: int
    thinking_after: int
    waiting: str | None
    files: list[FileWithSecret]


class Redaction(TypedDict):
    dry_run: bool
    occurrences: int
    sessions: list[SessionWithSecret]
    other_files: list[FileWithSecret]
    """The files that belong to no single session."""
    rows_left: list[str]
    """The sessions that exist only in the database. Their rows are redacted in place."""
    database_updated: bool | None
    synced: bool | None
    awaited_machines: list[str]
    remaining: list[Remaining]


class RedactRequest(Request[Redaction], kw_only=True):
    handler = "riffd.features.erase.operations:redact"

    secret: str
    dry_run: bool = False


@dataclass(frozen=True)
class FoundText:
    id: str
    kind: str
    preview: str
    text: str | None = field(repr=False)
    """It is None if the archive no longer gives it."""


class NamedSecret(TypedDict):
    id: str
    kind: str
    preview: str


class SkippedSecret(NamedSecret):
    reason: str


class FoundRedaction(Redaction):
    secrets: list[NamedSecret]
    skipped: list[SkippedSecret]


class RedactFoundRequest(Request[FoundRedaction], kw_only=True):
    """Without ids, it covers every secret that was found and not dismissed."""

    handler = "riffd.features.erase.found:redact_found"

    ids: list[str] = []  # noqa: RUF012
    dry_run: bool = False


class LocateRequest(Request[str], kw_only=True):
    handler = "riffd.features.erase.forgetting:locate"

    session: str
    cwd: str


class ForgetRequest(Request[Erased], kw_only=True):
    handler = "riffd.features.erase.forgetting:forget"

    session: str
    cwd: str


class ForgetManyRequest(Request[ErasedMany], kw_only=True):
    handler = "riffd.features.erase.forgetting_many:forget_many"

    project: str = ""
    before: str = ""
    dry_run: bool = False
    paths: list[str] | None = None
    """The sessions that the user has seen and agreed to. No other is erased."""


class PruneRequest(Request[PruneResult], kw_only=True):
    handler = "riffd.features.erase.pruner:prune"

    dry_run: bool = False
    with_consent: bool = False
    """Whether the user agrees to erase what would otherwise be in `awaiting_consent`."""


class LiftRequest(Request[LocatedSession], kw_only=True):
    handler = "riffd.features.erase.forgetting:lift"

    session: str
    cwd: str
