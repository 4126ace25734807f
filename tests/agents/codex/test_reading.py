"""What the rest of riffd gets of a rollout: its summary, outline, records and reads, and copies of it."""

import json

import pytest

from riffd.base.source import BytesSource
from riffd.editing.copy import plan_copy
from riffd.editing.plan import safe_fixes
from riffd.features.reads.finder import ReadFinder
from riffd.transcript.outline import LoadStatus
from riffd.transcript.passages.records import RecordRepeats
from riffd.transcript.reading import records_in
from riffd.transcript.records import Call
from tests.acting import fix, undo
from tests.agents.codex.builder import Rollout, line_of, rollouts, turns
from tests.agents.codex.judging import DAMAGED, fixed, issues_in
from tests.agents.codex.subject import SUBJECT

AGENT = SUBJECT.agent


def read(data):
    return SUBJECT.inspector.read(source := BytesSource(bytes(data))), source


def summary_of(data):
    checker, source = read(data)
    return checker.summarise(source)


def outline_of(data):
    checker, source = read(data)
    return checker.outline(source)


def messages_in(data):
    return [record for _, record in records_in(AGENT.records, BytesSource(bytes(data))) if record.is_message]


def named(part):
    return next(data for name, data in rollouts().items() if part in name)


def test_the_summary_names_the_session_its_project_and_its_first_prompt():
    summary = summary_of(data := rollouts()["recorded/three_turns"])
    assert summary.session_id == "01a2adbc-bc6d-7321-a8e9-5d3f024ded23"
    assert summary.project == "/home/dev/app"
    assert summary.title == "USER_1"
    assert summary.client_version == "0.177.3"
    assert summary.messages == len(messages_in(data))


def test_a_subagent_belongs_to_the_session_that_started_it():
    assert summary_of(named("4933")).is_subagent
    assert summary_of(named("4933")).session_id == "01a2adcb-487c-75a3-8958-a01377650f4a"


def test_each_item_is_read_once_with_who_said_it():
    said = [(record.speaker, record.text[-6:]) for record in messages_in(rollouts()["recorded/three_turns"])[:7]]
    assert [speaker for speaker, _ in said] == ["client", "user", *["assistant"] * 3, "tool", "assistant"]
    assert [text.strip() for _, text in said[5:]] == ["OUT_1", "DONE_1"]


def test_the_items_of_one_response_share_its_name():
    thought, said, call, _, answer = messages_in(rollouts()["recorded/three_turns"])[2:7]
    assert {thought.response, said.response} == {call.response}
    assert answer.response != call.response


def test_an_aborted_command_has_failed():
    results = [result for record in messages_in(rollouts()["recorded/interrupt_tool"]) for result in record.results]
    assert [result.failed for result in results] == [False, True]


@pytest.mark.parametrize(
    ("name", "standing", "count"),
    [
        ("recorded/compact_encrypted", LoadStatus.COMPACTED, 13),
        ("injected/legacy_rollback", LoadStatus.BRANCH, 6),
        ("injected/header_repeated", LoadStatus.LOST, 13),
        ("injected/glued_lines", LoadStatus.LOST, 1),
        ("injected/orphan_output", LoadStatus.LOST, 1),
        ("recorded/three_turns", LoadStatus.LOADED, 19),
    ],
)
def test_the_outline_says_what_a_resume_makes_of_each_message(name, standing, count):
    assert outline_of(rollouts()[name]).count(standing) == count


def test_history_that_a_repair_gave_again_does_not_count_as_compacted():
    assert outline_of(fixed(rollouts()["injected/missing_output"])).count(LoadStatus.COMPACTED) == 0


@pytest.mark.parametrize("name", DAMAGED)
def test_a_repaired_rollout_is_not_taken_for_a_shortened_one(name):
    assert read(fixed(data := rollouts()[name]))[0].count_lost(read(data)[0]) == 0


def test_a_copy_can_end_at_the_last_accepted_turn():
    refused = turns().prompt("USER_3").end("Something is wrong.").prompt("USER_4").end("Something is wrong.")
    result = plan_copy(BytesSource(bytes(refused)), SUBJECT.inspector, 1, safe_fixes, last_accepted=True).result
    assert result.read(0, result.size) == bytes(turns())


