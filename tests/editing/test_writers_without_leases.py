"""A program that riffd does not know holds a transcript open, on a system that has no file leases."""

import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from riffd.editing import writing
from tests import mac
from tests.builder import broken_chain
from tests.judging import fixed

pytestmark = pytest.mark.anyio

LATE_LINE = b'{"type":"late"}\n'


@contextmanager
def writing_late(path, seconds):
    """A child has the file open from the start, and appends one line after that time."""
    with path.open("ab") as file:
        command = ["/bin/sh", "-c", f"/bin/sleep {seconds}; echo '{LATE_LINE.decode().strip()}'"]
        child = subprocess.Popen(command, stdout=file)
    with child:
        yield


async def test_a_transcript_that_another_program_has_open_loses_no_line(home, monkeypatch, start_service):
    mac.pretend(monkeypatch)
    path = home.write(broken_chain())
    service = await start_service()
    with writing_late(path, 2):
        await service.catch_up()
    assert path.read_bytes().endswith(LATE_LINE)


async def test_a_line_of_a_program_that_opens_it_during_the_rewrite_is_carried_over(home, monkeypatch, start_service):
    mac.pretend(monkeypatch)
    path, commit = home.write(transcript := broken_chain()), writing.commit
    with ExitStack() as writers:

        def open_and_commit(file, result):
            writers.enter_context(writing_late(path, 1))
            commit(file, result)

        monkeypatch.setattr(writing, "commit", open_and_commit)
        await (await start_service()).catch_up()
    assert path.read_bytes() == fixed(transcript) + LATE_LINE
