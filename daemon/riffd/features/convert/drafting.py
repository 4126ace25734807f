"""Builds a converted session in memory, and checks it with the target's rules."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from riffd.base.errors import RiffdError
from riffd.base.source import BytesSource
from riffd.base.text import shown, without_long_last_word
from riffd.features.convert.assembling import Assembler
from riffd.features.convert.excerpts import BYTES_PER_TOKEN
from riffd.features.convert.fitting import Fitter, Limits
from riffd.features.convert.sources import Sources
from riffd.storage.places import session_id_of
from riffd.transcript.agent import Agent, Inspector
from riffd.transcript.carried_over import NOTE_TAG
from riffd.transcript.conversation import Checked, Conversation, Converter, Omission
from riffd.transcript.issues import CheckReport, Severity
from riffd.transcript.refusals import TOO_LONG, is_refusal
from riffd.transcript.values import serialise

_TOO_LARGE = re.compile(r"\b413\b|too[ _](large|long|big)|size exceeds|exceeds? (the )?max", re.IGNORECASE)


class Draft(NamedTuple):
    id: str
    name: str
    data: BytesSource
    messages: int
    """As the target's checker counts them."""
    tokens: int
    omitted: Counter[Omission]
    is_plain: bool


class Destination(NamedTuple):
    inspector: Inspector
    folder: str
    project: str
    max_tokens: int
    now: datetime


def converter_of(agent: Agent) -> Converter:
    if agent.converter is None:
        raise RiffdError(f"riffd cannot convert sessions of {agent.title}")
    return agent.converter


def draft_copy(sources: Sources, original: Checked, report: CheckReport, to: Destination) -> Draft:
    """If the target's rules object to the copy, it is built again without media, and then as a plain one."""
    errors = (converter := converter_of(sources.inspector.agent)).final_errors(original)
    refusals = list(filter(is_refusal, errors))
    # Without an error, only the wish for a copy in the same agent suggests that the user is stuck.
    is_suspect = not errors and to.inspector.agent is sources.inspector.agent and converter.may_be_refused(original)
    transcript = sources.repair(original, report)
    is_blocked = any(issue.severity is Severity.BLOCKS_RESUME for issue in sources.unrepaired)
    for limits in _limits_to_try(to, refusals, is_blocked or is_suspect):
        draft, check = _draft(sources, transcript, to, limits)
        harmful = [issue.message for issue in check.issues if issue.severity is not Severity.MINOR]
        if not (objections := [*filter(None, [check.foreign]), *check.failures, *harmful]):
            return draft
    raise RiffdError(f"the copy fails riffd's own check, so it was not written: {objections[0]}")


def _limits_to_try(to: Destination, refusals: list[str], is_blocked: bool) -> Iterator[Limits]:
    budget = to.max_tokens * BYTES_PER_TOKEN
    if not (refusals or is_blocked):
        yield Limits(budget, converter_of(to.inspector.agent).media_types)
        yield Limits(budget, ())
    yield Limits(budget, (), is_plain=True, halves=any(TOO_LONG.search(e) or _TOO_LARGE.search(e) for e in refusals))


def _draft(sources: Sources, transcript: Checked, to: Destination, limits: Limits) -> tuple[Draft, CheckReport]:
    agent, target = sources.inspector.agent, converter_of(to.inspector.agent)
    session = shown(session_id_of(sources.path, sources.summary))

    def place_of(base: str | None, record: str | None) -> str:
        near = f" Look for {shown(record)}." if record else ""
        return f"`riffd export {shown(base) if base else session}` prints the original.{near}"

    fitter = Fitter(limits, place_of)
    if not (contents := fitter.fit(converter_of(agent).read(transcript, sources))):
        raise RiffdError(f"{sources.path} holds no conversation to convert")
    assembler = Assembler(converter_of(agent), target, to.project, limits.is_plain)
    messages = assembler.messages(_note(agent, session, fitter.omitted), contents, to.now)
    title = without_long_last_word(sources.summary.title or "") or None
    new = target.write(Conversation(messages, to.project, title, to.now, to.folder))
    data = BytesSource("".join(f"{serialise(record)}\n" for record in new.records).encode())
    check = (checker := to.inspector.read(data)).check(data)
    lost = {issue.key for issue in sources.unrepaired if issue.severity is Severity.LOSES_HISTORY}
    omitted = fitter.omitted + Counter({Omission.UNREPAIRED: len(lost)})
    tokens = fitter.size // BYTES_PER_TOKEN
    return Draft(new.id, new.name, data, checker.summarise(data).messages, tokens, omitted, limits.is_plain), check


def _note(agent: Agent, session: str, omitted: Counter[Omission]) -> str:
    is_partial = any(omitted[kind] for kind in (Omission.MESSAGES, Omission.CALLS, Omission.MISSING_BASE))
    return (
        f"<{NOTE_TAG}>This conversation was copied from the {agent.title} session {session.replace('<', '')}. "
        f"{'Some of its older parts were left out. ' * is_partial}"
        f"Earlier calls may name tools that you do not have, so use your own.</{NOTE_TAG}>"
    )
