import json

import pytest

from riffd.base.errors import RiffdError
from riffd.features.search import finding
from tests.builder import SESSION, broken_chain, call, line_of, result, thinking, turns
from tests.facade import perform
from tests.features.search.asking import caught_up, chat, found, hits, ids, marked, opened, search


async def test_every_word_must_be_there_and_the_closest_session_comes_first(home, start_service):
    in_a_result = chat("hello")
    in_a_result.user(result("t1", "the billing query"))
    home.write(in_a_result, "result.jsonl", age=50)
    home.write(chat("hello", "slow queries", "billing page"), "apart.jsonl", age=100)
    home.write(chat("hello", "the billing query"), "together.jsonl", age=200)
    home.write(chat("Billing queries"), "title.jsonl", age=300)
    home.write(chat("hello", "query billing"), "in-a-row.jsonl", age=400)
    home.write(chat("billing alone"), "one-word.jsonl")
    service = await caught_up(start_service)

    sessions = await found(service, "query billing")

    assert [session["id"] for session in sessions] == ["in-a-row", "title", "together", "result", "apart"]
    assert sorted((s["line"], marked(s)) for s in sessions[-1]["snippets"]) == [(3, ["queries"]), (5, ["billing"])]
    assert sessions[1]["command"] == "cd /home/dev/app && claude --resume title"
    assert await ids(service, '"query billing"') == ["in-a-row"]
    assert await ids(service, "“billing query” hello") == ["together", "result"]
    assert await ids(service, "query billing", offset=1, limit=2) == ["title", "together"]


async def test_a_deleted_or_emptied_session_is_found_with_the_command_that_restores_it(home, start_service):
    deleted, emptied = (home.write(chat("hello", "kubernetes"), f"{name}.jsonl") for name in ("deleted", "emptied"))
    service = await caught_up(start_service)
    deleted.unlink()
    emptied.write_bytes(b'{"type":"mode","mode":"normal"}\n')
    await service.catch_up()

    commands = {session["command"] for session in await found(service, "kubernetes")}

    assert commands == {"riffd restore deleted", "riffd restore --force emptied"}


async def test_every_kind_of_text_is_found_at_its_line_and_opens_there(home, start_service):
    transcript = chat("hello", "cut aardvark")
    path = home.write(transcript, f"{SESSION}.jsonl")
    service = await caught_up(start_service, mode="observe")
    await found(service, "hello")
    del transcript.records[2]
    transcript.assistant(thinking("thought badger"), call("t1", "Bash", command='make\ncamel "x"'))
    transcript.user(result("t1", "\x1b[31mdingo\x1b[0m in Zürich"), toolUseResult={"details": "old emu"})
    transcript.assistant("filler " * 20_000 + "deep ferret")
    transcript.records.append({"type": "queue-operation", "content": "gecko"})
    transcript.records.append(b'{"type":"user","message":{"content":"torn\\nheron caf\\u00e9\n')
    home.write(transcript, path.name)
    home.write(b"one\ntwo\nthree ibis\r\njackal\n", f"{SESSION}/tool-results/t1.txt")
    home.write(json.dumps([{"text": "first\nkoala"}], indent=1).encode(), f"{SESSION}/tool-results/t2.json")
    home.write(chat("hello", "lemur"), f"{SESSION}.sync-conflict-20260101-000000-ABCDEFG.jsonl")
    await service.catch_up()
    expected = {
        "aardvark": ("prompt", 3, "version 1"),
        "badger": ("thinking", 4, None),
        "camel": ("call", 4, None),
        "dingo": ("result", 5, None),
        "Zürich": ("result", 5, None),
        "old emu": ("note", 5, None),
        "deep ferret": ("reply", 6, None),
        "gecko": ("note", 7, None),
        "heron café": ("torn", 8, None),
        "ibis": ("file", 3, "t1.txt"),
        "jackal": ("file", 4, "t1.txt"),
        "koala": ("file", 3, "t2.json"),
        "lemur": ("prompt", 3, f"{SESSION}.sync-conflict-20260101-000000-ABCDEFG.jsonl"),
    }
    for phrase, place in expected.items():
        [session] = await found(service, f'"{phrase}"')
        [hit] = session["snippets"]
        assert session["id"] == SESSION
        assert (hit["source"], hit["line"], hit["where"]) == place
        assert marked(hit) == [phrase]
        assert await opened(service, hit, phrase) == phrase
    assert [hit["where"] for hit in await hits(service, "hello")] == [None]
    assert await ids(service, "camel jackal") == [SESSION]
    assert marked((await hits(service, "zurich"))[0]) == ["Zürich"]


