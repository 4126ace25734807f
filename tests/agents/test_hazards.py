"""Evidence of a new format, or of a second session in one file, makes every fix unsafe."""

import pytest

from riffd.base.source import BytesSource
from riffd.editing.plan import NoSoundRepairError, plan_repair
from tests.acting import about, fix, status
from tests.agents.codex.builder import Rollout, rollouts
from tests.agents.formats import NEW_FORMATS, SESSION, damaged, jsonl, records_of, with_new_id, written_by
from tests.agents.gemini.sessions import SESSIONS
from tests.agents.subject import PROJECT
from tests.agents.subjects import SUBJECTS
from tests.home import FIXTURES, PUBLIC
from tests.rule_fixtures import fixture_of


def report_of(agent, data):
    return SUBJECTS[agent].inspector.read(source := BytesSource(data)).check(source)


@pytest.mark.parametrize("case", NEW_FORMATS)
@pytest.mark.slow
async def test_the_daemon_leaves_a_new_format_alone_and_says_why(home, start_service, case):
    path = SUBJECTS[case.partition("-")[0]].place(home.path, data := jsonl(*NEW_FORMATS[case]))
    await (service := await start_service()).catch_up()
    assert path.read_bytes() == data
    assert service.catalog.at(str(path)).versions
    assert "does not fully know the file's format" in (await status(service))["waiting"][0]["reason"]
    assert "does not fully know the file's format" in (await about(service, "explain", path))["notes"][0]
    assert "does not fully know the file's format" in (await fix(service, path))["skipped"][0]["reason"]
    assert path.read_bytes() == data


def test_scan_names_the_evidence_and_an_unsafe_fix_still_applies(home):
    path = SUBJECTS["codex"].place(home.path, jsonl(*NEW_FORMATS["codex-history mode"]))
    assert "unknown `history_mode` `segmented`" in " ".join(home.riffd("scan").out.split())
    assert [issue["risk"] for issue in home.riffd("scan", "--json").json["issues"]] == ["unknown_format"]
    assert home.riffd("fix", "--unsafe", "--json", path).json["repairs"]


@pytest.mark.parametrize(
    ("agent", "version", "novelty"),
    [
        ("claude", "2.1.359", [{"type": "bookmark", "messageId": damaged("claude")[0]["uuid"]}]),
        ("claude", "2.2.0", []),
        ("codex", "0.177.5", [{"timestamp": "2026-01-02T00:00:00Z", "type": "novel", "payload": {}}]),
        ("codex", "0.178.0", []),
    ],
)
async def test_an_ordinary_new_release_is_still_repaired(home, start_service, agent, version, novelty):
    path = SUBJECTS[agent].place(home.path, data := jsonl(*written_by(version, agent, damaged(agent)), *novelty))
    await (await start_service()).catch_up()
    assert path.read_bytes() != data


def test_evidence_that_only_a_fix_uncovers_stops_the_repair():
    header, *rest = jsonl(*written_by("9.0.0", "codex", damaged("codex"))).splitlines(keepends=True)
    with pytest.raises(NoSoundRepairError, match="major release"):
        plan_repair(BytesSource(b"".join([header[:-3], b"\n", *rest])), SUBJECTS["codex"].inspector)


async def test_a_fix_outside_the_file_is_unsafe_too(home, start_service):
    subject = SUBJECTS["gemini"]
    header, *messages = records_of(SESSIONS["messages_reset"])[:4]
    path = subject.place(home.path, jsonl(header | {"formatVersion": 2}, *messages))
    twin = subject.place(home.path, jsonl(header), name=path.name.replace("T00-00", "T00-01"))
    await (service := await start_service()).catch_up()
    assert [issue.rule for issue in service.catalog.at(str(path)).issues] == ["gemini-doomed-twin"]
    assert twin.exists()


