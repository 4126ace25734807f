"""The recorded faults, their relatives, and what only looks like them."""

import json

import pytest

from riffd.base.source import BytesSource
from riffd.editing.plan import plan_repair, safe_fixes
from tests.agents.pi import model
from tests.agents.pi.builder import KIMI, Log, call, decoded, encoded, text, turns
from tests.agents.pi.damage import markers
from tests.agents.pi.recordings import DAMAGED, HEALTHY, RECORDINGS, fixed, found, inspector, report_of
from tests.home import FIXTURES

APPENDED = (
    "dangling_parent glued last_line_without_id no_final_newline nul_before_line stale_rename torn_middle torn_tail"
)


def sent(data):
    assert model.faults(bytes(data)) == []
    return markers(json.dumps(model.request(bytes(data))))


def lines_of(log):
    return bytes(log).splitlines(keepends=True)


def as_version_1(log):
    header, *records = log.records
    bare = [{key: value for key, value in record.items() if key not in ("id", "parentId")} for record in records]
    return encoded([{key: value for key, value in header.items() if key != "version"}, *bare])


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_recording_is_silent_after_each_of_its_lines(name):
    lines = RECORDINGS[name].read_bytes().splitlines(keepends=True)
    assert [count for count in range(len(lines) + 1) if found(b"".join(lines[:count]))] == []


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_recording_has_just_its_issue_until_it_is_fixed(name, ending):
    data = RECORDINGS[name].read_bytes().replace(b"\n", ending)
    (issue,) = report_of(data).issues
    assert issue.rule == DAMAGED[name]
    assert issue.fix == ("unsafe" if name in ("two_clients", "stale_rename") else "safe")
    assert found(fixed(data)) == []
    assert model.faults(fixed(data)) == []


@pytest.mark.parametrize("name", APPENDED.split())
def test_what_is_missing_is_only_appended(name):
    assert fixed(data := RECORDINGS[name].read_bytes()).startswith(data)


@pytest.mark.parametrize("name", DAMAGED)
def test_no_repair_repeats_an_id_that_pi_can_read(name):
    ids = [record.get("id") for record in model.entries(fixed(RECORDINGS[name].read_bytes()))]
    assert len(ids) == len(set(ids))


def test_a_file_cut_at_any_byte_and_resumed_keeps_every_whole_message():
    log = turns(1)
    data, start = bytes(log), len(b"".join(lines_of(log)[:3]))
    for size in range(start, len(data), 7):
        whole = decoded(data[: data.rindex(b"\n", 0, size + 1) + 1])
        (resumed := Log()).leaf, resumed.count = whole[-1]["id"], 50
        later = [resumed.prompt("USER_2"), resumed.response(text("DONE_2"))]
        assert sent(fixed(data[:size] + encoded(later), safe_fixes)) == markers(whole + later)


def test_a_partial_line_is_no_issue_while_pi_may_be_writing_it():
    assert found(bytes(turns())[:-20], live=True) == []


@pytest.mark.parametrize("hide", [lambda line: line[:90] + b"\n", lambda line: b"\0" * 8 + line])
def test_history_that_the_session_has_gone_on_without_comes_back_only_on_request(hide):
    log = turns(0)
    for number, tokens in enumerate([50_000, 60_000, 2_000], 1):
        log.turn(number, tokens)
    lines = lines_of(log)
    data = b"".join([*lines[:9], hide(lines[9]), *lines[10:]])
    assert [issue.split()[1] for issue in found(data)] == ["carried_on"]
    assert fixed(data, safe_fixes) == data
    assert "USER_1" in sent(fixed(data))


def test_a_torn_line_that_still_names_its_parent_does_not_bring_back_an_abandoned_branch():
    log = turns(1)
    fork = log.leaf
    log.turn(2)
    log.leaf = fork
    log.turn(3)
    lines = lines_of(log)
    repaired = fixed(b"".join([*lines[:10], lines[10][:100] + b"\n", *lines[11:]]))
    assert sent(repaired) == ["USER_1", "SAY_1", "OUT_1", "DONE_1", "SAY_3", "OUT_3", "DONE_3"]


