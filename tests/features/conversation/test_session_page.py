import shutil
from random import Random

import pytest

from riffd.transcript.summary import Summary
from tests.agents.subjects import SUBJECTS
from tests.builder import SESSION, Transcript, broken_chain, call, result, turns
from tests.facade import perform
from tests.home import FIXTURES


async def shown(home, start_service, transcript, **settings):
    home.write(transcript, "one.jsonl")
    service = await start_service(**settings)
    await service.catch_up()
    return await perform(service, "session_page", {"session": "one"})


def marks(page):
    return [(r["line"], mark["rule"], mark["follows"]) for r in page["records"] for mark in r["issues"]]


async def test_what_a_resume_would_lose_is_set_apart_and_the_break_is_marked(home, start_service):
    page = await shown(home, start_service, broken_chain(), mode="observe")

    assert page["counts"]["loaded"] == 5
    assert page["counts"]["lost"] == 10
    assert {(r["standing"], r["line"] > 10) for r in page["records"]} == {("lost", False), ("loaded", True)}
    assert marks(page) == [(11, "broken-chain", False)]
    assert page["waiting"] == "riffd is in observe mode"


async def test_a_result_is_folded_into_its_call(home, start_service):
    page = await shown(home, start_service, turns(1))

    assert [record["speaker"] for record in page["records"]] == ["user", "assistant", "assistant", "assistant"]
    [block] = page["records"][2]["blocks"]
    assert block["name"] == "Read"
    assert block["gist"] == "/app/t1"
    assert [result["text"] for result in block["results"]] == ["OUT_t1"]


async def test_a_read_shows_its_lines_and_sets_the_clients_reminders_apart(home, start_service):
    def reminder(text):
        return f"<system-reminder>\n{text}\n</system-reminder>"

    transcript, output = turns(1), f"10→one\n11→{reminder('in the file')}\n12→three"
    transcript.assistant(call("t2", file_path="/a", offset=10, limit=3))
    transcript.user(result("t2", f"{reminder('old')}\n{output}\n\n{reminder('careful')}\n"))
    [block] = (await shown(home, start_service, transcript))["records"][-1]["blocks"]

    assert block["line_range"] == "lines 10\N{EN DASH}12"
    assert block["results"][0]["text"] == output
    assert [each["text"] for each in block["results"][0]["reminders"]] == ["old", "careful"]


async def test_the_clients_warm_up_subagents_are_not_listed(home, start_service):
    for name, prompt in (("a", "Warmup"), ("b", "Look")):
        subagent = Transcript(isSidechain=True, agentId=name)
        subagent.user(prompt)
        subagent.assistant("Ready")
        home.write(subagent, f"one/subagents/agent-{name}.jsonl")

    assert len((await shown(home, start_service, turns(1)))["subagents"]) == 1


async def test_a_call_of_any_tool_has_a_gist(home, start_service):
    transcript = turns(1)
    transcript.assistant(call("t2", "exec_command", workdir="/app", cmd="ls"), call("t3", "ask", question="why"))
    page = await shown(home, start_service, transcript)

    assert [block["gist"] for block in page["records"][-1]["blocks"]] == ["ls", "question: why"]


async def test_repaired_issues_stay_with_their_records_though_lines_have_moved(home, start_service):
    transcript = turns(1)
    transcript.records += [b'{"type":"assist\n', b'{"type":"us\n']
    transcript.user("USER_2")
    transcript.assistant(call("t2"))
    transcript.turn(3).turn(4, parent="00000000-0000-4000-8000-000000000000")

    page = await shown(home, start_service, transcript)

    assert marks(page) == [
        (5, "unreadable-line", True),
        (5, "unreadable-line", True),
        (7, "missing-result", False),
        (14, "broken-chain", False),
    ]
    results = [
        result for record in page["records"] for block in record["blocks"] for result in block.get("results", ())
    ]
    assert [result["line"] for result in results if result["made_by_riffd"]] == [8]