@pytest.mark.parametrize(
    ("agent", "records"),
    [("codex", NEW_FORMATS["codex-history mode"]), ("pi", [damaged("pi")[0] | {"version": 4}, *damaged("pi")[1:]])],
)
def test_a_move_or_a_sync_changes_no_byte_of_a_new_format(agent, records):
    writer, known, unknown = (
        SUBJECTS[agent].agent.relocation,
        BytesSource(jsonl(*damaged(agent))),
        BytesSource(jsonl(*records)),
    )
    assert writer.relocate(known, PROJECT, "/new")
    assert writer.relocate(unknown, PROJECT, "/new") == []
    assert writer.localise(unknown, "/new") == []


def test_no_recorded_or_public_session_shows_a_hazard():
    files = {
        "claude": [
            *FIXTURES.glob("recorded/**/*.jsonl"),
            *FIXTURES.glob("injected/**/*.jsonl"),
            *PUBLIC.rglob("*.jsonl"),
        ],
        "pi": FIXTURES.glob("pi/**/*.jsonl"),
    }
    sessions = [(agent, str(path), path.read_bytes()) for agent, paths in files.items() for path in paths]
    sessions += [("codex", *each) for each in rollouts().items()] + [("gemini", *each) for each in SESSIONS.items()]
    assert {name: hazard for agent, name, data in sessions if (hazard := report_of(agent, data).hazard)} == {}


def _two_sessions(agent):
    if agent == "gemini":
        first, *rest = fixture_of("gemini", "gemini-messages-reset").splitlines(keepends=True)
        reset = next(n for n, line in enumerate(rest) if b'"$set":{"messages"' in line)
        return b"".join([first, *rest[:reset], with_new_id(first), *rest[reset:]])
    if agent == "codex":
        records = records_of(fixture_of("codex", "codex-second-header"))
        [record for record in records if record["type"] == "session_meta"][1]["payload"]["id"] = SESSION
        return jsonl(*records)
    records, own_id, link = damaged(agent), *{"claude": ("uuid", "parentUuid"), "pi": ("id", "parentId")}[agent]
    known = {None, *(record.get(own_id) for record in records)}
    start = next(n for n, record in enumerate(records) if record.get(link) not in known)
    records[start][link] = None
    if agent == "pi":
        return jsonl(*records[:start], records[0] | {"id": SESSION}, *records[start:])
    return jsonl(*records[:start], *(record | {"sessionId": SESSION} for record in records[start:]))


@pytest.mark.parametrize("agent", SUBJECTS)
async def test_two_sessions_in_one_file_are_not_merged(home, start_service, agent):
    path = SUBJECTS[agent].place(home.path, data := _two_sessions(agent))
    await (service := await start_service()).catch_up()
    assert path.read_bytes() == data
    assert "more than one session" in (await status(service))["waiting"][0]["reason"]


def test_a_second_gemini_header_counts_in_an_unreadable_line_too():
    lines = _two_sessions("gemini").splitlines(keepends=True)
    torn = [line[:-20] + b"\n" if n and b"projectHash" in line else line for n, line in enumerate(lines)]
    assert report_of("gemini", b"".join(torn)).hazard.risk == "other_session"


async def test_another_threads_header_is_not_moved_up_to_replace_a_lost_one(home, start_service):
    path = SUBJECTS["codex"].place(home.path, bytes(own := Rollout().turn(1)))
    other = own.records[0] | {"payload": own.records[0]["payload"] | {"id": SESSION}}
    path.write_bytes(data := jsonl(*own.records[1:], other))
    await (await start_service()).catch_up()
    assert path.read_bytes() == data


@pytest.mark.parametrize(("kind", "version"), [("call-started", "2.1.359"), ("other-metadata", "2.1.358")])
def test_metadata_that_names_two_messages_is_not_a_new_format(kind, version):
    records = written_by(version, "claude", damaged("claude"))
    first, second, *_ = (record["uuid"] for record in records if "uuid" in record)
    report = report_of("claude", jsonl(*records, {"type": kind, "promptUuid": first, "lastRowUuid": second}))
    assert report.hazard is None
    assert [issue.fix for issue in report.issues] == ["safe"]
