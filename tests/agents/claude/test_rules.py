import codecs
import json
import os

import pytest

from riffd.agents.claude.edits import Relink
from riffd.base.source import BytesSource
from riffd.editing.plan import NoSoundRepairError, plan_repair
from riffd.transcript.agent import Inspector
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from tests.agents.claude.examples import PROVEN_BY_AN_ERROR, answered_by, image
from tests.builder import broken_chain, call, killed_in_a_call, line_of, result, text, thinking, turns
from tests.home import FIXTURES
from tests.judging import (
    CLAUDE,
    INSPECTOR,
    api_faults,
    fixed,
    fixtures,
    loaded,
    records_in,
    report,
    rules_in,
    texts_in,
    without_fragments,
)
from tests.rule_fixtures import fixture_of

INJECTED = {
    "bom": {"byte-order-mark"},
    "crlf": set(),
    "dangling_parent": {"broken-chain"},
    "duplicate_result": {"duplicate-result"},
    "duplicate_tool_use_id": {"duplicate-call-id"},
    "duplicated_response": {"duplicate-response"},
    "empty_content": set(),
    "empty_text_block": {"blank-text"},
    "error_result_empty": {"empty-error-result"},
    "glued_lines": {"unreadable-line"},
    "invalid_id": {"invalid-call-id"},
    "lone_surrogate": {"lone-surrogate"},
    "missing_result": {"missing-result"},
    "nul_": {"unreadable-line"},
    "null_parent": {"broken-chain"},
    "old_lines_replayed": {"repeated-record"},
    "orphan_result": {"orphan-result"},
    "parent_cycle": {"broken-chain"},
    "result_after_later_turn": {"late-result"},
    "result_after_user_text": set(),
    "same_line_twice": {"repeated-record"},
    "text_before_result": {"text-before-result"},
    "torn_last_line": {"unreadable-line"},
    "torn_middle_line": {"unreadable-line", "broken-chain", "missing-result"},
    "unsigned_thinking": {"bad-thinking"},
    "whitespace_user_text": {"blank-text"},
}


def said(data):
    return texts_in(loaded(data))


@pytest.mark.parametrize("path", fixtures("injected/*/*.jsonl"))
def test_planted_damage_is_named_and_repaired(path):
    expected = next(rules for prefix, rules in INJECTED.items() if path.stem.startswith(prefix))
    assert set(rules_in(path.read_bytes())) == expected
    assert rules_in(fixed(path.read_bytes(), unsafe=True)) == []


def test_healthy_recordings_raise_nothing():
    healthy = [path for path in FIXTURES.glob("recorded/**/*.jsonl") if not path.name.startswith("damaged_")]
    assert len(healthy) > 40
    assert {path: found for path in healthy if (found := rules_in(path.read_bytes()))} == {}


@pytest.mark.parametrize("path", fixtures("recorded/*/damaged_two_clients.jsonl"))
def test_two_clients_are_reported_and_never_merged(path):
    assert rules_in(path.read_bytes()) == ["concurrent-clients"]
    assert fixed(path.read_bytes(), unsafe=True) == path.read_bytes()


