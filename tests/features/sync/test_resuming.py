from tests.features.sync.machines import SESSION, run


async def test_resume_knows_that_a_session_is_open_on_another_machine(a, b):
    a.home.register_client(a.path())
    a.talk("1")
    await run(a, b)
    assert (await b.ask("session_location", session=SESSION, cwd="/"))["held"] == "a client on a has the session open"
    assert (await b.ask("session_location", session=SESSION, cwd="/", force=True))["held"] is None