def test_a_break_in_what_a_compaction_summed_up_is_no_issue_and_a_ring_there_is():
    log = turns(2)
    log.compaction(log.turn(3)[0]["id"])
    log.records[6]["parentId"] = "deadbeef"
    assert found(log) == []
    log.records[6]["parentId"] = log.records[6]["id"]
    assert found(log) == ["parent-cycle"]


@pytest.mark.parametrize("kept", [lambda record: record["id"], lambda _: "", lambda _: "keep-nothing"])
def test_a_compaction_may_keep_nothing(kept):
    compaction = (log := turns()).compaction(None)
    compaction["firstKeptEntryId"] = kept(compaction)
    assert found(log) == []


def test_a_compaction_that_lost_its_start_keeps_no_more_than_pi_would():
    log = turns(0)
    for number in range(1, 6):
        log.turn(number)[2]["message"]["content"].append(text("x" * 30_000))
    log.compaction("deadbeef")
    assert [marker for marker in sent(fixed(log)) if "OUT" in marker] == ["OUT_4", "OUT_5"]


def test_going_back_to_a_prompt_that_began_the_file_is_no_issue():
    log = turns(0)
    del log.records[1]
    for number in (1, 2):
        log.leaf = None
        log.turn(number)
    assert found(log) == []


@pytest.mark.parametrize("kind", ["label", "model_change", "custom", "usage"])
def test_going_back_and_leaving_it_at_that_is_no_issue(kind):
    log = turns(2)
    log.leaf = log.records[5]["id"]
    log.add(kind)
    assert found(log) == []


def test_a_name_from_a_client_that_opened_in_the_middle_of_a_turn_hides_nothing_once_fixed():
    log = turns(2)
    whole, log.leaf = sent(log), log.records[7]["id"]
    log.add("session_info", name="renamed")
    assert sent(fixed(log)) == whole


@pytest.mark.parametrize("later_turns", [0, 1])
def test_going_back_and_naming_the_session_is_never_undone_unasked(later_turns):
    log = turns(2)
    log.leaf = log.records[5]["id"]
    log.add("session_info", name="another way")
    for number in range(later_turns):
        log.turn(3 + number)
    assert fixed(log, safe_fixes) == bytes(log)


def test_a_line_without_an_id_behind_such_a_name_is_still_repaired():
    log = turns(2)
    log.leaf = log.records[5]["id"]
    log.add("session_info", name="another way")
    data = bytes(log) + b'{"type":"note"}\n'
    assert sent(fixed(data, safe_fixes)) == sent(log)
    assert sent(fixed(data)) == sent(turns(2))


def test_going_back_and_forth_between_branches_is_not_taken_for_two_clients():
    log = turns(1)
    fork, first = log.leaf, log.turn(2)[-1]["id"]
    log.leaf = fork
    log.turn(3)
    log.leaf = first
    log.turn(4)
    assert found(log) == []


def test_a_turn_inside_another_is_of_a_second_client():
    log = turns(1)
    fork, waiting = log.leaf, log.prompt("USER_2")["id"]
    log.leaf = fork
    log.prompt("USER_3"), log.response(text("DONE_3"))
    log.leaf = waiting
    log.response(text("DONE_2"))
    assert found(log) == ["concurrent-clients may_be_rewind"]
    assert sent(fixed(log))[4:] == ["USER_3", "DONE_3", "USER_2", "DONE_2"]


def test_what_only_anthropic_refuses_is_an_issue_once_the_session_goes_on_with_claude():
    log = turns(0, model=KIMI)
    for _ in range(2):
        log.prompt("USER_1"), log.response(call("functions.bash:0", command="\ud83d"))
        log.result("functions.bash:0", "", failed=True)
    assert found(log) == []
    log.add("model_change", provider="anthropic", modelId="claude-sonnet-4-6")
    assert set(found(log)) == {"bad-call-id", "empty-error-result", "lone-surrogate"}
    assert model.faults(fixed(log)) == []


def test_parallel_calls_with_one_id_each_keep_their_result():
    log = turns(0)
    log.prompt("USER_1"), log.response(call("same"), call("same"))
    log.result("same", "OUT_1"), log.result("same", "OUT_2")
    assert found(log) == ["bad-call-id"]
    assert sent(fixed(log)) == ["USER_1", "OUT_1", "OUT_2"]


