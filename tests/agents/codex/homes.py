"""A Codex home made by hand: rollouts in their places, the two databases, and a client's lock."""

import fcntl
import json
import os
import sqlite3
from contextlib import closing, contextmanager
from random import Random

from riffd.agents import EnabledRules
from riffd.ingest.scanning import scan_file
from tests.agents.codex.builder import Rollout
from tests.agents.subject import PROJECT
from tests.resume_kit.codex.client import path_for

_STATE = """
CREATE TABLE IF NOT EXISTS _sqlx_migrations (version);
CREATE TABLE IF NOT EXISTS threads (id PRIMARY KEY, rollout_path, archived INTEGER, cwd, model_provider, history_mode);
"""
_HISTORY = """
CREATE TABLE IF NOT EXISTS _sqlx_migrations (version);
CREATE TABLE IF NOT EXISTS thread_turns (thread_id);
CREATE TABLE IF NOT EXISTS thread_items (thread_id);
CREATE TABLE IF NOT EXISTS thread_history_projection_state (thread_id PRIMARY KEY, next_rollout_byte_offset);
"""


def rules_found(path):
    scanned = scan_file(str(path), EnabledRules().inspector(str(path)), None)
    assert scanned.skipped is None
    return [issue.rule for issue in scanned.issues]


def header_of(path):
    return json.loads(path.read_bytes().partition(b"\n")[0])["payload"]


def inherited_by(fork, parent):
    return parent.read_bytes()[: header_of(fork)["history_base"]["end_byte_offset"]]


class CodexHome:
    def __init__(self, home, project=PROJECT):
        self.home, self.folder, self.project, self._seeds = home, home / ".codex", str(project), iter(range(1, 99))

    def write(self, rollout, suffix=""):
        path = path_for(self.home, rollout.id + suffix)
        path.write_bytes(bytes(rollout).replace(PROJECT.encode(), os.fsencode(self.project)))
        os.utime(path, (1e9, 1e9))
        return path

    def rollout(self, **header):
        return Rollout(Random(next(self._seeds)), **header)

    def session(self):
        return self.write(self.rollout().turn(1).turn(2).spend(200))

    def _base(self, parent):
        last = json.loads(parent.read_bytes().splitlines()[-1])
        ends = {"end_ordinal_exclusive": last["ordinal"] + 1, "end_byte_offset": parent.stat().st_size}
        return {"thread_id": parent.stem[-36:], **ends}

    def fork(self, parent, tokens=300):
        rollout, lines = self.rollout(history_base=self._base(parent)), parent.read_bytes().splitlines()
        for total in filter(None, (json.loads(line)["payload"].get("thread_token_usage") for line in lines)):
            rollout.tokens = total["input_tokens"]
        return self.write(rollout.turn(3).spend(tokens))

    def revert(self, parent):
        thread = header_of(parent)["id"]
        rollout = self.rollout(history_base=self._base(parent), id=thread, timestamp="2026-01-02T00:00:00.000Z")
        suffix, rollout.id = f"_{rollout.id}", thread
        return self.write(rollout.turn(3), suffix)

    @contextmanager
    def database(self, name="state_5"):
        with closing(sqlite3.connect(self.folder / f"{name}.sqlite")) as connection, connection:
            connection.executescript(_STATE if name == "state_5" else _HISTORY)
            connection.execute("INSERT INTO _sqlx_migrations VALUES (1)")
            connection.row_factory = sqlite3.Row
            yield connection

    def open_once(self, path, **wrong):
        """Leave in the databases what a client would."""
        thread = header_of(path)["id"]
        row = {"rollout_path": str(path), "archived": 0, "cwd": self.project, "model_provider": "mock"}
        row |= {"history_mode": "paginated"} | wrong
        with self.database() as state:
            state.execute("REPLACE INTO threads VALUES (?, ?, ?, ?, ?, ?)", (thread, *row.values()))
        with self.database("thread_history_1") as history:
            cursor = (path.stem[-36:], path.stat().st_size)
            history.execute("REPLACE INTO thread_history_projection_state VALUES (?, ?)", cursor)

    def row(self, path):
        with self.database() as state:
            return dict(state.execute("SELECT * FROM threads WHERE id = ?", (header_of(path)["id"],)).fetchone())

    def screens(self):
        with self.database("thread_history_1") as history:
            return [row[0] for row in history.execute("SELECT thread_id FROM thread_history_projection_state")]

    @contextmanager
    def held(self, path):
        """As a client holds it. Raises where a client would be refused."""
        (locks := self.folder / "thread-writer-locks").mkdir(exist_ok=True)
        with (locks / f"{header_of(path)['id']}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