async def test_a_rewind_is_a_branch(home, start_service):
    transcript = turns(1)
    fork = transcript.last
    page = await shown(home, start_service, transcript.turn(2).turn(3, parent=fork))

    assert [(b["branch"], b["line"], b["preview"]) for b in page["branches"]] == [(2, 6, "USER_2")]
    assert [r["line"] for r in page["records"] if (r["standing"], r["branch"]) == ("branch", 2)] == [6, 7, 8, 10]


async def test_a_line_picks_its_page_and_an_append_shows_up(home, start_service):
    transcript = turns(50)
    home.write(transcript, "one.jsonl")
    service = await start_service()
    for total in (250, 255):
        await service.catch_up()
        page = await perform(service, "session_page", {"session": "one", "line": 204})
        assert page["paging"] == {"page": 2, "pages": 2, "first": 201, "last": total, "total": total}
        assert page["records"][2]["blocks"][0]["results"][0]["line"] == 204
        home.write(transcript.turn(total), "one.jsonl")


@pytest.mark.parametrize("name", SUBJECTS)
async def test_the_counts_agree_with_explain_whatever_the_damage(home, start_service, name):
    subject, random = SUBJECTS[name], Random(0)
    if name == "claude":
        shutil.copytree(FIXTURES / "injected" / "2.1.328", home.project)
    for fault in subject.faults:
        subject.place(home.path, subject.plant(subject.healthy(random), [fault], random).data)
    service = await start_service(mode="observe")
    await service.catch_up()
    fields = {"loaded": "loaded", "lost": "lost", "compacted": "compacted", "branch": "on_other_branches"}

    assert len(service.catalog.sessions()) > len(subject.faults) // 2
    for entry in service.catalog.sessions():
        page = await perform(service, "session_page", {"session": entry.key})
        explained = await perform(service, "explain", {"session": entry.path, "cwd": "/"})
        expected = {ours: explained[f"messages_{theirs}"] for ours, theirs in fields.items()}
        assert {name: page["counts"][name] for name in fields} == expected, entry.name
        assert page["total"] == explained["messages_total"] == sum(expected.values()), entry.name
        assert len(marks(page)) == len(entry.issues), entry.name


@pytest.mark.parametrize("left", [b"", b"\0" * 500], ids=["nothing", "NUL bytes"])
async def test_a_session_that_an_earlier_release_saw_emptied_gets_its_title_back(home, start_service, left):
    path, service = home.write(turns(), "one.jsonl"), await start_service()
    await service.catch_up()
    path.write_bytes(left)
    await service.catch_up()
    entry = service.catalog.at(str(path))
    service.catalog.clear_summary(entry, Summary())
    service.catalog.request_check(entry)
    service.catalog.save(entry)

    await (service := await start_service()).catch_up()

    assert (await perform(service, "session_page", {"session": "one"}))["session"]["title"] == "USER_1"


async def test_the_page_drops_what_was_redacted_or_forgotten_since_it_was_shown(home, start_service):
    secret = "sk-fake-7Qw2xK9mPz4Lr8Tn"
    parent, child = turns(1), Transcript(isSidechain=True, agentId="a1")
    parent.records.append({"type": "queue-operation", "operation": "enqueue", "content": f"use {secret}"})
    parent.assistant(call("t2", "Agent", prompt="Write it", description=f"with {secret}"))
    child.user("Write it")
    child.assistant(call("t3", "Write", file_path=f"/home/dev/app/{secret}", content="x"))
    home.write(parent, f"{SESSION}.jsonl")
    home.write(child, f"{SESSION}/subagents/agent-a1.jsonl")
    service = await start_service(mode="observe")
    await service.catch_up()

    async def page():
        return await perform(service, "session_page", {"session": SESSION})

    before = await page()
    assert [name for name in before if secret in str(before[name])] == ["records", "subagents", "prompts", "files"]
    await perform(service, "redact", {"secret": secret})
    assert secret not in str(after := await page())
    assert len(after["files"]) == len(after["subagents"]) == 1
    await perform(service, "forget", {"session": SESSION, "cwd": "/"})
    assert await page() == {"choices": [], "total": 0}


