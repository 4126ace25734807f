"""Three machines, a faulty link and a faulty server, in a seeded random order. TEST_FULL_SIZE runs 300 seeds.

Over the pipe, the link, the relay's process and its engine are also killed in mid-request, and the first machine is the
host. TEST_FULL_SIZE runs 30 seeds of that.
"""

import random
import re
from contextlib import aclosing, suppress
from itertools import count

import pytest

from riffd.base.errors import RiffdError
from riffd.surreal.rpc import UnavailableError
from tests.acting import FULL_SIZE, append
from tests.features.sync.killing import killed_at
from tests.features.sync.machines import SESSION, Engine, Group, run
from tests.features.sync.pipes import over_both_transports

STEPS = 60


def markers(data):
    return tuple(re.findall(rb"ASK_(\d+)\.", data))


class World:
    def __init__(self, group, seed):
        self.group, self.random, self.numbers = group, random.Random(seed), count()
        self.lines, self.clients, self.snapshot, self.trace = [], {}, None, []
        self.actions = {
            self.talk: 12,
            self.start_session: 1,
            self.remember: 2,
            self.sync: 12,
            self.sync_on_a_bad_link: 4,
            self.be_killed: 6,
            self.restart: 1,
            self.undo: 2,
            self.open_or_close: 2,
            self.tear: 1,
            self.quit_without_a_word: 2,
            self.harm_the_server: 2,
        }
        self.destroys = seed % 2
        if self.destroys:
            self.actions |= {self.truncate: 2, self.delete: 0.5}

    async def step(self):
        (action,) = self.random.choices(list(self.actions), list(self.actions.values()))
        machine = self.random.choice(self.group.machines)
        self.trace.append(f"{machine.name} {action.__name__}")
        await action(machine)

    def pick(self, machine):
        """By content, since the ids of copies are random."""
        sessions = sorted(machine.sessions, key=lambda path: (path in machine.copies, markers(path.read_bytes())))
        return self.random.choice(sessions[:1] * 3 + sessions) if sessions else None

    async def talk(self, machine):
        if path := self.pick(machine):
            self.lines += machine.talk(str(next(self.numbers)), path, is_broken=self.random.random() < 0.2)

    async def start_session(self, machine):
        number = next(self.numbers)
        self.lines += machine.talk(str(number), machine.path(f"{SESSION[:-4]}{number:04}"))

    async def remember(self, machine):
        if machine.sessions:
            await machine.service.backlog.read_everything()
            self.lines.append(line := b"MEMORY_%d.\n" % next(self.numbers))
            machine.write(machine.folder / "memory/MEMORY.md", line)

    async def quit_without_a_word(self, machine):
        if (path := self.pick(machine)) and path.read_bytes().endswith(b"\n"):
            self.lines.append(line := b'{"type":"mode","number":%d}\n' % next(self.numbers))
            append(path, line)

    async def tear(self, machine):
        if (path := self.pick(machine)) and path not in self.clients:
            append(path, b'{"type":"user","mess')

    async def truncate(self, machine):
        if path := self.pick(machine):
            await machine.service.backlog.read_everything()
            data = path.read_bytes()
            cut = data[: self.random.randint(0, len(data))]
            path.write_bytes(cut if self.random.random() < 0.3 else cut[: cut.rfind(b"\n") + 1])

    async def delete(self, machine):
        if path := self.pick(machine):
            await machine.service.backlog.read_everything()
            path.unlink()

    async def undo(self, machine):
        """To take back what sync brought may remove turns."""
        if changes := [c.id for c in machine.service.journal.changes.values() if self.destroys or c.actor != "sync"]:
            with suppress(RiffdError):
                await machine.ask("undo", repair_id=changes[-1])

    async def open_or_close(self, machine):
        if (path := self.pick(machine)) in self.clients:
            self.close(path)
        elif path:
            self.clients[path] = machine.home.register_client(path)

    def close(self, path):
        with self.clients.pop(path) as client:
            client.kill()

    async def restart(self, machine):
        await machine.start()

    async def sync(self, machine, work=None):
        before = {path: path.read_bytes() for path in machine.sessions}
        await (work or machine.run_once)()
        for path, data in before.items():
            if path in self.clients:
                assert path.read_bytes() == data, "a live transcript was written"
            # A cut response is one that the client may take back itself.
            assert set(markers(data[: data.rfind(b"\n") + 1])) <= set(markers(path.read_bytes())), "a turn was removed"
        assert [text for text in machine.problems.values() if "unexpected" in text] == []

    async def sync_on_a_bad_link(self, machine):
        def fail():
            if self.random.random() < 0.12:
                raise UnavailableError("the link broke")

        machine.link.before = machine.link.after = fail
        await self.sync(machine)
        machine.link.before = machine.link.after = lambda: None

    async def be_killed(self, machine):
        await self.sync(machine, lambda: killed_at(self.random.randrange(90), machine, machine.run_once))

    async def harm_the_server(self, _):
        engine, harm = self.group.engine, self.random.choice(["roll back", "expire", "damage", "lose a note"])
        self.trace.append(harm)
        if harm == "roll back":
            if self.snapshot is not None:
                await engine.go_back_to(self.snapshot)
            self.snapshot = await engine.snapshot()
        elif harm == "expire":
            await engine.run("DELETE sync_piece")
        else:
            table = "sync_piece" if harm == "damage" else "sync_note"
            size = self.random.randrange(5)
            await engine.run(f"UPDATE {table} SET data = <bytes> 'noise' WHERE bytes::len(data) % 5 = {size}")

    def disks(self):
        files = (path for machine in self.group.machines for path in machine.home.client.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files}

    async def come_to_rest(self):
        for path in list(self.clients):
            self.close(path)
        for machine in self.group.machines:
            await machine.start()  # As ten minutes would, this makes it ask again for what it lacks.
        for _ in range(12):
            before = self.disks(), await self.group.engine.rows("sync_note")
            for machine in self.group.machines:
                await self.sync(machine)
            if (self.disks(), await self.group.engine.rows("sync_note")) == before and not self.due():
                return
        raise AssertionError(f"it never came to rest: {self.due()}")

    def due(self):
        statuses = [machine.status for machine in self.group.machines]
        return [s["waiting"] or s["warnings"] or s for s in statuses if s["to_send"] or s["to_take"] or s["warnings"]]


