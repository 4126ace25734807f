"""The real client is the judge: damage, repair, resume, and look at what reaches the API."""

import random
import re

import pytest

from riffd.base.source import BytesSource
from riffd.editing.copy import plan_copy
from riffd.editing.plan import safe_fixes
from tests.agents.claude.examples import PROVEN_BY_AN_ERROR
from tests.builder import result, turns
from tests.damage import FAULTS, healthy_conversation, plant
from tests.home import FIXTURES, PUBLIC
from tests.judging import INSPECTOR, fixed, fixtures, loaded, needs_public, records_in, rules_in, texts_in
from tests.resume_kit.resume import CURRENT, VERSIONS, resume

pytestmark = pytest.mark.client

MARKER = re.compile(r"\b(?:USER|SAY|OUT|DONE)_\w+|ORPHAN|EXTRA")
DAMAGED = [
    *fixtures("injected/*/*.jsonl"),
    *(each for each in fixtures("recorded/*/damaged_*.jsonl") if "two_clients" not in each.id),
]
# Client 2.1.50 sends only the parallel results that are on the chain, from a healthy response too.
LOST_BY_THE_CLIENT = {("2.1.50", "damaged_stream_cut"): {"OUT_1"}}


def markers_in(path):
    """Those in whole records since the last compaction, wherever in a line the records are."""
    text = path.read_text().replace("\0", "").replace("}{", "}\n{").rpartition('"compact_boundary"')[2]
    messages = [record for record in records_in(text.encode()) if record.get("type") in ("user", "assistant")]
    return set(MARKER.findall(" ".join(texts_in(messages))))


def assert_resumes_whole(version, data, markers):
    resumed = resume(version, data)
    assert resumed.accepted, (resumed.errors, resumed.output)
    assert markers - set(MARKER.findall(" ".join(texts_in(resumed.messages)))) == set()
    return resumed


def assert_explained(data, resumed):
    """What riffd says a resume loads is sent, and nothing else in the file is."""
    sent = "\n".join(texts_in(message for message in resumed.messages if message["role"] != "system"))
    said_loaded = loaded(data)
    predicted = "\n".join(texts_in(said_loaded))
    in_file = texts_in(record for record in records_in(data) if record.get("type") in ("user", "assistant"))
    starts = {text.split("<system-reminder>")[0].strip()[:200] for text in in_file} - {"No response requested."}
    # After a compaction the client attaches files again, which is not the old result being sent.
    attached = "".join(str(r["attachment"].get("content")) for r in records_in(data) if r.get("type") == "attachment")
    starts -= {start for start in starts for marker in MARKER.findall(start) if marker in attached}
    assert {start for start in starts if (start in sent) != (start in predicted)} == set()
    predicted_calls = {
        block["id"]
        for r in said_loaded
        if r["type"] == "assistant"
        for block in r["message"]["content"]
        if "id" in block
    }
    assert {block["id"] for block in resumed.blocks("assistant") if block["type"] == "tool_use"} == predicted_calls


def one_in(step, cases):
    """CI runs only every `step`-th of these cases."""
    rest = pytest.mark.exhaustive
    return [pytest.param(*c.values, id=c.id, marks=[*c.marks, *[rest] * bool(n % step)]) for n, c in enumerate(cases)]


@pytest.mark.parametrize("path", DAMAGED)
def test_the_current_client_resumes_whole_after_a_plain_fix(path):
    repaired = fixed(path.read_bytes())
    assert_explained(repaired, assert_resumes_whole(CURRENT, repaired, markers_in(path)))


@pytest.mark.parametrize("path", one_in(4, [each for each in DAMAGED if each.values[0].parent.name in VERSIONS]))
def test_an_older_client_resumes_its_own_files_whole_after_an_unsafe_fix(path):
    version = path.parent.name
    markers = markers_in(path) - LOST_BY_THE_CLIENT.get((version, path.stem), set())
    assert_resumes_whole(version, fixed(path.read_bytes(), unsafe=True), markers)


