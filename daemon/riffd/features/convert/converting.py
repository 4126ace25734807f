"""The handler of `riffd convert`, which places, journals and writes the copy."""

import os
import secrets
from contextlib import ExitStack

from anyio import to_thread

from riffd.agents import EnabledRules, agent_named, agent_of
from riffd.api.feature import FoundSecrets
from riffd.api.project_folder import project_folder
from riffd.api.sessions import SessionDirectory
from riffd.base.errors import RiffdError
from riffd.base.text import counted
from riffd.editing import incoming
from riffd.features.convert.drafting import Destination, Draft, draft_copy
from riffd.features.convert.requests import Converted, ConvertRequest
from riffd.features.convert.sources import Sources
from riffd.ingest.scheduler import Scheduler
from riffd.storage.clones import Clones
from riffd.storage.journal import Conversion, now
from riffd.storage.places import conversation_of, owner_of, session_id_of
from riffd.storage.projects import is_gone
from riffd.storage.scope import place_in
from riffd.transcript.agent import Agent
from riffd.transcript.conversation import Omission
from riffd.transcript.summary import Summary

_DESCRIPTIONS = {
    Omission.REASONING: "Reasoning blocks left out",
    Omission.ENCRYPTED_SUMMARY: "Encrypted summaries replaced by the history before them",
    Omission.PROVIDER_ITEM: "Items left out that only the original provider understands",
    Omission.MEDIA: "Images and files left out",
    Omission.SHORTENED: "Long texts shortened",
    Omission.CALLS: "Tool calls left out",
    Omission.CONTEXT: "Attachments left out",
    Omission.MESSAGES: "Oldest messages left out",
    Omission.MISSING_BASE: "Inherited histories that riffd does not have",
    Omission.UNREPAIRED: "Gaps in the history that riffd could not repair",
}


async def convert(
    request: ConvertRequest,
    directory: SessionDirectory,
    rules: EnabledRules,
    clones: Clones,
    scheduler: Scheduler,
    found_secrets: FoundSecrets,
) -> Converted:
    source = directory.path_of(request.session, request.cwd)
    target, time = agent_named(request.to) if request.to else agent_of(source), now()

    def build() -> tuple[Draft, Summary, Destination]:
        with ExitStack() as files:
            inspector = rules.inspector(source)
            sources = Sources(directory.catalog, directory.journal, directory.scope, inspector, source, files)
            transcript, report = sources.read()
            if (owner := owner_of(source, summary := directory.placed(source, sources.summary))) is not None:
                raise RiffdError(f"{source} is a part of session {session_id_of(owner)}; convert that")
            project = request.project or _project_here(directory, clones, source, summary, request.cwd)
            if directory.scope.excludes_project(target, project):
                raise RiffdError(f"{project} is a project that `exclude` names")
            destination = Destination(
                rules.inspector_of(target), directory.scope.watched_for(target), project, request.max_tokens, time
            )
            return draft_copy(sources, transcript, report, destination), summary, destination

    draft, summary, destination = await to_thread.run_sync(build)
    project = destination.project
    conversion_id = path = None
    if not request.dry_run:
        conversion_id, path = secrets.token_hex(6), _place(target, draft, destination)
        conversion = Conversion(
            conversion_id, time, conversation_of(source, summary), target.name, draft.id, draft.messages
        )
        await to_thread.run_sync(directory.journal.record, conversion)
        await to_thread.run_sync(incoming.create, path, draft.data, time.timestamp())
        if directory.scope.contains(path):
            await scheduler.follow_now(path)
    # The other provider would get the copy. If there is none, or its folder is not watched, the source is scanned.
    copy = directory.catalog.at(path) if path else None
    scanned = (copy or directory.catalog.at(source)) if target is not agent_of(source) else None
    secret_kinds = await found_secrets.kinds_in([scanned]) if scanned else []
    return {
        "id": conversion_id,
        "session": path and draft.id,
        "agent": target.name,
        "path": path,
        "from": source,
        "project": project,
        "resume": path and target.layout.resume_command(path, project),
        "messages": draft.messages,
        "tokens": draft.tokens,
        "omitted": [
            {"kind": kind.value, "count": draft.omitted[kind], "description": description}
            for kind, description in _DESCRIPTIONS.items()
            if draft.omitted[kind]
        ],
        "notes": _notes(draft, project, target, secret_kinds, are_in_copy=copy is not None),
        "dry_run": request.dry_run,
    }


def _project_here(directory: SessionDirectory, clones: Clones, path: str, summary: Summary, cwd: str) -> str:
    """Return the session's working directory, or the one folder that has taken its place on this machine."""
    if not (project := summary.project) or not os.path.isabs(project) or "\0" in project:
        return cwd
    return project_folder(directory, clones, path, summary, cwd).moved_to or project


def _place(target: Agent, draft: Draft, to: Destination) -> str:
    path = place_in(target, draft.name, to.folder, target.projects.project_folder_for(to.project) or "")
    target.projects.note_project(path, to.project)
    return path


def _notes(draft: Draft, project: str, target: Agent, secret_kinds: list[str], *, are_in_copy: bool) -> list[str]:
    notes = []
    if draft.is_plain:
        notes.append("The API would refuse the source, so the copy has no media, and only plain calls of bounded size.")
    if is_gone(project):
        notes.append(f"The project's folder is not on this machine: {project}. `riffd resume` finds it a new one.")
    if secret_kinds:
        holder, verb = ("copy", "would") if are_in_copy else ("source", "might")
        notes.append(
            f"The {holder} holds {counted(len(secret_kinds), 'secret')}, "
            f"which {target.title} {verb} send to its provider. "
            "`riffd secrets` lists them, and `riffd redact --found` removes them."
        )
    return notes
