"""Three machines go through erasure, exclusion, membership changes and restored backups in a seeded random order.

Two invariants hold at every point of rest. No line is lost that no job covered. And no erased or excluded marker is
anywhere that riffd has not named to the user. TEST_FULL_SIZE runs 200 seeds, and 20 over the pipe, where the link,
the relay's process and its engine are killed in mid-request.
"""

import random
import re
from collections import defaultdict
from contextlib import suppress
from itertools import count

import pytest

from riffd.base.errors import RiffdError
from tests.acting import FULL_SIZE
from tests.features.erase.searching import holders
from tests.features.sync.machines import SESSION, Desk
from tests.features.sync.pipes import over_both_transports
from tests.features.sync.test_erasure_jobs import storing_text
from tests.features.sync.test_redacting import on_the_server

STEPS = 45


def markers_in(data):
    return set(re.findall(r"ASK_(m\d+x)", data.decode(errors="replace")))


class World:
    def __init__(self, group, tables, folder, seed):
        self.group, self.tables, self.folder = group, tables, folder
        self.random, self.numbers, self.trace = random.Random(seed), count(), []
        self.machines = list(group.machines)
        self.must_hold = {machine: set() for machine in self.machines}
        """The markers that each machine has archived, less those that a job or a backup may have taken."""
        self.markers = defaultdict(set)
        """By session."""
        self.secrets, self.redacted, self.forgotten, self.excluded = [], [], {}, {}
        self.lifted, self.backups, self.server_backup = set(), {}, None
        self.unshared = set()
        """The secrets and sessions that were erased on a machine outside the group."""
        self.actions = {
            self.talk: 8,
            self.paste_a_secret: 4,
            self.sync: 12,
            self.forget: 1.5,
            self.lift: 2,
            self.redact: 3,
            self.delete: 1,
            self.exclude: 1,
            self.talk_in_private: 1.5,
            self.rekey: 1,
            self.leave: 1,
            self.join: 3,
            self.lose_state: 1.5,
            self.back_up_or_restore_a_home: 3,
            self.back_up_or_restore_the_server: 2,
        }

    async def step(self):
        (action,) = self.random.choices(list(self.actions), list(self.actions.values()))
        machine = self.random.choice(self.machines)
        self.trace.append(f"{machine.name} {action.__name__}")
        await action(machine)
        self.check_nothing_is_lost()

    def session(self):
        return f"{SESSION[:-1]}{self.random.randint(1, 3)}"

    async def talk(self, machine, secret=""):
        session, marker = self.session(), f"m{next(self.numbers)}x"
        self.trace.append(f"({marker} in {session[-1]})")
        await machine.service.backlog.read_everything()
        if machine.path(session).exists() or not self.markers[session]:
            machine.talk(f"{marker} {secret}", machine.path(session))
            self.markers[session].add(marker)
            await machine.service.backlog.read_everything()

    async def paste_a_secret(self, machine):
        self.secrets.append(f"sk-made-up-{self.random.randbytes(8 + len(self.secrets)).hex()}")
        await self.talk(machine, self.secrets[-1])

    async def talk_in_private(self, machine):
        if machine in self.excluded:
            desk, number = Desk(machine.home, machine.home.path / "private"), next(self.numbers)
            self.excluded[machine].add(marker := f"p{number}x")
            desk.talk(marker, desk.path(f"{SESSION[:-4]}9{number:03}"))

    async def exclude(self, machine):
        """The project has a session in the archive that no round of sync has seen."""
        if machine not in self.excluded:
            self.excluded[machine] = set()
            await self.talk_in_private(machine)
            await machine.service.scheduler.sweep()
            await machine.service.scheduler.catch_up()
            await machine.start(exclude=[str(machine.home.path / "private")])

    async def sync(self, machine):
        await machine.run_once()
        assert [text for text in machine.problems.values() if "unexpected" in text] == []

    async def delete(self, machine):
        await machine.service.backlog.read_everything()
        machine.path(self.session()).unlink(missing_ok=True)

    def is_member(self, machine):
        return machine.service.sync.is_on

    async def forget(self, machine):
        session = self.session()
        with suppress(RiffdError):
            await machine.ask("forget", session=session, cwd="/")
            self.trace.append(f"({session[-1]})")
            self.forgotten[session] = machine
            self.lifted = {each for each in self.lifted if each[1] != session}
            if not self.is_member(machine):
                self.unshared.add(session)

    async def lift(self, machine):
        for session in self.forgotten:
            with suppress(RiffdError):
                await machine.ask("lift", session=session, cwd="/")
                self.trace.append(f"({session[-1]})")
                self.lifted.add((machine, session))

    async def redact(self, machine):
        if self.secrets:
            await machine.ask("redact", secret=(secret := self.secrets.pop(0)))
            self.trace.append(f"({secret})")
            self.redacted.append((secret, machine))
            if not self.is_member(machine):
                self.unshared.add(secret)

    async def rekey(self, machine):
        if self.is_member(machine) and machine.service.sync.key().text == self.group.key:
            self.group.key = (await machine.ask("sync_rekey"))["key"]

    async def leave(self, machine):
        if sum(self.has_the_key(each) for each in self.machines if each is not machine) and self.is_member(machine):
            await machine.ask("sync_leave")

    def has_the_key(self, machine):
        return self.is_member(machine) and machine.service.sync.key().text == self.group.key

    async def join(self, machine):
        """If the server has lost the group, a member brings it back."""
        if not self.has_the_key(machine):
            with suppress(RiffdError):
                await self.group.join(machine)

    async def lose_state(self, machine):
        await machine.lose_sync_state()

    async def back_up_or_restore_a_home(self, machine):
        if machine not in self.backups:
            folder = await machine.back_up(self.folder / f"backup-{next(self.numbers)}")
            self.backups[machine] = folder, set(self.must_hold[machine])
        elif any(self.has_the_key(each) for each in self.machines if each is not machine):
            await self.pass_on_jobs(machine)
            folder, self.must_hold[machine] = self.backups.pop(machine)
            await machine.restore_backup(folder)
            self.trace.append("(restored)")

    async def pass_on_jobs(self, machine):
        """A job that exists only on a disk that is about to be replaced is beyond anyone's reach."""
        other = next(each for each in self.machines if each is not machine and self.has_the_key(each))
        await self.sync(other)
        await self.join(machine)
        for each in (machine, other):
            await self.sync(each)

    async def back_up_or_restore_the_server(self, _):
        servers = (self.group.engine, self.tables)
        if self.server_backup is None or self.server_backup[0] != self.group.key:
            self.server_backup = self.group.key, [await server.snapshot() for server in servers]
            return
        for server, snapshot in zip(servers, self.server_backup[1], strict=True):
            await server.go_back_to(snapshot)
        self.server_backup = None
        self.trace.append("(restored)")
        for machine in self.machines:  # A restart of the server ends every connection.
            await machine.start()

    def check_nothing_is_lost(self):
        """A forgotten session may go from a machine until that machine has lifted the forget."""
        for machine in self.machines:
            held = markers_in(machine.archived())
            covered = (self.markers[each] for each in self.forgotten if not self.is_lifted(machine, each))
            self.must_hold[machine] = (self.must_hold[machine] | held).difference(*covered)
            assert self.must_hold[machine] - held == set(), f"{machine.name} has lost turns"

    def is_lifted(self, machine, session):
        """Unless a later forget is still on its way to the machine."""
        known = [{state.job.id for state in each.service.journal.jobs} for each in (machine, *self.machines)]
        is_current = known[0] >= set().union(*known)
        return is_current and (machine, session) in self.lifted and not self.is_barred(machine, session)

    def is_barred(self, machine, session):
        return machine.service.journal.is_forgotten(str(machine.path(session)))

    async def come_to_rest(self, machines):
        for machine in machines:
            await machine.start()
        for _ in range(10):
            before = await self.group.engine.rows("sync_note")
            for machine in machines:
                await self.sync(machine)
                self.check_nothing_is_lost()
            if await self.group.engine.rows("sync_note") == before:
                return
        raise AssertionError("the machines never came to rest")

    async def named_hosts(self, members, kind):
        """The machines that some member's `riffd status` names as still holding what such a job erased."""
        named = set()
        for machine in members:
            status = await machine.ask("status")
            places = [place for job in status["erasures"] if job["kind"] == kind for place in job["remaining"]]
            named |= {place["host"] or machine.name for place in places}
            named |= {machine.name for warning in status["database"]["warnings"] if f"riffd {kind}" in warning}
        return named

    async def check_nothing_leaks(self):
        members = [machine for machine in self.machines if self.has_the_key(machine)]
        await self.come_to_rest(members)
        rows, relay = await self.tables.text_by_host(), await on_the_server(members[0])
        named = await self.named_hosts(self.machines, "redact")
        for secret in (secret for secret, giver in self.redacted if secret not in self.unshared and giver in members):
            for machine in (each for each in self.machines if each.name not in named):
                assert holders(machine.home.path, secret) == [], f"{machine.name} holds {secret}"
                assert secret not in rows[machine.name], f"the rows of {machine.name} hold {secret}"
            assert named or secret.encode() not in relay, f"the relay holds {secret}"
        named = await self.named_hosts(self.machines, "forget")
        for session, giver in self.forgotten.items():
            if session in self.unshared or giver not in members or any(each == session for _, each in self.lifted):
                continue
            for machine in (each for each in self.machines if each.name not in named):
                own = (entry for entry in machine.service.catalog.entries.values() if session in entry.path)
                assert [entry.path for entry in own] == [], f"{machine.name} has archived a forgotten session"
                assert session not in rows[machine.name], f"the rows of {machine.name} hold a forgotten session"
        everywhere = "".join(rows.values()).encode() + relay
        for owner, markers in self.excluded.items():
            others = b"".join(machine.archived() for machine in self.machines if machine is not owner)
            assert [each for each in markers if f"ASK_{each}".encode() in everywhere + others] == []

    async def check_every_turn_has_travelled(self):
        """Once the user has done what `riffd status` asks for."""
        for secret, _ in self.redacted:
            for machine in self.machines:
                if secret in self.unshared or machine.name in await self.named_hosts([machine], "redact"):
                    await machine.ask("redact", secret=secret)
        await self.come_to_rest(self.machines)
        kept = set().union(*(markers for session, markers in self.markers.items() if session not in self.forgotten))
        held = [markers_in(machine.archived()) & kept for machine in self.machines]
        assert held[0] == held[1] == held[2]
        for secret, _ in self.redacted:
            assert [holders(machine.home.path, secret) for machine in self.machines] == [[], [], []]
            assert secret.encode() not in await on_the_server(self.machines[0])
            assert secret not in "".join((await self.tables.text_by_host()).values())


@pytest.mark.slow
@over_both_transports(range(200) if FULL_SIZE else range(4), range(20) if FULL_SIZE else [0])
async def test_nothing_is_lost_and_nothing_leaks_unnamed(seed, group, tables, tmp_path):
    for name in "abc":
        await group.add(name, **storing_text(tables))
    group.engine.break_at_random(seed)
    world = World(group, tables, tmp_path, seed)
    await world.come_to_rest(world.machines)
    try:
        for _ in range(STEPS):
            await world.step()
        await world.check_nothing_leaks()
        for machine in world.machines:
            await world.join(machine)
        await world.check_nothing_leaks()
        await world.check_every_turn_has_travelled()
    finally:
        print(*world.trace, sep=", ")
