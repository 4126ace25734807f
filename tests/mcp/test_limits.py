"""What an answer must not exceed: the smallest client's limit, and the project."""

import json

from tests.mcp.asking import archive, asking, said

CODEX_LIMIT = 12_000


async def test_an_answer_fits_codex_even_inside_a_json_string(home, start_service):
    for filler in ('"\\', "<a\U000e0041", "語"):
        for _ in range(3):
            path = said(home, f"walrus {filler * 9000}", f"walrus {filler * 9000}")
    await archive(start_service)
    async with asking() as ask:
        answers = [
            await ask.text("search", query="walrus"),
            await ask.text("search", query="walrus absent"),
            await ask.text("list"),
            await ask.text("read", session=path.stem, characters=12_000),
        ]
        assert len(await ask.every("search", "sessions", query="walrus")) == 9
    for answer in answers:
        assert len(json.dumps([{"type": "text", "text": answer}], ensure_ascii=False).encode()) < CODEX_LIMIT - 1000
    assert json.loads(answers[1])["closest"][0]["missing_words"] == "absent"


async def test_memory_that_two_projects_share_by_their_folders_name_is_shown_to_neither(home, start_service):
    projects = ("/work/app/client", "/work/app-client", "/work/alone")
    for number, project in enumerate(projects):
        (memory := said(home, "hello", project=project, age=100 * number).parent / "memory").mkdir(exist_ok=True)
        (memory / "MEMORY.md").write_text("the walrus password")
    await archive(start_service, indexed=True)
    async with asking("/work") as ask:
        hits = [hit for each in (await ask("search", query="walrus"))["sessions"] for hit in each["hits"]]
    assert len(hits) == 2

    for has_daemon in (False, True):
        if has_daemon:
            home.daemon().wait_until()
        for project, count in zip(projects, (0, 0, 1), strict=True):
            async with asking(project) as ask:
                assert (await ask("search", query="walrus"))["total"] == count
                assert ("closest" in await ask("search", query="walrus absent")) == bool(count)
                for hit in () if count else hits:
                    assert "there is no session" in await ask.error("read", **hit["read"])
