"""Codex's rules on bare bytes, and what is known of each recorded and injected rollout."""

from riffd.base.source import BytesSource
from riffd.editing.plan import plan_repair, safe_fixes
from tests.agents.codex.builder import rollouts
from tests.agents.codex.subject import SUBJECT

_BY_RULE = {
    "bad-compaction": "compaction_empty compaction_foreign_ciphertext",
    "bad-header": "header_missing header_not_first header_torn legacy_header_missing legacy_header_not_first",
    "foreign-reasoning": "reasoning_foreign_ciphertext reasoning_not_stored reasoning_with_content",
    "invalid-call-id": "call_id_empty call_id_too_long",
    "invalid-item-id": "duplicate_item_id id_bad_characters id_too_long id_wrong_prefix",
    "invalid-part": "assistant_input_text image_not_a_url",
    "invalid-search-action": "web_search_other",
    "invalid-tool-name": "invalid_tool_name",
    "invalid-utf8": "invalid_utf8 legacy_invalid_utf8 legacy_torn_utf8_last_line torn_utf8_last_line",
    "lost-item": "legacy_torn_middle_line missing_custom_output missing_output orphan_output torn_middle_line",
    "missing-ordinal": "last_ordinal_missing",
    "misshapen-record": "content_is_string legacy_lone_surrogate lone_surrogate timestamp_missing",
    "no-events": "no_events",
    "ordinals-go-back": "ordinal_goes_back",
    "output-before-call": "output_before_call",
    "repeated-item": "legacy_repeated_line repeated_line replayed_turn",
    "second-header": "header_repeated",
    "unreadable-line": "bom fragment_then_retry glued_lines legacy_bom legacy_glued_lines legacy_nul_before_line "
    "nul_before_line",
}
DAMAGED = {f"injected/{name}": f"codex-{rule}" for rule, names in _BY_RULE.items() for name in names.split()}
HEALTHY = sorted(rollouts().keys() - DAMAGED.keys())


def checked(data):
    return SUBJECT.inspector.read(source := BytesSource(bytes(data))).check(source)


def issues_in(data):
    report = checked(data)
    assert report.failures == ()
    assert report.foreign is None
    return report.issues


def rules_in(data):
    return [issue.rule for issue in issues_in(data)]


def planned(data, choice=safe_fixes):
    return plan_repair(BytesSource(bytes(data)), SUBJECT.inspector, choice)


def fixed(data, choice=safe_fixes):
    result = planned(data, choice).result
    return result.read(0, result.size)
