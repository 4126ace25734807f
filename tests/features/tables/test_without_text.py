"""With `store_text = false`, no table holds conversation text. Every text in the transcripts carries a marker."""

import json
import os
import re
from random import Random

import pytest

from riffd.features.tables.quotes import remove_stored_quotes
from tests.acting import fix, problems, query
from tests.agents.subjects import SUBJECTS
from tests.builder import Transcript, call, result
from tests.rule_fixtures import CASES, fixture_of

MARKER = "zqmarker"
_TEXT_FIELD = re.compile(
    rb'("(?:text|content|thinking|message|output|summary|command|description|pattern|errorMessage|errorDetails'
    rb'|customTitle|lastPrompt|stdout|stderr)": ?"(?:[^"\\\n]|\\.)++)"'
)
_MAX_FIXTURE_BYTES = 200_000


def marked(data):
    """Add the marker to the end of each text, and to the start of an API error that is nested as JSON."""
    data = _TEXT_FIELD.sub(rb'\1 %b"' % MARKER.encode(), data)
    return re.sub(rb'(\\"message\\": ?\\")', rb"\1%b " % MARKER.encode(), data)


def place_every_fixture(home, agent):
    for number, (owner, rule) in enumerate(CASES.values()):
        if owner.name == agent and len(data := fixture_of(agent, rule.name)) < _MAX_FIXTURE_BYTES:
            path = SUBJECTS[agent].place(home.path, SUBJECTS[agent].healthy(Random(number)), f"/home/dev/app{number}")
            times = path.stat()
            path.write_bytes(marked(data))
            os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
            yield path


async def fields_with_the_marker(service):
    await service.catch_up()
    await service.store.flush()
    found = set()
    for table in await query(service, "object::keys((INFO FOR DB).tables)"):
        for row in await query(service, f"SELECT * FROM {table}"):
            found |= {f"{table}.{name}" for name, value in row.items() if MARKER in json.dumps(value).lower()}
    return found


async def repair_every_fixture(home, service, agent):
    paths = list(place_every_fixture(home, agent))
    await service.catch_up()
    await service.store.flush()
    for path in paths:
        await fix(service, path, unsafe=True)


@pytest.mark.slow
@pytest.mark.parametrize("agent", SUBJECTS)
async def test_no_rule_puts_text_in_a_table(home, start_service, agent):
    service = await start_service(mode="observe", database={"store_text": False, "message_days": "all"})
    await repair_every_fixture(home, service, agent)
    assert await fields_with_the_marker(service) == set()
    assert await query(service, "count(SELECT 1 FROM repair)") > 3


async def test_repeated_searches_and_duplicated_responses_put_no_text_in_a_table(home, start_service):
    transcript = Transcript()
    transcript.user(f"find {MARKER}")
    for number in range(2):
        for tool in ("Grep", "Glob"):
            transcript.assistant(call(f"{tool}{number}", tool, pattern=f"**/{MARKER}*", path="/home/dev/app"))
            transcript.user(result(f"{tool}{number}", MARKER))
    passage = (
        f"The {MARKER} build failed because the cache held an older copy of the parser. I cleared that cache, ran the "
        "whole suite again, and compared its output with yesterday's. Every test passes now, and nothing else changed."
    )
    for _ in range(2):
        transcript.assistant(passage)
    home.write(transcript)
    with_text = await fields_with_the_marker(await start_service())
    assert {"reread.pattern", "duplicate.preview", "message.text", "session.title"} <= with_text
    assert await fields_with_the_marker(await start_service(database={"store_text": False})) == set()


@pytest.mark.parametrize(("agent", "rule"), [("claude", "bad-thinking"), ("codex", "codex-dangling-reasoning")])
async def test_a_quoted_api_error_is_stored_only_with_text_and_can_be_removed_later(home, start_service, agent, rule):
    path = SUBJECTS[agent].place(home.path, marked(fixture_of(agent, rule)))
    service = await start_service(mode="observe")
    await fix(service, path, unsafe=True)
    assert {"issue.message", "repair.operations"} <= await fields_with_the_marker(service)

    service = await start_service(mode="observe", database={"store_text": False})
    await remove_stored_quotes(service.database, service.rows.origin)

    assert await fields_with_the_marker(service) == set()
    assert await problems(service) == []
