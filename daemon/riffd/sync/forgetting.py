"""Carries a `forget` to the server and to the other machines, and theirs to this one."""

from hashlib import sha256

from riffd.repair.tombstones import Forgotten
from riffd.sessions.places import is_main
from riffd.sync.address import Address
from riffd.sync.group import Group
from riffd.sync.history import streams_of
from riffd.sync.notes import Forget, Note, Withdrawn, Written
from riffd.sync.parts import Parts
from riffd.sync.places import Places, beside, key_of
from riffd.sync.state import Held, State


def id_of(forgotten: Forgotten) -> str:
    return sha256(ascii((forgotten.at.isoformat(), forgotten.path)).encode()).hexdigest()[:16]


class Forgetter:
    def __init__(self, parts: Parts, state: State, group: Group, places: Places) -> None:
        self._parts, self._state, self._group, self._places = parts, state, group, places
        self._times_forgotten = -1

    async def send_orders(self) -> None:
        journal, done = self._parts.journal, self._state.own.forgets
        if self._times_forgotten == (times := journal.times_forgotten):
            return
        for forgotten in [each for each in journal.forgotten if id_of(each) not in done]:
            if self._parts.scope.contains(forgotten.path) or key_of(forgotten.path) in self._state.files:
                file = self._state.files.get(key_of(forgotten.path))
                address = file.address if file else self._places.bare_address(forgotten.path)
                await self._carry_out(Forget(id_of(forgotten), address), forgotten.path, forgotten)
            done.add(id_of(forgotten))
        self._times_forgotten = times

    async def obey(self, order: Forget) -> None:
        """Even in an excluded project, which may have been archived before it was excluded."""
        if order.id not in self._state.own.forgets:
            path = self._places.path_of(order.address)
            path = entry.path if (entry := self._places.entry_like(path)) else path
            await self._carry_out(order, path, None)

    async def _carry_out(self, order: Forget, path: str, forgotten: Forgotten | None) -> None:
        """Each machine passes the order on, so that it outlives the one that gave it."""
        files, journal = self._state.files, self._parts.journal
        paths = set(forgotten.paths if forgotten else ())
        copies = (copy.name for copy in files[key_of(path)].copies if copy.name) if key_of(path) in files else ()
        shown = (files.get(key_of(beside(path, name))) for name in copies)
        for each in (path, *(file.path for file in shown if file and file.copy_of)):
            if not journal.is_forgotten(each):
                also = await self._parts.forget(each)
                self._state.own.forgets.add(id_of(also))
                paths.update(also.paths)
        streams = set[str]()
        erased = [key for key, file in files.items() if file.path in paths or journal.is_forgotten(file.path)]
        subjects = {files[key].subject for key in erased}
        names = {(files[key].address.conversation, files[key].address.name) for key in erased}
        for table in (self._state.posted, self._state.received):
            for key, held in list(table.items()):
                if isinstance(body := held.note.body, Written) and (
                    held.note.subject in subjects
                    or (body.address.conversation, body.address.name) in names
                    or self._is_reached(order.address, path, body.address)
                ):
                    streams |= body.streams
                    if table is self._state.posted:
                        self._group.post(key, Withdrawn())
                    else:
                        table.put(key, Held(Note(held.note.subject, held.note.number, Withdrawn()), is_done=True))
        self._state.own.to_erase += streams | streams_of(edition for key in erased for edition in files[key].editions)
        for key in erased:
            files.drop(key)
        self._group.post(f"forget {order.id}", order)
        self._state.own.forgets.add(order.id)

    @staticmethod
    def _is_reached(order: Address, path: str, address: Address) -> bool:
        return address.conversation == order.conversation and (is_main(path) or address.name == order.name)