class TestFixes:
    def test_a_relink_changes_only_the_pointer(self):
        spaced = b"".join(json.dumps(record).encode() + b"\n" for record in broken_chain().records)
        assert fixed(spaced) == b"".join(json.dumps(record).encode() + b"\n" for record in turns().records)

    def test_a_missing_result_at_the_end_is_appended_and_is_the_newest_record(self):
        damaged = bytes(killed_in_a_call())
        *_, caller, made = records_in(fixed(damaged))
        assert fixed(damaged).startswith(damaged)
        assert made["timestamp"] > caller["timestamp"]
        note = made["message"]["content"][0]["content"]
        assert "unknown" in note
        assert "riffd" in note
        assert "fail" not in note
        assert "cancel" not in note

    def test_a_last_line_without_a_newline_gets_one_before_an_append(self):
        assert fixed(bytes(killed_in_a_call()).rstrip()) == fixed(killed_in_a_call())

    def test_a_real_result_wins_over_a_placeholder(self):
        assert said(fixed(answered_by(result("t2", "Interrupted", is_error=True), result("t2"))))[-1:] == ["OUT_t2"]

    def test_a_second_real_result_stays_as_labelled_text(self):
        first, second = records_in(fixed(answered_by(result("t2"), result("t2", "OTHER"))))[-1]["message"]["content"]
        assert first == result("t2")
        assert "tool output" in second["text"]
        assert second["text"].endswith("OTHER")

    def test_an_orphan_keeps_its_image(self):
        repaired = fixed(answered_by(result("t2"), result("lost", [image("QUJD")])))
        assert records_in(repaired)[-1]["message"]["content"][-1] == image("QUJD")

    def test_ids_that_clean_to_the_same_text_do_not_collide(self):
        transcript = turns(1)
        transcript.user("USER_2")
        transcript.assistant(call("a.b"), call("a:b"), call("a_b"))
        transcript.user(result("a.b"), result("a:b"), result("a_b"))
        assert api_faults(fixed(transcript)) == []

    def test_whatever_named_a_removed_record_names_its_parent(self):
        transcript = answered_by(result("t2"))
        kept = transcript.last
        transcript.leaf(transcript.user(result("t2")))
        assert records_in(fixed(transcript))[-1]["leafUuid"] == kept["uuid"]

    def test_a_removed_record_leaves_the_lists_of_a_compaction(self):
        transcript = turns(1)
        first, blank, last = transcript.user("KEPT"), transcript.assistant(""), transcript.assistant("KEPT_TOO")
        preserved = {"uuids": [each["uuid"] for each in (first, blank, last)]}
        preserved["anchorUuid"] = transcript.compact(preservedMessages=preserved)["uuid"]
        assert rules_in(fixed(transcript)) == []
        assert said(fixed(transcript)) == ["SUMMARY", "KEPT", "KEPT_TOO"]

    def test_a_break_never_links_across_a_compaction_or_into_a_subagent(self):
        transcript = turns(1)
        summary = transcript.compact()
        transcript.user("INLINE_SUBAGENT", parent=None, isSidechain=True)
        broken = transcript.user("USER_2", parent="missing")
        assert records_in(fixed(transcript))[-1] == {**broken, "parentUuid": summary["uuid"]}

    def test_a_break_behind_the_last_prompt_record_is_found(self):
        transcript = turns(1)
        transcript.leaf(transcript.last)
        transcript.turn(2, parent="missing")
        assert "DONE_2" not in said(transcript)
        assert "DONE_2" in said(fixed(transcript))

    def test_a_message_embedded_in_a_torn_progress_record_is_not_salvaged(self):
        inner = {"type": "user", "uuid": "inner", "message": {"content": "EMBEDDED"}}
        torn = line_of({"type": "progress", "data": {"message": inner}})[:-3] + b"\n"
        assert without_fragments(fixed(bytes(turns()) + torn)) == bytes(turns())

    def test_a_record_behind_a_fragment_full_of_braces_is_salvaged(self):
        transcript = turns(1)
        torn = line_of({"type": "user", "toolUseResult": {"lines": ["+function f() {", "+}"] * 500}})[:-20]
        prompt = line_of(transcript.user("USER_2"))
        assert without_fragments(fixed(bytes(turns(1)) + torn + prompt)) == bytes(transcript)

    @pytest.mark.parametrize(
        ("right", "slip"),
        [
            (b":100", b":NaN"),
            (b":20}", b":20,}"),
            (b"DONE_2", b'say "hi"'),
            (b"DONE_2", b"C:\\Users"),
        ],
    )
    def test_a_message_with_a_slip_in_its_json_is_kept_by_a_safe_fix(self, right, slip):
        transcript = turns(3)
        transcript.records[9] = line_of(transcript.records[9]).replace(right, slip)
        assert transcript.records[9] in (repaired := fixed(transcript))
        assert rules_in(repaired) == ["unreadable-line"]
        assert texts_in(loaded(repaired))[0] == "USER_1"

    def test_a_line_with_too_many_tears_to_search_is_kept(self):
        transcript = turns(1)
        data = bytes(transcript) + b'{"torn":[' * 300 + line_of(transcript.user("USER_2"))
        assert rules_in(data) == ["oversized-line"]
        assert fixed(data) == data

    def test_a_record_glued_to_a_fragment_is_salvaged_byte_for_byte(self):
        lines = bytes(turns()).replace(b"USER_2", "é\u2028".encode()).splitlines(keepends=True)
        repaired = fixed(b"".join([*lines[:5], '{"é":"torn'.encode(), *lines[5:]]))
        assert without_fragments(repaired) == b"".join(lines)


