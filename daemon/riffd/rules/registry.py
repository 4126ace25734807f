"""Every rule, in the order in which fixes are applied: links and bytes, then ids, then content."""

from collections.abc import Collection

from riffd.rules import (
    bad_thinking,
    blank_text,
    broken_chain,
    byte_order_mark,
    concurrent_clients,
    dangling_compaction,
    duplicate_call_id,
    duplicate_response,
    duplicate_result,
    emptied_transcript,
    empty_error_result,
    invalid_call_id,
    late_result,
    lone_surrogate,
    missing_result,
    orphan_result,
    oversized_line,
    refused_media,
    repeated_record,
    shortened_transcript,
    split_server_tool,
    stale_tool_reference,
    text_before_result,
    unreadable_line,
)
from riffd.rules.rule import Rule

RULES: tuple[Rule, ...] = (
    byte_order_mark.RULE,
    repeated_record.RULE,
    # A torn line is evidence of where a break's parent was, so it goes after the break is mended.
    broken_chain.RULE,
    unreadable_line.RULE,
    oversized_line.RULE,
    # These go by the positions in an API error, which later fixes shift.
    bad_thinking.RULE,
    refused_media.RULE,
    split_server_tool.RULE,
    stale_tool_reference.RULE,
    duplicate_response.RULE,
    duplicate_call_id.RULE,
    invalid_call_id.RULE,
    lone_surrogate.RULE,
    duplicate_result.RULE,
    late_result.RULE,
    orphan_result.RULE,
    missing_result.RULE,
    blank_text.RULE,
    text_before_result.RULE,
    empty_error_result.RULE,
    concurrent_clients.RULE,
    emptied_transcript.RULE,
    shortened_transcript.RULE,
    dangling_compaction.RULE,
)


def enabled_rules(disabled: Collection[str]) -> tuple[Rule, ...]:
    return tuple(rule for rule in RULES if rule.name not in disabled)
