"""Several machines in one process, each a whole service in a home of its own, with the real engine between them."""

import json
import os
import shutil
import uuid
from collections import defaultdict
from contextlib import AsyncExitStack
from types import MappingProxyType
from unittest import mock

import cbor2
from surrealdb_embedded import AsyncEmbeddedDB

from riffd.agents.claude.layout import project_slug
from riffd.base.source import chunks
from riffd.features.sync.report import report
from riffd.storage.frames import decompress
from riffd.storage.load_settings import load_settings
from riffd.surreal.rpc import UnavailableError, statement_results
from tests.builder import Transcript, line_of
from tests.facade import open_service, perform
from tests.home import Home

SESSION = "5e551010-0000-4000-8000-000000000001"


class Engine:
    """A STRICT database in memory."""

    async def start(self):
        self._engine = AsyncEmbeddedDB("mem://")
        await self._engine.connect()
        await self.run("DEFINE NAMESPACE n; USE NS n; DEFINE DATABASE d STRICT")
        await self._call("use", "n", "d")
        return self

    async def run(self, statements, **values):
        return statement_results(await self._call("query", statements, values))

    async def _call(self, method, *params):
        reply = cbor2.loads(await self._engine.execute(cbor2.dumps({"id": "1", "method": method, "params": params})))
        assert "error" not in reply, reply
        return reply.get("result")

    def link(self):
        return Link(self)

    def break_at_random(self, seed):
        """There is no process to kill."""

    async def rows(self, table):
        return (await self.run(f"SELECT * FROM {table}"))[0]

    async def snapshot(self):
        return {table: await self.rows(table) for table in ("sync_card", "sync_note", "sync_piece")}

    async def go_back_to(self, snapshot):
        for table, rows in snapshot.items():
            await self.run(f"DELETE {table}; INSERT INTO {table} $rows", rows=rows)

    async def close(self):
        await self._engine.close()


class Link:
    """Stands where the connection does. `before` and `after` may raise, to lose a request or its answer."""

    address, ssh_host = "ws://engine", None

    def __init__(self, engine):
        self._engine = engine
        self.is_down = False
        self.before = self.after = lambda: None
        self.bytes_sent = 0

    async def execute(self, statements, **values):
        if self.is_down:
            raise UnavailableError("the link is down")
        self.before()
        self.bytes_sent += len(cbor2.dumps([statements, values]))
        results = await self._run(statements, values)
        self.after()
        return results

    async def _run(self, statements, values):
        return await self._engine.run(statements, **values)

    def take_news(self):
        return True

    def retry_seconds(self, failures):
        return 0.1

    async def reclaim_space(self):
        pass

    async def close(self):
        pass


class TableServer:
    """The real engine in the place of a server's WebSocket, for the queryable tables of several machines."""

    SETTINGS = MappingProxyType({"url": "ws://tables", "namespace": "n", "database": "d"})
    _TABLES = ("machine", "session", "message", "long_message", "chunk", "issue", "repair", "outline", "duplicate")

    def __init__(self, engine):
        self.engine = engine

    async def call(self, method, *params, as_viewer=False):
        return await self.engine._call(method, *params)

    is_open = True

    def memory_growth(self):
        return 0

    async def close(self):
        pass

    async def snapshot(self):
        return {table: await self.engine.rows(table) for table in self._TABLES}

    async def go_back_to(self, snapshot):
        for table, rows in snapshot.items():
            await self.engine.run(f"OPTION IMPORT; DELETE {table}; INSERT INTO {table} $rows", rows=rows)

    async def text_by_host(self):
        """All that each machine's rows hold, with the repaired transcripts unpacked."""
        tables, texts = await self.snapshot(), defaultdict(str)
        hosts = {row["id"].value[1]: row.get("host") for row in tables["session"]}
        for name, rows in tables.items():
            for row in rows:
                key = row["id"].value[1]
                host = row.get("host") or hosts.get(key if isinstance(key, str) else key[0])
                texts[host] += decompress(row["data"]).decode() if name == "chunk" else repr(row)
        return texts


