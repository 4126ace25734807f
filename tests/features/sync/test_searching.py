from tests.features.sync.machines import run


async def test_what_another_machine_wrote_is_found_in_an_index_that_is_already_there(a, b):
    async def places(query):
        sessions = (await b.ask("search", query=query))["sessions"]
        return [hit["where"] for session in sessions for hit in session["snippets"]]

    assert await places("ASK_1") == []
    a.talk("1")
    a.write(a.path().with_suffix("") / "tool-results/t1.txt", "stored output")

    await run(a, b)

    assert await places("ASK_1") == [None]
    assert await places("stored output") == ["t1.txt"]
