"""Shell completion for arguments. It takes no lock and writes nothing."""

from contextlib import suppress

import click

from riffd.api.requests import SessionsRequest
from riffd.base.errors import RiffdError


def sessions(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    """Complete the ids of sessions on the disk and, if a daemon is running, of those in the archive too."""
    from riffd.api.client import ask_daemon
    from riffd.storage.load_settings import load_settings
    from riffd.storage.places import owner_of, session_id_of
    from riffd.storage.scope import Scope
    from riffd.transcript.agent import FileKind

    ids: set[str] = set()
    with suppress(RiffdError, OSError):
        scope = Scope((settings := load_settings()).watch, settings.exclude)
        paths = (file.path for file in scope.files() if scope.kind_of(file.path) is FileKind.TRANSCRIPT)
        ids.update(session_id_of(path) for path in paths if not owner_of(path))
        ids.update(session["id"] for session in ask_daemon(SessionsRequest(archived=True))["sessions"])
    return sorted(each for each in ids if each.startswith(start) and each.isprintable())


def repairs(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from riffd.base import paths
    from riffd.storage.journal import Journal

    with suppress(RiffdError, OSError):
        return [each for each in Journal(paths.data_folder() / "journal.jsonl").changes if each.startswith(start)]
    return []


def rules(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from riffd.agents import all_rules

    return sorted(rule.name for rule in all_rules() if rule.name.startswith(start))