class TestSafety:
    def with_later_thinking(self, transcript):
        transcript.user("USER_9")
        transcript.assistant(thinking(), "DONE_9")
        return transcript

    def test_a_fix_that_the_client_does_not_need_is_unsafe_ahead_of_signed_thinking(self):
        transcript = self.with_later_thinking(killed_in_a_call())
        assert [issue.fix for issue in report(transcript).issues] == ["unsafe"]
        assert fixed(transcript) == bytes(transcript)

    def test_it_is_safe_once_the_transcript_ends_in_the_error_that_it_cures(self):
        transcript = self.with_later_thinking(killed_in_a_call())
        transcript.user("USER_10")
        transcript.api_error("messages.5: `tool_use` ids were found without `tool_result` blocks")
        assert [issue.fix for issue in report(transcript).issues] == ["safe"]

    def test_a_fix_that_the_client_needs_is_safe_ahead_of_signed_thinking(self):
        transcript = self.with_later_thinking(answered_by(result("t2", "", is_error=True)))
        assert [issue.fix for issue in report(transcript).issues] == ["safe"]

    @pytest.mark.parametrize(("tokens_after", "safety"), [(20_000, "unsafe"), (95_000, "safe")])
    def test_relinking_is_unsafe_if_the_user_carried_on_without_the_history(self, tokens_after, safety):
        transcript = turns(1)
        transcript.user("USER_2")
        transcript.assistant("DONE_2", tokens=90_000)
        transcript.user("USER_3", parent="missing")
        transcript.assistant("DONE_3", tokens=tokens_after)
        assert [issue.fix for issue in report(transcript).issues] == [safety]
        assert "USER_1" in said(fixed(transcript, unsafe=True))

    def test_a_fix_that_would_add_an_issue_is_refused(self):
        def cut_the_chain(conversation):
            node = conversation.nodes[5]
            if node.parent is not None:
                yield Finding("", 1, "", Fix("", (Relink(node, None),)))

        rules = Inspector(CLAUDE, (Rule("vandal", 0, cut_the_chain, (Severity.MINOR,)), *INSPECTOR.rules))
        with pytest.raises(NoSoundRepairError, match="would add an issue"):
            plan_repair(BytesSource(bytes(turns())[:-1] + b"\n\0\n"), rules, lambda issue: issue.rule == "vandal")

    def test_a_rule_that_raises_is_reported_and_the_others_go_on(self):
        source = BytesSource(bytes(broken_chain()))
        found = (
            Inspector(CLAUDE, (Rule("faulty", 0, lambda _: 1 / 0, (Severity.MINOR,)), *INSPECTOR.rules))
            .read(source)
            .check(source)
        )
        assert found.failures == ("rule faulty failed with ZeroDivisionError",)
        assert [issue.rule for issue in found.issues] == ["broken-chain"]