def test_a_copy_of_a_revert_gets_a_new_id_and_keeps_its_base():
    name = next(name for name in rollouts() if "revert" in name and "_" in name)
    old, new = "01a2adbd-4c6d-7c61-a582-c04f419a3bfa", "11111111-1111-4111-8111-111111111111"
    path, parts = AGENT.writer.as_new_session(f"/{name}.jsonl", BytesSource(rollouts()[name]), new)
    assert path == f"/recorded/revert/rollout-2026-12-25T15-06-35-{new}.jsonl"
    assert summary_of(copy := b"".join(parts)).session_id == new
    assert summary_of(copy).base == old
    assert copy.count(old.encode()) == 1


async def test_an_undo_leaves_later_turns_at_their_offsets(home, start_service):
    path = SUBJECT.place(home.path, data := rollouts()["injected/missing_output"])
    (repair,) = (await fix(service := await start_service(), path))["repairs"]
    later = line_of({"timestamp": "2027-01-01T00:00:00Z", "ordinal": 60, "type": "event_msg", "payload": {}})
    path.write_bytes(written := path.read_bytes() + later)
    await undo(service, repair["id"])
    assert path.read_bytes().split() == (data + later).split()
    assert path.read_bytes().index(later) == written.index(later)
    assert len(issues_in(path.read_bytes())) == 1


def lookup_of(command, **more):
    return AGENT.tools.lookup_of(Call("call_1", "exec_command", {"cmd": command, "workdir": "/app", **more}, ""), None)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat src/a.py", ("Read", "/app/src/a.py", None, None, None)),
        ("sed -n '20,39p' 'my file.py'", ("Read", "/app/my file.py", None, 20, 20)),
        ("nl -ba /etc/a | sed -n '1,80p'", ("Read", "/etc/a", None, None, 80)),
        ("head -n 5 a", ("Read", "/app/a", None, None, 5)),
        ("rg -n -g '*.py' 'a|b' src", ("Grep", "/app/src", "a|b", None, None)),
        ("rg --files", ("Glob", "/app", "*", None, None)),
    ],
)
def test_a_plain_look_at_files_is_a_read(command, expected):
    assert lookup_of(command)[:5] == expected


@pytest.mark.parametrize(
    "command", ["cat a > b", "cat a; make", "cat $FILE", "cat *.py", "sed -i s/a/b/ a", "rg a | wc", "rg 'a", "make", 7]
)
def test_any_other_command_is_none(command):
    assert lookup_of(command) is None


def test_a_script_that_makes_one_read_is_that_read():
    script = f"const r = await tools.exec_command({json.dumps({'cmd': 'cat /a'})}); text(r.output);"
    assert AGENT.tools.lookup_of(Call("call_1", "exec", script, ""), None) == lookup_of("cat /a")


def test_a_repeated_read_is_found_and_its_unchanged_output_is_seen_as_such():
    rollout = Rollout().prompt("USER_1").run("one", command="cat a").say("DONE_1").end()
    rollout.prompt("USER_2").run("one", command="cat a").end()
    finder = ReadFinder(AGENT, 600)
    (repeat,) = (repeat for record in messages_in(rollout) for repeat in finder.feed(record))
    assert repeat.has_changed is False


def test_a_replayed_answer_and_one_that_a_cut_stream_said_again_are_duplicates():
    def findings_in(data):
        repeats = RecordRepeats()
        return [finding for record in messages_in(data) for finding in repeats.take(record)[1]]

    answer = " ".join(f"The check of file {n} found nothing wrong with its imports." for n in range(12))
    assert findings_in(Rollout().prompt("USER_1").say(answer).say(answer))
    assert findings_in(rollouts()["injected/repeated_line"])
    assert not findings_in(rollouts()["recorded/three_turns"])


def test_a_patch_edits_its_file():
    patch = "*** Begin Patch\n*** Update File: /app/a.py\n@@\n*** End Patch"
    (record,) = messages_in(Rollout().item("custom_tool_call", "ctc", call_id="a", name="apply_patch", input=patch))
    assert AGENT.tools.edited_by(record.calls[0], None) == "/app/a.py"