class Desk:
    """A user's home and one project, and what a client does there."""

    def __init__(self, home, project):
        self.home, self.project = home, project
        project.mkdir(parents=True, exist_ok=True)

    @property
    def folder(self):
        return self.home.projects / project_slug(str(self.project))

    def path(self, session=SESSION):
        return self.folder / f"{session}.jsonl"

    @property
    def sessions(self):
        return sorted(self.folder.glob("*.jsonl"))

    @property
    def copies(self):
        return [path for path in self.sessions if not path.stem.startswith(SESSION[:8])]

    def write(self, path, data):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return path

    def talk(self, marker, path=None, *, is_broken=False):
        """Add a turn as a client would, to a session that may be new. Returns its lines."""
        path = path or self.path()
        path.parent.mkdir(parents=True, exist_ok=True)
        turn = Transcript(path.stem, cwd=str(self.project))
        parent = str(uuid.uuid5(uuid.NAMESPACE_URL, marker)) if is_broken else _last_uuid(path)
        for add, role in ((turn.user, "ASK"), (turn.assistant, "SAY")):
            extra = {"response": f"msg_{marker}"} if role == "SAY" else {}
            record = add(f"{role}_{marker}.", parent=parent, **extra)
            parent = record["uuid"] = str(uuid.uuid5(uuid.NAMESPACE_OID, role + marker))
        with path.open("ab+") as file:
            is_torn = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
            file.write(b"\n" * bool(is_torn) + bytes(turn))
        return list(map(line_of, turn.records))


class Machine(Desk):
    def __init__(self, root, name, engine, **settings):
        super().__init__(home := Home(root / f"user-{name}"), home.path / "app")
        self.name, self.link, self.settings = name, engine.link(), {"host": name, **settings}
        self.alerts = []
        self._stack = AsyncExitStack()

    async def start(self, **settings):
        """Or start again."""
        await self._stack.aclose()
        self.settings.update(settings)
        with (
            mock.patch.dict(os.environ, self.home.environment),
            mock.patch("riffd.features.sync.transport.open_transport", return_value=self.link),
        ):
            self.service = await self._stack.enter_async_context(
                open_service(load_settings(**self.settings), "command")
            )
            assert self.service.sync.transport is self.link
        object.__setattr__(self.service.sync.deps, "notify", self.alerts.append)
        return self

    async def close(self):
        await self._stack.aclose()
        self.home.stop_everything()

    async def ask(self, operation, **arguments):
        with mock.patch.dict(os.environ, self.home.environment):
            return await perform(self.service, operation, arguments)

    async def run_once(self):
        with mock.patch.dict(os.environ, self.home.environment):
            await self.service.catch_up()
            if "database" in self.settings:
                await self.service.store.flush()

    async def lose_sync_state(self):
        await self._stack.aclose()
        for path in (self.home.data / "sync").glob("state.sqlite*"):
            path.unlink()
        return await self.start()

    async def back_up(self, folder):
        await self._stack.aclose()
        shutil.copytree(self.home.path, folder)
        await self.start()
        return folder

    async def restore_backup(self, folder):
        await self._stack.aclose()
        shutil.rmtree(self.home.path)
        shutil.copytree(folder, self.home.path)
        return await self.start()

    @property
    def status(self):
        return report(self.service.sync)

    @property
    def problems(self):
        return dict(self.service.problems.current)

    def archived(self):
        """Every byte of every version."""
        catalog, parts = self.service.catalog, []
        for entry in catalog.entries.values():
            for version in entry.versions:
                with catalog.open(entry, version) as stored:
                    parts += chunks(stored)
        return b"".join(parts)

    def lose_project(self):
        shutil.rmtree(self.project)


def _last_uuid(path):
    for line in reversed(path.read_bytes().splitlines() if path.exists() else []):
        try:
            return json.loads(line)["uuid"]
        except (ValueError, KeyError):
            continue
    return None


class Group:
    def __init__(self, root, engine):
        self.engine, self.machines, self.key = engine, [], None
        self._root = root

    async def machine(self, name, **settings):
        """One that has not joined."""
        self.machines.append(machine := Machine(self._root, name, self.engine, **settings))
        return await machine.start()

    async def add(self, name, **settings):
        return await self.join(await self.machine(name, **settings))

    async def join(self, machine):
        if self.key is None:
            self.key = (await machine.ask("sync_init"))["key"]
        else:
            await machine.ask("sync_join", key=self.key)
        return machine

    async def aclose(self):
        for machine in self.machines:
            await machine.close()
        await self.engine.close()


async def run(*machines):
    for machine in machines:
        await machine.run_once()