class TestLoggedErrors:
    @pytest.mark.parametrize("rule", sorted(PROVEN_BY_AN_ERROR))
    def test_nothing_is_flagged_unless_the_transcript_ends_in_the_error(self, rule):
        transcript, _ = PROVEN_BY_AN_ERROR[rule]()
        assert rules_in(b"".join(map(line_of, transcript.records[:-1]))) == []
        assert rules_in(transcript.turn(9)) == []

    def test_only_the_image_over_the_limit_goes(self):
        transcript = answered_by(result("t2"), image("S" * 8), image("L" * 40))
        transcript.api_error(
            "messages.9.content.9.image.source.base64: image exceeds 5 MB maximum: 40 bytes > 20 bytes"
        )
        repaired = fixed(transcript, unsafe=True)
        assert b"S" * 8 in repaired
        assert b"L" * 40 not in repaired
        assert fixed(transcript) == bytes(transcript)

    def test_thinking_before_the_refused_block_stays(self):
        transcript = turns(0)
        for number in (1, 2, 3):
            transcript.user(f"USER_{number}")
            transcript.assistant(thinking(f"THOUGHT_{number}"), f"DONE_{number}")
        transcript.user("USER_4")
        transcript.api_error("messages.3.content.0: Invalid `signature` in `thinking` block")
        repaired = fixed(transcript, unsafe=True)
        assert [f"THOUGHT_{number}".encode() in repaired for number in (1, 2, 3)] == [True, False, False]

    def test_a_record_between_a_server_call_and_its_result_moves_behind_them(self):
        transcript = turns(1)
        transcript.user("USER_2")
        transcript.assistant({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search"}, response="r")
        transcript.user("INTRUDER")
        transcript.assistant({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1"}, "FOUND", response="r")
        transcript.user("USER_3")
        transcript.api_error("Each `web_search_tool_result` block must have a corresponding `server_tool_use` block")
        assert said(fixed(transcript))[-4:] == ["USER_2", "FOUND", "INTRUDER", "USER_3"]

    def test_only_the_named_tool_reference_goes(self):
        gone, offered = ({"type": "tool_reference", "tool_name": name} for name in ("mcp__a__b", "mcp__a__bc"))
        transcript = answered_by(result("t2", [gone, offered]))
        transcript.api_error("Tool reference 'mcp__a__b' not found in available tools")
        assert records_in(fixed(transcript))[-2]["message"]["content"] == [result("t2", [offered])]

    def test_whitespace_from_the_assistant_counts_only_with_its_error(self):
        transcript = turns(1)
        transcript.user("USER_2")
        transcript.assistant("\n\n", "DONE_2")
        assert rules_in(transcript) == []
        transcript.api_error("messages: text content blocks must contain non-whitespace text")
        assert records_in(fixed(transcript))[-2]["message"]["content"] == [text("DONE_2")]


def rewritten(data, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records_in(data)).encode()


@pytest.mark.parametrize(
    "variant",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \r\n"),
        lambda data: data.rstrip(),
        lambda data: rewritten(data, sort_keys=True, separators=(" , ", " : ")),
        lambda data: data.replace(b'{"parentUuid"', '{"new":["\u2028",1e400,2e0],"parentUuid"'.encode()),
        lambda data: b'{"type":"from-the-future","message":7,"sessionId":"s"}\n' + data,
    ],
    ids=["crlf", "blank lines", "no final newline", "order and spacing", "unknown keys", "unknown record"],
)
def test_a_transcript_saved_another_way_gives_the_same_findings_and_repair(variant):
    for name in {rule.name for rule in INSPECTOR.rules} - {
        "byte-order-mark",
        "unreadable-line",
        "oversized-line",
        "shortened-transcript",
    }:
        clean = fixture_of("claude", name)
        assert rules_in(variant(clean)) == [name]
        assert sorted(rules_in(codecs.BOM_UTF8 + variant(clean))) == sorted([name, "byte-order-mark"])
        repaired, expected = (
            [text[:30] for text in said(fixed(data, unsafe=True))] for data in (variant(clean), clean)
        )
        assert repaired == expected


def test_what_riffd_does_not_know_survives_a_repair_of_its_own_line():
    unknown = b'{"type":"hologram","n":1.50,"big":123456789012345678901234567890,"s":"\xe2\x80\xa8\\u00e9\xff"}'
    data = bytes(answered_by(text("EXTRA"), result("t2"))).replace(b'{"type":"text","text":"EXTRA"}', unknown)
    assert rules_in(data) == ["text-before-result"]
    assert unknown in fixed(data)
    assert rules_in(fixed(data)) == []


@pytest.mark.parametrize("value", [None, 7, [], [7], {"a": 1}, "x", True])
@pytest.mark.parametrize("key", ["message", "uuid", "parentUuid", "timestamp", "type", "isMeta", "attachment"])
def test_a_field_of_an_unexpected_type_breaks_no_rule(key, value):
    for index in range(len(killed_in_a_call().records)):
        transcript = killed_in_a_call()
        transcript.records[index][key] = value
        assert fixed(fixed(transcript, unsafe=True), unsafe=True) == fixed(transcript, unsafe=True)


class TestLimits:
    def test_the_stated_nesting_parses(self):
        nested = b"[" * 500 + b"]" * 500
        data = bytes(broken_chain()).replace(b'{"parentUuid"', b'{"deep":' + nested + b',"parentUuid"')
        assert rules_in(data) == ["broken-chain"]
        assert rules_in(fixed(data)) == []

    def test_a_line_past_the_size_limit_is_kept_and_nothing_that_depends_on_it_is_fixed(self, monkeypatch):
        monkeypatch.setattr("riffd.transcript.line_reader.MAX_LINE_BYTES", 2 << 20)
        data = bytes(turns()).replace(b"OUT_t2", os.urandom(2 << 20).hex().encode())
        assert rules_in(data) == ["oversized-line"]
        assert fixed(data, unsafe=True) == data
