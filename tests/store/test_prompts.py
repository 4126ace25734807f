import pytest

from riffd.api.dispatch import perform
from riffd.store.words import words_of
from tests.builder import SESSION, Transcript, result, text


async def stored(service, statement):
    await service.catch_up()
    assert await service.store.flush(), service.store.problem
    return await service.database.select(statement)


def titled(transcript, title):
    transcript.records.append({"type": "custom-title", "customTitle": title, "sessionId": SESSION})
    return transcript


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("Fix the CI, and fix it NOW", ["fix", "ci"]),
        ("see snake_case in src/app.py", ["see", "snake", "case", "src", "app", "py"]),
        ("Größe naïve", ["größe", "naïve"]),
        ("東京都のapi", ["東京", "京都", "都の", "api"]),
        (f"key {'x' * 41}", ["key"]),
    ],
)
def test_words_are_lower_case_and_listed_once(typed, words):
    assert words_of(typed) == words


async def test_only_typed_words_are_indexed_and_each_once_a_session(home, start_service):
    transcript = Transcript()
    transcript.user("Warmup")
    transcript.user("<command-name>/model</command-name>")
    transcript.user("caveat", isMeta=True)
    transcript.user(text("<ide_opened_file>notes.md</ide_opened_file>"), text("rotate the keys"))
    transcript.assistant("rotating", {"type": "tool_use", "id": "t1", "name": "Bash", "input": {}})
    transcript.user(result("t1", "output"))
    transcript.user("rotate certificates")
    transcript.user("rotate keys")
    home.write(transcript, age=400 * 86400)
    subagent = Transcript(isSidechain=True)
    subagent.user("delegated")
    home.write(subagent, "agent-1.jsonl")

    rows = await stored(await start_service(), "SELECT line, words FROM prompt ORDER BY line")

    assert rows == [{"line": 4, "words": "rotate keys"}, {"line": 7, "words": "certificates"}]


async def test_a_long_prompt_is_indexed_by_both_ends(home, start_service):
    transcript = Transcript()
    transcript.user(f"opening {'log ' * 2000} middle {'log ' * 2000} closing")
    home.write(transcript)
    assert await stored(await start_service(), "SELECT VALUE words FROM prompt") == ["opening log closing"]


async def test_the_index_follows_a_rename_a_rewrite_and_forgetting(home, start_service):
    transcript = Transcript()
    transcript.user("first draft")
    path, service = home.write(transcript), await start_service()
    everything = "RETURN [(SELECT VALUE words FROM prompt), (SELECT VALUE words FROM title)]"
    assert await stored(service, everything) == [["first draft"], []]

    for title in ("Old name", "New name"):
        home.write(titled(transcript, title), path.name)
        assert await stored(service, everything) == [["first draft"], [title]]

    transcript.records[0]["message"]["content"] = "second version"
    home.write(transcript, path.name)
    assert await stored(service, everything) == [["second version"], ["New name"]]

    await perform(service, "forget", {"session": str(path), "cwd": "/"})
    assert await stored(service, everything) == [[], []]


async def test_switching_store_text_off_empties_the_index_and_search_reads_the_archive(home, start_service):
    transcript = Transcript()
    transcript.user("rotate the keys")
    transcript.assistant("certificates")
    home.write(titled(transcript, "Secrets"))
    everything = "SELECT VALUE words FROM prompt, title"
    assert await stored(await start_service(), everything) == ["rotate keys", "Secrets"]

    service = await start_service(database={"store_text": False})

    assert await stored(service, everything) == []
    assert (await perform(service, "search", {"query": "secrets ROTATE"}))["total"] == 1
    assert (await perform(service, "search", {"query": "certificates"}))["total"] == 0
