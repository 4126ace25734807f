"""On a server that several machines share, riffd's reports count a session once."""

from riffd.features.duplicates.report import duplicates_report
from riffd.features.reads.rows import waste_report
from tests.builder import Transcript, call, result, text

ANSWER = "The function returns early when the list is empty, so the total is never written to the report. " * 3


def repetitive(reads, file="/work/a.py"):
    (transcript := Transcript()).user(text("go"))
    for number in range(reads):
        transcript.assistant(call(f"t{number}", file_path=file))
        transcript.user(result(f"t{number}", "the same content"))
    transcript.assistant(text(ANSWER), text(ANSWER))
    return transcript


async def test_only_the_fullest_copy_of_a_session_is_counted(home, start_service, server, monkeypatch):
    async def reports_of(machine, transcript, name):
        monkeypatch.setenv("XDG_DATA_HOME", str(home.path / machine))
        path = home.write(transcript, name)
        await (service := await start_service(database=server.settings)).catch_up()
        await service.store.flush()
        path.unlink()
        return await waste_report(service.database), await duplicates_report(service.database)

    waste, duplicates = alone = await reports_of("one", repetitive(3), "a.jsonl")
    assert waste["wasted_calls"] == 2
    assert duplicates["findings"]
    assert await reports_of("behind", repetitive(2), "a.jsonl") == alone
    waste, more = await reports_of("other", repetitive(3, "/work/b.py"), "b.jsonl")
    assert waste["wasted_calls"] == 4
    assert len(more["duplicates"]) == more["findings"] == 2 * duplicates["findings"]
