import pytest

from riffd.api.dispatch import perform
from riffd.errors import RiffdError
from tests.builder import Transcript, broken_chain, call, result, turns


def chat(*prompts):
    transcript = Transcript()
    for prompt in prompts:
        transcript.user(prompt)
        transcript.assistant("Done.")
    return transcript


async def caught_up(start_service, **settings):
    service = await start_service(**settings)
    await service.catch_up()
    return service


async def found(service, query, **options):
    return (await perform(service, "search", {"query": query, **options}))["sessions"]


def ids(sessions):
    return [session["id"] for session in sessions]


def marked(snippet):
    return [snippet["text"][start:end] for start, end in snippet["matches"]]


async def test_every_word_must_be_there_and_the_closest_session_comes_first(home, start_service):
    home.write(chat("hello", "slow queries", "billing page"), "apart.jsonl", age=100)
    home.write(chat("hello", "the billing query"), "together.jsonl", age=200)
    home.write(chat("Billing queries"), "title.jsonl", age=300)
    home.write(chat("billing alone"), "one-word.jsonl")

    sessions = await found(await caught_up(start_service), "query billing")

    assert ids(sessions) == ["title", "together", "apart"]
    assert sorted((s["line"], marked(s)) for s in sessions[2]["snippets"]) == [(3, ["queries"]), (5, ["billing"])]
    assert sessions[0]["command"] == "cd /home/dev/app && claude --resume title"


async def test_a_deleted_or_emptied_session_is_found_with_the_command_that_restores_it(home, start_service):
    deleted, emptied = (home.write(chat("hello", "kubernetes"), f"{name}.jsonl") for name in ("deleted", "emptied"))
    service = await caught_up(start_service)
    deleted.unlink()
    emptied.write_bytes(b'{"type":"mode","mode":"normal"}\n')
    await service.catch_up()

    commands = {session["command"] for session in await found(service, "kubernetes")}

    assert commands == {"riffd restore deleted", "riffd restore --force emptied"}


async def test_all_reads_replies_and_tool_output(home, start_service):
    transcript = chat("hello")
    transcript.assistant(call("t1", "Bash", command="make"))
    transcript.user(result("t1", 'error: "ECONNRESET" in Zürich'))
    transcript.assistant("It is a flaky socket.")
    home.write(transcript)
    service = await caught_up(start_service)

    assert await found(service, "econnreset") == []
    assert await found(service, "econnreset absent", everything=True) == []
    assert await found(service, "parentUuid", everything=True) == []
    [session] = await found(service, '"econnreset" ZÜRICH flaky', everything=True)
    assert [(s["source"], marked(s)) for s in session["snippets"]] == [
        ("result", ['"ECONNRESET"', "Zürich"]),
        ("reply", ["flaky"]),
    ]


async def test_any_text_is_only_a_search(home, start_service):
    hostile = "'; REMOVE TABLE prompt; --"
    home.write(chat(f"what does {hostile} do"), "hostile.jsonl")
    home.write(chat("東京都の天気 (.*) and so on"), "odd.jsonl")
    service = await caught_up(start_service)

    assert ids(await found(service, hostile)) == ["hostile"]
    assert await service.database.select("RETURN count(SELECT * FROM prompt)") == 2
    for query in ("京都", "(.*)", "and so on"):
        assert ids(await found(service, query)) == ["odd"]
    assert await found(service, "\udcff \0") == []
    with pytest.raises(RiffdError, match="nothing to search for"):
        await found(service, "  ")
    with pytest.raises(RiffdError, match="at most 32 words"):
        await found(service, " ".join(f"word{number}" for number in range(33)))


async def test_with_the_database_down_search_reads_the_archive_and_metrics_say_so(home, start_service):
    home.write(chat("kubernetes"))
    home.data.mkdir(parents=True)
    (home.data / "store").write_text("not a folder")
    service = await caught_up(start_service)

    answer = await perform(service, "search", {"query": "kubernetes"})
    figures = await perform(service, "metrics", {})

    assert answer["total"] == 1
    assert "The archive was read instead" in answer["notes"][0]
    assert not figures["database_healthy"]
    assert figures["repetition"] is None
    assert figures["sessions"] == 1


async def test_the_list_filters_and_pages(home, start_service):
    for number in range(51):
        home.write(turns(1, cwd="/other"), f"plain-{number:02}.jsonl", age=1000 + number)
    home.write(broken_chain(), "repaired.jsonl", age=10)
    home.write(turns(1, isSidechain=True), "agent-1.jsonl")
    service = await caught_up(start_service)

    async def listed(**options):
        return await perform(service, "sessions_page", options)

    first = await listed()
    assert first["states"] == {"all": 52, "issues": 0, "repaired": 1, "archived": 0}
    assert ids(first["sessions"])[:2] == ["repaired", "plain-00"]
    assert ids((await listed(page=99))["sessions"]) == ["plain-49", "plain-50"]
    assert ids((await listed(state="repaired"))["sessions"]) == ["repaired"]
    assert ids((await listed(project="/home/dev/app"))["sessions"]) == ["repaired"]
    assert ids((await listed(query="plain-07"))["sessions"]) == ["plain-07"]
