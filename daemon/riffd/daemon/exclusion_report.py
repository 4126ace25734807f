"""What each entry of `exclude` matches, for `riffd status` and for the daemon's log."""

import os
from collections import Counter

from riffd.api.results import ExclusionView
from riffd.storage.catalog import Catalog
from riffd.storage.places import owner_of
from riffd.storage.scope import Scope


def exclusion_report(scope: Scope, catalog: Catalog) -> list[ExclusionView]:
    """This lists the watched folders, so call it off the event loop."""
    mains = [entry for entry in catalog.sessions() if entry.is_main] if scope.has_exclusions else []
    archived = Counter(rule.entry for main in mains for rule in set(scope.exclusion.rules_for(main.path)))
    return [
        {
            "entry": entry,
            "files": len(files),
            "folders": sorted({os.path.dirname(owner_of(path) or path) for path in files}),
            "archived_sessions": archived[entry],
            "warning": None
            if files or archived[entry]
            else f"the entry {entry!r} of `exclude` matches nothing in the watched folders",
        }
        for entry, files in scope.excluded_files().items()
    ]
