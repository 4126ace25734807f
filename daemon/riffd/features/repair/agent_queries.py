"""Explains a session to an agent that asks through `riffd mcp`."""

import os

from anyio import to_thread

from riffd.agents import EnabledRules
from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.editing.maintenance import ArchiveMaintenance
from riffd.features.repair.explain import explanation_of
from riffd.features.repair.requests import ExplainInProjectRequest, FullExplanation
from riffd.features.repair.scan import archived_histories
from riffd.features.search.access import AccessFilter, searcher_for
from riffd.ingest.liveness import ClientLiveness
from riffd.storage.data_folder import DataFolder


async def explain_in_project(
    request: ExplainInProjectRequest,
    app: App,
    data: DataFolder,
    maintenance: ArchiveMaintenance,
    rules: EnabledRules,
    clients: ClientLiveness,
) -> FullExplanation:
    searcher = searcher_for(app, request.project)
    directory, entry = (
        searcher.directory,
        searcher.session_of(AccessFilter(searcher, request.project).named(request.session)),
    )
    if not entry.is_session:
        raise RiffdError(f"{entry.key} is a file of no session")
    if data.is_read_only:
        sizes = {entry.path: os.path.getsize(entry.path)} if os.path.exists(entry.path) else {}
        past = dict(archived_histories(directory.catalog, lambda: directory.journal, sizes)).get(entry.path, entry.past)
    else:
        past = await maintenance.archived_history(entry.path)
    return await to_thread.run_sync(explanation_of, directory, rules, clients, entry.path, past)
