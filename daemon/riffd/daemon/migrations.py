"""Brings a data folder of an earlier release up to date. It runs once, and again only if it was interrupted.

A feature's own data is migrated by the `migrations.py` in its folder, and the tables by `surreal/migrations`.
"""

from contextlib import suppress

from riffd.api.feature import Feature
from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import DataFolder
from riffd.storage.entry import Entry
from riffd.storage.places import has_short_id, is_unique, original_of
from riffd.storage.scope import Scope
from riffd.transcript.agent import FileKind


def migrate(app: App) -> None:
    catalog, scope = app.get(Catalog), app.get(Scope)
    for entry in catalog.entries.values():
        steps = _add_home(catalog, entry), _add_whole_id(catalog, entry), _demote_conflict_copy(catalog, scope, entry)
        if any(steps):
            catalog.save(entry, sync=True)
    for feature in app.extensions(Feature):
        feature.migrate()
    app.get(DataFolder).note_migrated()


def _add_home(catalog: Catalog, entry: Entry) -> bool:
    """Archive format 1 stores neither `home` nor `is_named`. Both are derived from the path."""
    if entry.home or entry.is_named:
        return False
    catalog.set_home(entry, entry.agent.layout.home_of(entry.path) or "")
    catalog.set_named(entry, not entry.home)
    return True


def _add_whole_id(catalog: Catalog, entry: Entry) -> bool:
    """Before journal format 3, an entry did not store `whole_id`."""
    if entry.whole_id or not has_short_id(entry.path) or (whole_id := _archived_id(catalog, entry)) is None:
        return False
    catalog.reserve(entry.path, whole_id)
    return True


def _archived_id(catalog: Catalog, entry: Entry) -> str | None:
    if is_unique(f":{entry.summary.session_id}"):
        return entry.summary.session_id
    for version in reversed(entry.versions):
        with suppress(OSError, RiffdError), catalog.open(entry, version) as stored:
            if found := entry.agent.short_ids.whole_id_in(stored):
                return found
    return None


def _demote_conflict_copy(catalog: Catalog, scope: Scope, entry: Entry) -> bool:
    """Archive format 1 lists a sync tool's conflict copy as a session."""
    if not (entry.is_session and original_of(entry.path)) or scope.kind_of(entry.path) is FileKind.TRANSCRIPT:
        return False
    catalog.demote_to_side_file(entry)
    return True