@pytest.mark.parametrize(
    "path",
    [
        *one_in(3, fixtures("injected/*/*.jsonl")),
        *fixtures("recorded/2.1.328/*.jsonl"),
        *fixtures("recorded/2.[01].[35][50]/damaged_*.jsonl"),
        *fixtures("recorded/*/rewind.jsonl"),
    ],
)
def test_explain_says_what_the_current_client_sends_of_an_unrepaired_file(path):
    assert_explained(path.read_bytes(), resume(CURRENT, path.read_bytes()))


def public_sessions():
    paths = [path for path in sorted(PUBLIC.rglob("*.jsonl")) if "agent-" not in path.name]
    return [pytest.param(path, id=path.stem[:8]) for path in paths if b'"type":"assistant"' in path.read_bytes()]


@needs_public
@pytest.mark.parametrize("path", public_sessions() or [None])
def test_explain_says_what_the_current_client_sends_of_a_public_transcript(path):
    assert_explained(path.read_bytes(), resume(CURRENT, path.read_bytes()))


@pytest.mark.parametrize("name", sorted(FAULTS))
def test_three_faults_at_once_are_repaired_for_the_current_client(name):
    rng = random.Random(name)
    healthy = max((bytes(healthy_conversation(rng)) for _ in range(4)), key=len)
    victim = plant(healthy, [name, *rng.sample(sorted(FAULTS), 2)], rng)
    assert victim.planted
    assert_resumes_whole(CURRENT, fixed(victim), set(MARKER.findall(" ".join(victim.surviving_texts(healthy)))))


@needs_public
@pytest.mark.parametrize("name", sorted(FAULTS))
def test_three_faults_in_a_public_transcript_are_repaired_for_the_current_client(name):
    rng = random.Random(name)
    healthy = rng.choice(
        [p.values[0] for p in public_sessions() if 1e5 < p.values[0].stat().st_size < 6e5]
    ).read_bytes()
    repaired = fixed(plant(healthy, [name, *rng.sample(sorted(FAULTS), 2)], rng))
    resumed = resume(CURRENT, repaired)
    assert resumed.accepted, resumed.errors
    assert_explained(repaired, resumed)


@pytest.mark.parametrize("rule", sorted(PROVEN_BY_AN_ERROR))
def test_what_a_logged_error_proves_is_no_longer_sent(rule):
    transcript, culprit = PROVEN_BY_AN_ERROR[rule]()
    resumed = assert_resumes_whole(CURRENT, fixed(transcript, unsafe=True), {"USER_1", "OUT_t1", "DONE_1", "USER_2"})
    assert culprit not in resumed.text


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(("branch", "turn", "other"), [(1, 2, 3), (2, 3, 2)])
def test_each_branch_of_two_clients_resumes_as_a_copy(version, branch, turn, other):
    path = FIXTURES / "recorded" / version.replace(CURRENT, "2.1.328") / "damaged_two_clients.jsonl"
    copy = plan_copy(BytesSource(path.read_bytes()), INSPECTOR, branch, safe_fixes).result
    data = copy.read(0, copy.size)
    assert rules_in(data) == []
    markers = {"USER_1", "DONE_1", f"USER_{turn}", f"SAY_{turn}", f"DONE_{turn}", f"OUT_{turn}"} & markers_in(path)
    assert f"DONE_{other}" not in assert_resumes_whole(version, data, markers).text


def test_a_real_result_that_turns_up_later_replaces_the_made_up_one():
    transcript = turns(1)
    caller, real = transcript.records[2], transcript.records[3:]
    del transcript.records[3:]
    transcript.records = [fixed(transcript), *real]
    assert real[0]["message"]["content"] == [result("t1")]
    assert real[0]["parentUuid"] == caller["uuid"]
    assert "OUT_t1" not in resume(CURRENT, bytes(transcript)).text
    assert "riffd" not in assert_resumes_whole(CURRENT, fixed(transcript), {"OUT_t1", "DONE_1"}).text
