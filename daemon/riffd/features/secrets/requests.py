"""The requests that the secrets feature answers, and their results, whose fields are public."""

from typing import TypedDict

from riffd.api.request import Request
from riffd.api.results import Page


class SecretSession(TypedDict):
    session: str
    agent: str
    path: str
    """The file that holds the secret, which may be a subagent's transcript or a side file."""
    version: int
    line: int


class SecretView(TypedDict):
    id: str
    kind: str
    preview: str
    origin: str
    first_seen: str
    sessions: list[SecretSession]
    synced: bool
    dismissed: bool


class Secrets(TypedDict):
    secrets: list[SecretView]
    dismissed: int
    scanner: str
    unscanned_bytes: int
    notes: list[str]


class SecretsRequest(Request[Secrets], kw_only=True):
    handler = "riffd.features.secrets.operations:secrets"

    dismissed: bool = False
    """Whether the dismissed ones are listed too."""


class DismissRequest(Request[Secrets], kw_only=True):
    """The result lists only the secrets that were named."""

    handler = "riffd.features.secrets.operations:dismiss_secrets"

    ids: list[str]
    undo: bool = False


class SecretsPageRequest(Request[Page], kw_only=True):
    handler = "riffd.features.secrets.operations:secrets_page"

    agent: str | None = None
