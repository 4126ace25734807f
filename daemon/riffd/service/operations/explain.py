"""Why a session is stuck, and what would help."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from anyio import to_thread

from riffd.errors import RiffdError
from riffd.repair.plan import Choice, NoSoundRepairError, all_fixes, plan_repair, safe_fixes
from riffd.rules.detector import detect
from riffd.service.lookup import find_path, known_past, resume_command
from riffd.service.scanning import past_of
from riffd.service.service import Service
from riffd.service.views import View, issue_view
from riffd.transcript import content
from riffd.transcript.branches import other_branches
from riffd.transcript.conversation import Conversation
from riffd.transcript.past import Past
from riffd.transcript.records import Node
from riffd.transcript.resume import is_sendable, loaded_messages
from riffd.transcript.source import Source
from riffd.transcript.summary import summarise
from riffd.watch.layout import session_id_of
from riffd.watch.tailer import open_file

_PREVIEW_CHARACTERS = 60


@contextmanager
def open_transcript(service: Service, path: str) -> Iterator[Source]:
    """The file, or its archived copy once it is gone."""
    entry = service.archive.at(path)
    version = entry.best_version if entry and not os.path.exists(path) else None
    with service.archive.open(entry, version) if entry and version else open_file(path) as source:
        yield source


async def explain(service: Service, session: str, cwd: str) -> View:
    path = find_path(service, session, cwd)
    return await to_thread.run_sync(_explain, service, path, await known_past(service, path))


def _explain(service: Service, path: str, known: Past) -> View:
    entry, on_disk = service.archive.at(path), os.path.exists(path)
    with open_transcript(service, path) as source:
        detector = detect(source, service.rules)
        session = detector.session
        holder = service.clients.holder(path, summarise(session, source), fresh=True) if on_disk else None
        report = detector.check(source, live=holder is not None, past=past_of(path, session.messages, known))
        if report.foreign is not None:
            raise RiffdError(f"{path} is no Claude Code transcript: {report.foreign}")
        summary, conversation = summarise(session, source), Conversation(session, source)
        loaded = loaded_messages(session, source)
        counts = _count(conversation, loaded)
        fixes = {issue.fix for issue in report.issues}
        return {
            "session": session_id_of(path),
            "path": path,
            "title": summary.title,
            "project": summary.project,
            "client_version": summary.client_version,
            "is_subagent": summary.is_subagent,
            "on_disk": on_disk,
            "fuller_version": entry and service.fuller_version(entry, session.messages),
            "live": holder is not None,
            "live_reason": holder and holder.reason,
            **counts,
            "loaded": [{"line": node.line, "uuid": node.uuid, "role": node.type} for node in loaded],
            "issues": [issue_view(path, issue) for issue in report.issues],
            "after_fix": _outcome(service, source, safe_fixes) if "safe" in fixes else None,
            "after_unsafe_fix": _outcome(service, source, all_fixes) if "unsafe" in fixes else None,
            "branches": _branches(conversation, path),
            "resume": resume_command(path, summary.project),
        }


def _count(conversation: Conversation, loaded: list[Node]) -> View:
    """Every message is loaded, lost, on another branch, or behind the last compaction."""
    boundary = conversation.session.boundary
    loaded_uuids = {node.uuid for node in loaded}
    own = {node.uuid for node in [*conversation.chain, *conversation.nodes]}
    messages = [node for node in conversation.graph.thread if is_sendable(node)]
    missing = [node for node in messages if node.uuid not in loaded_uuids]
    lost = [node for node in missing if node.uuid in own]
    compacted = sum(boundary is not None and node.order < boundary.order for node in missing if node.uuid not in own)
    return {
        "messages_total": len(messages),
        "messages_loaded": len(loaded),
        "messages_lost": len(lost),
        "messages_compacted": compacted,
        "messages_on_other_branches": len(missing) - len(lost) - compacted,
        "lost_lines": [node.line for node in lost],
    }


def _outcome(service: Service, source: Source, choose: Choice) -> View:
    try:
        plan = plan_repair(source, choose, service.rules)
    except NoSoundRepairError as error:
        return {"error": str(error)}
    return {
        "messages_back": plan.messages_back,
        "issues_left": len(plan.remaining),
        "costs": list(dict.fromkeys(issue.risk.summary for issue in plan.fixed if issue.risk)),
    }


def _branches(conversation: Conversation, path: str) -> list[View]:
    def view(number: int, messages: list[Node], fork: Node | None, concurrent: bool) -> View:
        prompts = (node for node in reversed(messages) if node.is_prompt)
        last = conversation.read(next(prompts, messages[-1]))
        text = " ".join(content.text_of(content.field(last, *content.CONTENT))[: 4 * _PREVIEW_CHARACTERS].split())
        return {
            "branch": number,
            "active": fork is None,
            "forks_at_line": fork and fork.line,
            "first_line": messages[0].line,
            "last_line": messages[-1].line,
            "messages": len(messages),
            "concurrent": concurrent,
            "preview": content.encodable(text[:_PREVIEW_CHARACTERS]),
            "copy": f"riffd fix --copy --branch {number} {shlex.quote(path)}",
        }

    if not conversation.messages:
        return []
    others = enumerate(other_branches(conversation), 2)
    return [
        view(1, conversation.messages, None, False),
        *(view(n, b.messages, b.fork, b.concurrent) for n, b in others),
    ]
