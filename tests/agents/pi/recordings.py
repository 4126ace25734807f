"""Sessions that the real pi wrote, and copies of them with one fault or one healthy look-alike each."""

from riffd.base.source import BytesSource
from riffd.editing.plan import all_fixes, plan_repair
from riffd.transcript.agent import Inspector
from tests.agents.pi.subject import SUBJECT
from tests.home import FIXTURES

RECORDINGS = {path.stem: path for path in sorted((FIXTURES / "pi").glob("*/*.jsonl"))}
DAMAGED = {
    name: f"pi-{rule}"
    for rule, names in {
        "answered-failure": "placeholder_for_errored_call result_of_aborted_call",
        "bad-call-id": "duplicate_call_id invalid_id",
        "bad-compaction": "compaction_keeps_from_result compaction_kept_id_missing",
        "broken-chain": "dangling_parent null_parent torn_middle",
        "concurrent-clients": "two_clients",
        "duplicate-result": "duplicate_result",
        "empty-error-result": "empty_error",
        "hidden-record": "glued nul_before_line",
        "late-result": "message_between_call_and_result",
        "lone-surrogate": "surrogate_in_arguments",
        "malformed-message": "null_content result_without_content",
        "missing-usage": "no_usage",
        "orphan-result": "orphan_result",
        "parent-cycle": "cycle",
        "unended-line": "no_final_newline torn_tail",
        "unreadable-header": "bom removed_while_live torn_header",
        "wrong-leaf": "last_line_without_id stale_rename",
    }.items()
    for name in names.split()
}
HEALTHY = [name for name in RECORDINGS if name not in DAMAGED]
ANY_PATH = "/nowhere/sessions/--app--/2026-03-01T09-00-00-000Z_0199c0de-0000-7000-8000-000000000001.jsonl"


def inspector(path=ANY_PATH):
    return Inspector(SUBJECT.agent, SUBJECT.agent.format.rules, str(path))


def report_of(data, **options):
    report = inspector().read(source := BytesSource(bytes(data))).check(source, **options)
    assert report.failures == ()
    return report


def found(data, **options):
    """Each issue's rule, and why its fix is unsafe if it is."""
    issues = report_of(data, **options).issues
    return [f"{issue.rule} {issue.risk or ''}".removeprefix("pi-").strip() for issue in issues]


def fixed(data, choice=all_fixes, path=ANY_PATH):
    result = plan_repair(BytesSource(bytes(data)), inspector(path), choice).result
    return result.read(0, result.size)
