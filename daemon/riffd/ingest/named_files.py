"""Resolves the files, folders and session ids on a command line, without a daemon or a lock."""

import os
import shlex
from collections.abc import Sequence

from riffd.base import paths
from riffd.base.errors import RiffdError
from riffd.base.settings import Settings


def places_named(typed: Sequence[str], settings: Settings) -> list[str]:
    """Return each file or folder as it was typed, and replace each session id with its transcript's path."""
    if all(os.path.exists(each) and not _is_side_folder(each) for each in typed):
        return list(typed)
    from riffd.storage.catalog import Catalog
    from riffd.storage.copies import Copies
    from riffd.storage.data_folder import DamageLog
    from riffd.storage.lookup import find_path
    from riffd.storage.scope import Scope

    catalog = Catalog(folder := paths.data_folder(), DamageLog(folder))
    copies = Copies(catalog, scope := Scope(settings.watch, settings.exclude, settings.agents.disabled, catalog))
    places = []
    for each in typed:
        if os.path.exists(each):
            places += [f"{each}.jsonl"] * _is_side_folder(each) + [each]
        elif os.path.exists(path := find_path(catalog, scope, copies, each, ".")):
            places.append(path)
        else:
            raise RiffdError(f"only the archive holds {each}; `riffd restore {shlex.quote(each)}` brings it back")
    return places


def _is_side_folder(typed: str) -> bool:
    """In its project's folder, a session's id also names the folder of its side files."""
    return "/" not in typed and os.path.isdir(typed) and os.path.isfile(f"{typed}.jsonl")