async def test_the_shape_of_a_record_is_not_its_text(home, start_service):
    home.write(turns(cwd="/home/dev/my app"))
    service = await caught_up(start_service)
    for query in ("parentUuid", "assistant", "opus", '"my app"'):
        assert await found(service, query) == []


async def test_any_text_is_only_a_search(home, start_service):
    hostile = "'; DROP TABLE words; -- NEAR(a b) OR text:x* ^"
    home.write(chat("hello", f"what does {hostile} do"), "hostile.jsonl")
    home.write(chat("hello", "東京都の天気 (.*) and so on 🚀 \2\0ECONNRESET"), "odd.jsonl")
    service = await caught_up(start_service)

    assert await ids(service, hostile) == ["hostile"]
    for query in ("京都", "(.*)", "and so on", "🚀", "CONNRES", "ECONNRESET"):
        [hit] = await hits(service, query)
        assert marked(hit) == [query]
    for query in ("\udcff \0", '"', '""', '" "', '"absent', "都京", "absent\0word", "_", "\u0301"):
        assert await found(service, query) == []
    with pytest.raises(RiffdError, match="nothing to search for"):
        await found(service, "  ")
    with pytest.raises(RiffdError, match="at most 10,000 characters"):
        await found(service, "word " * 2001)


async def test_a_long_passage_can_be_pasted(home, start_service):
    passage = " ".join(f"word{number}" for number in range(500))
    home.write(chat("hello", f"Before. {passage}. After."))
    service = await caught_up(start_service)

    for query in (passage, f'"{passage}"'):
        [hit] = await hits(service, query)
        assert passage.startswith(marked(hit)[0])
        assert await opened(service, hit, query) == passage
    assert await found(service, f"{passage} absent") == []


async def test_all_looks_inside_words_though_there_are_whole_ones(home, start_service):
    home.write(chat("reset it"), "whole.jsonl")
    home.write(chat("ECONNRESET"), "inside.jsonl")
    service = await caught_up(start_service)

    assert await ids(service, "reset") == ["whole"]
    assert await ids(service, "reset", everything=True) == ["whole", "inside"]


async def test_nothing_says_what_was_not_searched(home, start_service, monkeypatch):
    home.write(chat("hello"), f"{SESSION}.jsonl", age=10)
    home.write(b"\x89PNG\0", f"{SESSION}/tool-results/shot.png")
    home.write(chat("hello " * 5000 + "ECONNRESET"), "older.jsonl")
    rotten = home.write(chat("rotten"), age=100)
    service = await caught_up(start_service)
    service.catalog.path_of(entry := service.catalog.at(str(rotten)), entry.current).write_bytes(b"rot")
    monkeypatch.setattr(finding, "_READ_THROUGH_CHARACTERS", 20_000)

    answer = await search(service, "connres")

    assert answer["total"] == 0
    unreadable, inside_words, binary = answer["notes"]
    assert unreadable.startswith("1 file could not be searched in full: the archived copy")
    assert inside_words.startswith("Parts of words were looked for in only the newest 2 sessions.")
    assert binary == "Not searched: 1 binary file."
    assert await ids(service, "connres", everything=True) == ["older"]


