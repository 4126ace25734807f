"""Lists the files on disk that are searched for a secret, and decides which of them riffd may change."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from riffd.agents import AGENTS
from riffd.base.files import walk
from riffd.base.paths import is_below
from riffd.storage.catalog import Catalog
from riffd.storage.places import original_of
from riffd.storage.scope import Scope
from riffd.transcript.agent import Agent

# Beside its sessions an agent keeps its prompt history, logs and caches, and also settings and credentials.
_HISTORY = re.compile(
    r"(history|session_index)\.jsonl|(state|thread_history|logs)_\d+\.sqlite"
    r"|(paste-cache|debug|log|shell[-_]snapshots|file-history|plans|tasks|todos)/.*",
    re.DOTALL,
)
_NOT_HISTORY = "it is not part of a session, and may be a setting that is in use"
_DISABLED = "its agent is in `agents.disabled`; take it out of that list and run `riffd redact` again"
_GIT_CHECKPOINTS = (
    "it holds Gemini CLI's git checkpoints of a project, which riffd cannot search; "
    "if the secret was ever in that project's files, delete this folder"
)

OnError = Callable[[OSError], None]


def scan_targets(catalog: Catalog, scope: Scope, on_error: OnError) -> dict[str, str | None]:
    """Map each file to search to the reason why riffd must not change it, or to None if riffd may.

    The result includes excluded and forgotten sessions, and the conflict copies of other sync tools.
    """
    files: dict[str, str | None] = {}
    # riffd cannot tell whether a disabled agent's session is open, so its files are only reported.
    for agent in (each for each in AGENTS if each.name in scope.disabled):
        for folder in agent.layout.folders():
            files |= {file.path: _DISABLED for file in walk(os.path.realpath(folder), on_error)}
            if home := _home_of(agent, folder, scope):
                files |= {path: _DISABLED for _, path in _files_in(home, scope, on_error)}
                files |= {os.path.realpath(path): _DISABLED for path in agent.external.databases(home)}
    for agent, home in _agents_homes(scope):
        for name, path in _files_in(home, scope, on_error):
            files[path] = None if _HISTORY.fullmatch(name) else _NOT_HISTORY
        files[os.path.realpath(f"{home}.json")] = _NOT_HISTORY
        for path in agent.external.databases(home):
            files[os.path.realpath(path)] = None if _HISTORY.fullmatch(os.path.basename(path)) else _NOT_HISTORY
    for file in (file for folder in [*scope.folders, *scope.side_folders] for file in walk(folder, on_error)):
        is_history = not scope.is_named(file.path) or scope.kind_of(original_of(file.path) or file.path)
        files[file.path] = None if is_history else _NOT_HISTORY
    # A killed export leaves these files behind.
    files |= dict.fromkeys(map(str, catalog.folder.parent.glob("export-*/*")))
    for entry in catalog.entries.values():
        files[entry.path] = _NOT_HISTORY if entry.foreign and entry.is_named and not entry.versions else None
    return {path: why for path, why in files.items() if not path.endswith((".sqlite-wal", ".sqlite-shm"))}


def unsearchable_folders(scope: Scope) -> dict[str, str]:
    """Map each folder that riffd cannot search to the reason.

    These are Gemini CLI's checkpoints, which are git repositories of a project's files.
    """
    disabled = (
        (agent, folder) for agent in AGENTS if agent.name in scope.disabled for folder in agent.layout.folders()
    )
    homes = {*_agents_homes(scope), *((agent, _home_of(agent, folder, scope)) for agent, folder in disabled)}
    gemini_homes = (Path(home) for agent, home in homes if home and agent.name == "gemini")
    return {str(found.parent): _GIT_CHECKPOINTS for home in gemini_homes for found in home.glob("history/*/.git")}


def _agents_homes(scope: Scope) -> set[tuple[Agent, str]]:
    watched = (
        (agent, each) for agent in AGENTS for each in agent.layout.folders() if str(each) in scope.watched_folders()
    )
    return {(agent, home) for agent, folder in watched if (home := _home_of(agent, folder, scope))}


def _home_of(agent: Agent, folder: Path, scope: Scope) -> str | None:
    """Return the parent of a sessions folder, unless the user has put that folder among unrelated files."""
    home = os.path.realpath(folder.parent)
    is_usual = is_below(str(folder), scope.home) and "/." in str(folder.parent).removeprefix(scope.home)
    is_agent_home = is_usual or str(folder.parent) in agent.layout.variables().values()
    return home if is_agent_home and not is_below(scope.home, home) else None


def _files_in(home: str, scope: Scope, on_error: OnError) -> Iterator[tuple[str, str]]:
    """Yield each file's name relative to `home`, and its path.

    Symlinks directly in `home` are followed, because people link their settings and histories there.
    """
    yield from ((file.path[len(home) + 1 :], file.path) for file in walk(home, on_error))
    with suppress(OSError), os.scandir(home) as entries:  # `walk` has already reported the error.
        for name, target in ((each.name, os.path.realpath(each)) for each in entries if each.is_symlink()):
            if os.path.isfile(target):
                yield name, target
            elif _HISTORY.fullmatch(f"{name}/") and not is_below(scope.home, target):
                yield from ((name + file.path[len(target) :], file.path) for file in walk(target, on_error))
