"""Writes an archived version of a session to a file."""

import os
from collections.abc import Iterator

from anyio import to_thread

from riffd.agents import agent_of
from riffd.api.feature import FoundSecrets
from riffd.api.sessions import SessionDirectory
from riffd.base import durable
from riffd.base.errors import RiffdError
from riffd.base.source import BytesSource, Source, chunks
from riffd.base.text import TextMask
from riffd.editing.maintenance import ArchiveMaintenance
from riffd.editing.restore import check_intact
from riffd.features.relocate.requests import Exported, ExportRequest
from riffd.features.tables import queries
from riffd.features.tables.freshness import TablesFreshness
from riffd.storage.places import check_name
from riffd.surreal.database import Database
from riffd.transcript.markdown import inherited_turns_note, transcript_as_markdown


async def export(
    request: ExportRequest,
    directory: SessionDirectory,
    maintenance: ArchiveMaintenance,
    freshness: TablesFreshness,
    database: Database,
    secrets: FoundSecrets,
) -> Exported:
    """Writes a new file, since a transcript can be too large for a reply."""

    def readable(path: str, source: Source) -> Iterator[str]:
        agent, entry = agent_of(path), directory.catalog.at(path)
        if base := entry and entry.summary.base:
            parts = (each.path for each in directory.catalog.sessions() if agent.layout.part_id_of(each.path) == base)
            yield inherited_turns_note(next(parts, base))
        yield from transcript_as_markdown(agent.records, source)

    def write(path: str, source: Source, mask: TextMask) -> None:
        content = (mask.text(text).encode() for text in readable(path, source)) if request.markdown else chunks(source)
        durable.write_durably(request.output, content, replace=False, sync=False)

    if os.path.lexists(request.output):
        raise RiffdError(f"{request.output} exists, and riffd overwrites nothing")
    if request.from_database:
        await freshness.wait()
        check_name(
            wanted := os.path.realpath(os.path.join(request.cwd, request.session))
            if "/" in request.session
            else request.session
        )
        repair, path = await queries.latest_repair(database, wanted)
        fixed = BytesSource(await queries.fixed_transcript(database, repair))
        await to_thread.run_sync(write, path, fixed, await secrets.mask() if request.markdown else TextMask())
        return {"path": request.output, "version": None}
    entry = await maintenance.current_entry(directory.path_even_if_excluded(request.session, request.cwd))
    await to_thread.run_sync(check_intact, directory.catalog, entry, chosen := entry.chosen_version(request.version))
    mask = await secrets.mask([entry]) if request.markdown else TextMask()
    with directory.catalog.open(entry, chosen) as stored:
        await to_thread.run_sync(write, entry.path, stored, mask)
    return {"path": request.output, "version": chosen.number}