async def test_filters(home, start_service):
    transcript = chat("hello", cwd="/work/shop/api")
    transcript.user("walrus asked", at=0)
    transcript.assistant("walrus answered", at=10 * 86400)
    transcript.user(result("t1", "walrus printed"), at=20 * 86400)
    home.write(transcript, "shop.jsonl")
    home.write(chat("hello", "walrus", cwd="/work/shopping"), "other.jsonl")
    service = await caught_up(start_service, mode="observe")

    async def lines(**filters):
        return [hit["line"] for hit in await hits(service, "walrus", **{"project": "/work/shop", **filters})]

    assert await lines() == [3, 4, 5]
    assert await lines(project="API", agent="Claude") == [3, 4, 5]
    assert await lines(project="", session="oth") == [3]
    assert await lines(role="assistant") == [4]
    assert await lines(role="User,tool") == [3, 5]
    assert await lines(since="2026-03-05") == [4, 5]
    assert await lines(since="2026-03-05", until="2026-03-11") == [4]
    assert await hits(service, "alru", project="/work/shop", role="call") == []
    for bad, message in [
        ({"role": "boss"}, "there is no role 'boss'"),
        ({"agent": "vim"}, "there is no agent 'vim'"),
        ({"since": "soon"}, "'soon' is no time"),
        ({"since": "1d", "until": "2d"}, "no time is since 1d and until 2d"),
    ]:
        with pytest.raises(RiffdError, match=message):
            await lines(**bad)


async def test_a_session_with_many_hits_says_how_many_and_lists_them_when_asked(home, start_service):
    home.write(chat("hello", *["again and again"] * 40), "many.jsonl")
    service = await caught_up(start_service)

    [session] = await found(service, "again")

    assert session["hits"] == 40
    assert len(session["snippets"]) == 12
    assert [hit["line"] for hit in session["snippets"] + session["also"]] == list(range(3, 83, 2))
    assert len(await hits(service, "again", session="many")) == 40


async def test_a_session_is_read_whole_in_pieces_of_any_size(home, start_service):
    transcript = turns(2)
    transcript.assistant(thinking("long " * 30), "reply " * 30)
    home.write(transcript, f"{SESSION}.jsonl")
    side = home.write(text := b"line\n" * 30, f"{SESSION}/tool-results/t1.txt")
    service = await caught_up(start_service)

    async def read(key, characters):
        place, texts = {}, []
        while place is not None:
            answer = await perform(service, "read_lines", {"key": key, "characters": characters, **place})
            texts.append("".join(part["text"] for part in answer["parts"]))
            assert len(texts[-1]) <= characters
            place = answer["next"]
        return "".join(texts)

    whole = await read(SESSION[:8], 10_000)
    assert whole.startswith('USER_1SAY_1Read {"file_path":"/app/t1"}OUT_t1')
    for size in (6, 37):
        assert await read(SESSION, size) == whole
        assert await read(service.catalog.at(str(side)).key, size) == text.decode()
    with pytest.raises(RiffdError, match="is not in the project /elsewhere"):
        await perform(service, "read_lines", {"key": SESSION, "project": "/elsewhere"})


async def test_search_needs_no_database_and_metrics_say_that_it_is_down(home, start_service):
    home.write(chat("kubernetes"))
    home.data.mkdir(parents=True)
    (home.data / "store").write_text("not a folder")
    service = await caught_up(start_service, database={"store_text": False})

    answer = await search(service, "kubernetes")
    figures = await perform(service, "metrics", {})

    assert answer["total"] == 1
    assert answer["notes"] == []
    assert not figures["database_healthy"]
    assert figures["repetition"] is None
    assert figures["sessions"] == 1


async def test_the_list_filters_and_pages(home, start_service):
    for number in range(51):
        home.write(turns(1, cwd="/other"), f"plain-{number:02}.jsonl", age=1000 + number)
    home.write(broken_chain(), "repaired.jsonl", age=10)
    home.write(line_of(turns(1, isSidechain=True).records[0]), "agent-1.jsonl")
    service = await caught_up(start_service)

    async def listed(**options):
        return [session["id"] for session in (await perform(service, "sessions_page", options))["sessions"]]

    states = (await perform(service, "sessions_page", {}))["states"]
    assert states == {"all": 52, "issues": 0, "repaired": 1, "archived": 0}
    assert (await listed())[:2] == ["repaired", "plain-00"]
    assert await listed(page=99) == ["plain-49", "plain-50"]
    assert await listed(state="repaired") == ["repaired"]
    assert await listed(project="/home/dev/app") == ["repaired"]
    assert await listed(since="2026-03-01T09:02Z") == ["repaired"]
    assert await listed(query="plain-07") == ["plain-07"]
    assert await listed(query="USER_1", project="/home/dev/app") == ["repaired", "agent-1"]
