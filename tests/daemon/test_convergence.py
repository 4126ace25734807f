"""Whatever happens to the files, the archive and the database converge on them."""

import os
import shutil
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from riffd.storage.load_settings import load_settings
from tests.acting import FULL_SIZE, append, problems, query
from tests.builder import Transcript
from tests.facade import open_service
from tests.judging import records_in, report

names = st.sampled_from(["a/one.jsonl", "a/two.jsonl", "b/one.jsonl", "a/one/subagents/agent-1.jsonl"])


def ids_in(data):
    return {record["uuid"] for record in records_in(data)}


class Files(RuleBasedStateMachine):
    def __init__(self, home, portal):
        super().__init__()
        for folder in (home.data, home.projects):
            shutil.rmtree(folder, ignore_errors=True)
        self.home, self.portal, self.stack = home, portal, ExitStack()
        self.writer, self.ever_synced = Transcript(), set()
        self.restart()

    def path(self, name):
        (self.home.projects / name).parent.mkdir(parents=True, exist_ok=True)
        return self.home.projects / name

    def new_turn(self):
        self.writer.records = []
        return bytes(self.writer.turn(os.urandom(4).hex()))

    @rule()
    def restart(self):
        self.stack.close()
        # By default a torn last line is no issue at first, because a client on another machine may still finish it.
        opening = open_service(load_settings(mode="observe", elsewhere_seconds=0), "command")
        self.service = self.stack.enter_context(self.portal.wrap_async_context_manager(opening))

    @rule(name=names, split=st.sampled_from([0, 1, 700]))
    def append_a_turn(self, name, split):
        data = self.new_turn()
        append(self.path(name), data[: len(data) - split])
        if split:
            self.sync()
            append(self.path(name), data[-split:])

    @rule(name=names, share=st.sampled_from([0, 0.5, 0.99]))
    def truncate(self, name, share):
        if (path := self.path(name)).exists():
            os.truncate(path, int(path.stat().st_size * share))

    @rule(name=names, grows=st.booleans())
    def rewrite_in_place(self, name, grows):
        if (path := self.path(name)).exists():
            path.write_bytes(path.read_bytes().replace(b"USER_", b"EDIT_", 1) + self.new_turn() * grows)

    @rule(name=names)
    def replace(self, name):
        self.path("new.tmp").write_bytes(self.new_turn())
        self.path("new.tmp").replace(self.path(name))

    @rule(name=names, target_name=names)
    def move(self, name, target_name):
        if self.path(name).exists():
            self.path(name).replace(self.path(target_name))

    @rule(name=names)
    def delete(self, name):
        self.path(name).unlink(missing_ok=True)

    @rule()
    def sync(self):
        self.portal.call(self.service.catch_up)
        self.ever_synced.update(self.transcripts().values())

    def transcripts(self):
        files = {str(path): path.read_bytes() for path in self.home.projects.rglob("*.jsonl")}
        return {path: data for path, data in files.items() if data and not report(data).foreign}

    def archived(self, entry, version):
        with self.service.catalog.open(entry, version) as stored:
            return stored.read(0, stored.size)

    @rule()
    def converge(self):
        self.sync()
        for path, data in self.transcripts().items():
            entry = self.service.catalog.at(path)
            assert self.archived(entry, entry.current) == data
            of_the_file = tuple(issue for issue in entry.issues if issue.rule != "shortened-transcript")
            assert of_the_file == report(data).issues or not entry.summary.messages
            if of_the_file != entry.issues:
                assert ids_in(self.archived(entry, entry.version(entry.past.version))) - ids_in(data)
            rows = self.portal.call(
                query, self.service, f"SELECT VALUE text FROM message WHERE session.path = '{path}'"
            )
            prompts = [record["message"]["content"] for record in records_in(data)]
            assert [text for text in rows if text[:5] in ("USER_", "EDIT_")] == [
                p for p in prompts if isinstance(p, str)
            ]
        entries = self.service.catalog.entries.values()
        assert all(entry.on_disk == os.path.exists(entry.path) for entry in entries)
        versions = [self.archived(entry, version) for entry in entries for version in entry.versions]
        assert all(any(version.startswith(data) for version in versions) for data in self.ever_synced)
        assert self.portal.call(problems, self.service) == []

    def teardown(self):
        with self.stack:
            self.converge()


@pytest.mark.timeout(3600)
def test_appends_truncations_replacements_moves_and_restarts(home):
    size = settings(max_examples=300 if FULL_SIZE else 8, stateful_step_count=25)
    with start_blocking_portal() as portal:
        run_state_machine_as_test(lambda: Files(home, portal), settings=size)