async def test_two_results_of_one_call_both_stay_with_it(home, start_service):
    transcript = turns(1)
    transcript.user("USER_2")
    caller = transcript.assistant(call("t2"))
    transcript.user(result("t2", "FIRST"))
    transcript.user(result("t2", "SECOND"), parent=caller)
    transcript.assistant("DONE_2")
    page = await shown(home, start_service, transcript, mode="observe")

    [block] = next(record["blocks"] for record in page["records"] if record["line"] == 7)
    assert [each["text"] for each in block["results"]] == ["FIRST", "SECOND"]
    assert [block for record in page["records"] for block in record["blocks"] if block["kind"] == "result"] == []


async def test_a_subagent_that_an_old_client_wrote_into_its_parent_is_linked_at_its_line(home, start_service):
    transcript = turns(1)
    caller = transcript.assistant(call("t2", "Task", prompt="Look around", description="Scout"))
    transcript.user("Look around", parent=None, isSidechain=True)
    transcript.assistant("Nothing here.", isSidechain=True)
    transcript.user(result("t2"), parent=caller)
    page = await shown(home, start_service, transcript, mode="observe")

    assert [(each["title"], each["called_at"], each["line"]) for each in page["subagents"]] == [("Scout", 6, 7)]


async def blocks_of(home, start_service, *calls):
    transcript = turns(1)
    transcript.assistant(*calls)
    return (await shown(home, start_service, transcript, mode="observe"))["records"][-1]["blocks"]


async def test_a_diff_drops_only_the_indentation_that_all_its_lines_share(home, start_service):
    edit = call("t2", "Edit", file_path="/a", old_string="    a\n\n    b", new_string="    a\n\n      b")
    edited, written = await blocks_of(home, start_service, edit, call("t3", "Write", file_path="/a", content="  a"))

    assert edited["passages"][0]["text"] == " a\n \n-b\n+  b"
    assert written["passages"][0]["text"] == "+  a"


async def test_a_diff_of_a_few_very_long_lines_starts_folded(home, start_service):
    calls = [call(f"t{size}", "Write", file_path="/a", content="x" * size) for size in (100, 3_000)]

    assert [block["is_open"] for block in await blocks_of(home, start_service, *calls)] == [True, False]


async def test_an_old_clients_caveat_before_a_local_command_is_folded(home, start_service):
    transcript = turns(1)
    transcript.user("Caveat: The messages below were generated by the user while running local commands.", isMeta=True)
    [block] = (await shown(home, start_service, transcript, mode="observe"))["records"][-1]["blocks"]

    assert block["kind"] == "note"


async def test_a_gist_tells_a_call_from_others_of_its_kind(home, start_service):
    blocks = await blocks_of(
        home,
        start_service,
        call("t2", "Bash", command="python -c '\nimport os'", description="Check the import"),
        call("t3", "Bash", command="make test", description="Run the tests"),
        call("t4", "Write", file_path="/home/dev/app/a.py", content="x"),
        call("t5", "ExitPlanMode", plan="# Add tar support\n\n## Problem"),
        call("t6", "AskUserQuestion", questions=[{"question": "Which format?"}]),
    )

    assert [(block["gist"], block["gist_form"]) for block in blocks] == [
        ("Check the import", "words"),
        ("make test", "shell"),
        ("a.py", "path"),
        ("Add tar support", "words"),
        ("Which format?", "words"),
    ]


async def test_an_item_of_a_list_of_arguments_starts_on_the_line_of_its_dash(home, start_service):
    [block] = await blocks_of(home, start_service, call("t2", "ask", options=[{"label": "a", "hint": "b"}, "c"]))

    assert block["passages"][0]["text"] == "options:\n  - label: a\n    hint: b\n  - c"