def test_a_message_before_the_last_result_of_the_file_stays_in_the_conversation():
    log = turns(0)
    log.prompt("USER_1"), log.response(call("a"), call("b"))
    log.result("a", "OUT_1"), log.note("NOTE_1"), log.result("b", "OUT_2")
    assert sent(fixed(log)) == ["USER_1", "OUT_1", "OUT_2", "NOTE_1"]


def test_what_pi_1_has_edited_out_of_the_context_is_not_judged():
    log = turns(1)
    for record in (log.response(call("a"), stop="error"), log.result("a", "OUT_2")):
        log.add("context_edit", targetId=record["id"], replacement=None)
    log.response(call("b"))
    log.add("context_edit", targetId=log.result("b", "", failed=True)["id"], replacement={"content": [text("OUT_3")]})
    assert found(log) == []


def test_a_message_on_an_abandoned_branch_is_judged_only_if_it_hides_the_session():
    log = turns(1)
    fork, (_, _, result, answer) = log.leaf, log.turn(2)
    log.leaf, result["message"]["content"] = fork, None
    log.turn(3)
    assert found(log) == []
    answer["message"]["content"] = None
    assert found(log) == ["malformed-message"]


@pytest.mark.parametrize("line", [b"null\n", b'{"type":"message","id":"0000aaaa","parentId":null}\n'])
def test_a_line_that_pi_crashes_on_is_made_harmless(line):
    lines = lines_of(log := turns())
    assert found(data := b"".join([*lines[:4], line, *lines[4:]])) == ["malformed-message"]
    assert sent(fixed(data)) == sent(log)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda header, rest: b"\n \n" + header + rest,
        lambda header, rest: b"\0" * 99 + header + rest,
        lambda header, rest: header[:-1] + rest,
        lambda header, rest: b'{"type":"note"}\n' + header + rest,
        lambda header, rest: rest + header,
    ],
)
def test_a_header_that_is_whole_is_put_first_as_it_is(spoil):
    header, *rest = lines_of(log := turns())
    assert (repaired := fixed(spoil(header, b"".join(rest)))).startswith(header)
    assert sent(repaired) == sent(log)


def test_a_glued_line_of_version_1_is_split_where_it_is():
    lines = as_version_1(log := turns()).splitlines(keepends=True)
    assert found(data := b"".join([*lines[:3], lines[3][:-1], *lines[4:]])) == ["hidden-record"]
    assert sent(fixed(data)) == sent(log)


def test_the_ids_that_pi_gives_a_file_of_version_1_lose_no_message():
    before, after = (inspector().read(BytesSource(data)) for data in (as_version_1(turns()), bytes(turns())))
    assert after.count_lost(before) == 0


def test_a_newer_format_is_left_alone():
    log = turns()
    log.records[0]["version"], log.records[6]["parentId"] = 4, "deadbeef"
    assert found(log) == []


@pytest.mark.parametrize("data", [(FIXTURES / "rules/claude/broken_chain.jsonl").read_bytes(), b"text", b'{"id":"1"}'])
def test_another_kind_of_file_is_foreign_whatever_its_name(data):
    assert report_of(data).foreign
    assert not plan_repair(BytesSource(data), inspector()).fixed


@pytest.mark.parametrize("value", [None, 7, "", "\ud83d", [], [None], {}, True])
def test_no_value_in_any_field_makes_a_rule_or_the_outline_fail(value):
    log = turns(1)
    log.note("NOTE_1"), log.compaction(log.records[3]["id"]), log.add("session_info", name="a name")
    holders = [*log.records, *(record["message"] for record in log.records if "message" in record)]
    for holder in [*holders, *(block for message in holders[-4:] for block in message["content"])]:
        for key, usual in list(holder.items()):
            holder[key] = value
            checker = inspector().read(source := BytesSource(bytes(log)))
            assert checker.check(source).failures == (), key
            checker.outline(source), checker.summarise(source)
            assert [issue for issue in report_of(fixed(log)).issues if issue.fix] == [], key
            holder[key] = usual