def longest(machine):
    """The conversations on its disk that are not the start of another."""
    found = {markers(path.read_bytes()) for path in machine.sessions}
    return {one for one in found if not any(other != one == other[: len(one)] for other in found)}


@pytest.mark.slow
@over_both_transports(range(300) if FULL_SIZE else [0, 1, 47, 56], range(30) if FULL_SIZE else [0])
async def test_three_machines_converge_and_each_has_every_line(seed, group, a, b, c):
    group.engine.break_at_random(seed)
    world = World(group, seed)
    await world.start_session(a)
    try:
        for _ in range(STEPS):
            await world.step()
        await world.come_to_rest()
    finally:
        print(*world.trace, sep=", ")
    for machine in (a, b, c):
        archived = machine.archived()
        assert [line for line in world.lines if line not in archived] == [], machine.name
        assert machine.status["error"] is None
    if not world.destroys:
        assert longest(a) == longest(b) == longest(c)
    sessions = [machine.sessions for machine in (a, b, c)]
    await run(await a.start(), await b.start(), await c.start())
    assert [machine.sessions for machine in (a, b, c)] == sessions


async def taken_despite_a_kill(group, change, step):
    a, b = await group.add("a"), await group.add("b")
    a.talk("0")
    if change != "a new session":
        await run(a, b)
        a.talk("1", is_broken=change == "a repair")
    if change == "a divergence":
        b.talk("2")
    own = b.path().read_bytes() if change == "a divergence" else None
    await run(a)
    was_killed = await killed_at(step, b, b.run_once)
    await run(b, a, b)
    assert b.path().read_bytes() == (own or a.path().read_bytes()), step
    assert [markers(copy.read_bytes()) for copy in b.copies] == ([(b"0", b"1")] if own else []), step
    assert [markers(copy.read_bytes()) for copy in a.copies] == ([(b"0", b"2")] if own else []), step
    return was_killed


@pytest.mark.parametrize("change", ["a new session", "an append", "a repair", "a divergence"])
@pytest.mark.slow
async def test_a_kill_at_any_step_of_taking_adds_no_copy_and_loses_nothing(tmp_path, change):
    for step in count(0, 1 if FULL_SIZE else 11):
        async with aclosing(Group(tmp_path / str(step), await Engine().start())) as group:
            if not await taken_despite_a_kill(group, change, step):
                break
    assert step > 20
