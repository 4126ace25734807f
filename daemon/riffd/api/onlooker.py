"""Answers an operation of `operations/asking.py` with no daemon, and leaves every file as it is.

It takes no lock, so a daemon can start at any moment. Nothing is kept between requests, which would outlive a `forget`.
"""

import json
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from riffd import paths
from riffd.api.browsing.finding import Searcher
from riffd.api.dispatch import perform
from riffd.api.sight import Sight
from riffd.api.views import Known
from riffd.errors import RiffdError
from riffd.search.index import SearchIndex
from riffd.search.storage import BorrowedStorage
from riffd.service import data_folder
from riffd.service.service import Service
from riffd.sessions.configured import load_settings


async def look(operation: str, project: str, arguments: Mapping[str, object]) -> Any:
    if not ((folder := paths.data_folder()) / "archive").is_dir():
        raise RiffdError(f"riffd has archived nothing in {folder} yet; `riffd run --once` reads the transcripts")
    service = Service(load_settings(), data_folder.look_at(folder), is_daemon=False)
    known = Known(service.catalog, service.journal, service.scope, service.copies, service.projects, service.sync)
    sight = Sight(Searcher(known, service.search, service.backlog, service.scheduler), project)
    storage = BorrowedStorage(
        folder, lambda key: key in service.catalog.entries and sight(service.catalog.entries[key])
    )
    service.search = SearchIndex(
        storage, service.catalog, service.journal, service.scope, service.bus, service.problems
    )
    with closing(service.bus), closing(service.alerts), closing(service.search):
        # Through JSON, so that the caller sees the same whoever answers.
        return json.loads(json.dumps(await perform(service, operation, {"project": project, **arguments})))
