import tracemalloc

import pytest

from riffd.agents.claude.reading import read_record
from riffd.agents.claude.tools import read_call
from riffd.features.reads.finder import ReadFinder
from riffd.transcript.lookups import DENIAL
from tests.builder import call, line_of, result
from tests.features.reads.sessions import BODY, Session
from tests.judging import CLAUDE

MODIFIED = "verification_after_modification"


def test_the_same_bytes_again_waste_their_size():
    assert Session().use().use().use().verdicts() == [100, 100]


@pytest.mark.parametrize(
    ("tool", "one", "other", "is_equal"),
    [
        ("Read", {"file_path": "a"}, {"file_path": "/app/src/../a", "offset": 1, "limit": None}, True),
        ("Read", {"file_path": "a"}, {"file_path": "a", "limit": 5}, False),
        ("Read", {"file_path": "a.pdf", "pages": "1"}, {"file_path": "a.pdf", "pages": "2"}, False),
        ("Grep", {"pattern": "x"}, {"path": "/app/", "pattern": "x", "output_mode": "files_with_matches"}, True),
        ("Grep", {"pattern": "x"}, {"pattern": "x", "-i": True}, False),
        ("Glob", {"pattern": "*"}, {"pattern": "*", "path": "src"}, False),
    ],
)
def test_calls_are_equal_if_they_ask_for_the_same_thing(tool, one, other, is_equal):
    assert (read_call(tool, one, "/app").signature == read_call(tool, other, "/app").signature) is is_equal


def test_the_output_decides_and_not_the_tools_in_between():
    session = Session().use().use("Bash", command="make").use().use(output="changed")
    assert session.verdicts() == [100, MODIFIED]


def test_a_search_after_an_edit_in_its_folder_is_a_verification():
    grep = {"tool": "Grep", "pattern": "x", "path": "src"}
    session = Session().use(**grep).use("Edit", file_path="src2/a").use(**grep).use("Edit", file_path="src/a")
    assert session.use(**grep).use(**grep).verdicts() == [100, MODIFIED, 100]


def test_the_order_of_matches_and_an_appended_reminder_change_nothing():
    session = Session().use("Grep", "a\nb", pattern="x")
    session.use("Grep", "b\na\n\n<system-reminder>\nNote\n</system-reminder>", pattern="x")
    assert [repeat.is_waste for repeat in session.repeats()] == [True]


def test_a_repeat_is_stale_only_beyond_the_limit():
    assert Session().use(at=0).use(at=120).use(at=240.5).verdicts() == [100, "stale_context_refresh"]


def test_a_failure_is_never_waste():
    assert Session().use().use(is_error=True).use().verdicts() == ["previous_call_failed"]


def test_a_compaction_loses_every_output():
    session = Session().use()
    session.compact()
    assert session.use().use().verdicts() == ["context_lost", 100]


def test_a_rewind_loses_the_abandoned_outputs():
    session = Session().use(file_path="kept")
    target = session.assistant("Done")
    session.user("Abandoned")
    session.use().user("Instead", parent=target)
    assert session.use().use(file_path="kept").verdicts() == ["context_lost", 100]


def test_parallel_results_are_no_rewind_even_when_written_before_their_call():
    session = Session()
    first = session.assistant(call("t1", file_path="a.txt"))
    session.assistant(call("t2", file_path="b.txt"))
    session.user(result("t3", BODY))
    session.assistant(call("t3", file_path="c.txt"))
    session.user(result("t2", BODY))
    session.user(result("t1", BODY), parent=first)
    assert session.use(file_path="b.txt").use(file_path="c.txt").verdicts() == [100, 100]


def test_a_stub_costs_only_itself_and_does_not_renew_the_output():
    stub = "Wasted call — file unchanged since your last Read. Refer to it."
    session = Session().use(at=0).use(output=stub, at=50).use(output=stub, at=130)
    assert session.verdicts() == [16, "stale_context_refresh"]


def test_a_blocked_call_is_no_failure():
    repeats = Session().use().use(output=f"Hook error: {DENIAL}", is_error=True).use().repeats()
    assert [(repeat.is_waste, repeat.is_blocked) for repeat in repeats] == [(True, True), (True, False)]


@pytest.mark.parametrize(("tool", "tokens"), [("Read", 1000), ("Grep", 400), ("Glob", 150)])
def test_an_output_of_unknown_size_costs_the_typical_amount(tool, tokens):
    use = {"tool": tool, "output": [{"type": "image", "source": {"data": "AAAA"}}], "file_path": "a", "pattern": "a"}
    assert Session().use(**use).use(**use).verdicts() == [tokens]


def test_a_record_that_is_written_twice_is_no_repeat():
    session = Session().use().use(file_path="b.txt")
    session.records += session.records[1:]
    assert session.verdicts() == []


def test_subagents_count_in_their_own_file_and_not_in_the_main_one():
    assert Session(isSidechain=True).use().use().verdicts() == [100]
    mixed = Session().use()
    mixed.records += Session(session="other", isSidechain=True).use().records
    assert mixed.verdicts() == []


def test_memory_does_not_grow_with_the_session():
    session = Session()
    for number in range(3000):
        session.use(file_path=f"{number}.txt")
    lines, finder, sizes = [line_of(record) for record in session.records], ReadFinder(CLAUDE, 120), []
    tracemalloc.start()
    for half in (lines[:3000], lines[3000:]):
        for line in half:
            finder.feed(read_record(line))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < 1.25 * sizes[0]
