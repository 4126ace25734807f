"""Reads and writes the group's rows on the relay: peer statuses, notes and stream chunks. No reply is trusted."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec

from riffd.base.errors import RiffdError
from riffd.base.source import CHUNK_BYTES
from riffd.features.sync.key import Key, NewerFormatError, UnsealError
from riffd.features.sync.notes import Note, PeerStatus, RedactNote
from riffd.features.sync.transport import RelayTransport
from riffd.surreal.rpc import DatabaseError, record_id

STREAM_CHUNK_BYTES = CHUNK_BYTES
_PAGE_BYTES = 8 * STREAM_CHUNK_BYTES
_NOTES_PER_PAGE = 500
_SHORT_ID = 8
_T = TypeVar("_T")

_TABLES = ("sync_card", "sync_note", "sync_piece")
_DEFINITIONS = "".join(f"DEFINE TABLE IF NOT EXISTS {table} SCHEMALESS;" for table in _TABLES)
_NOW = "time::unix()"


class MissingStreamError(RiffdError):
    """The server lacks part of these streams. A machine that holds them can send them again."""

    def __init__(self, streams: Iterable[str], damage: str | None) -> None:
        self.streams, self.is_damage = list(streams), damage is not None
        cause = f"a piece of it on the server {damage}" if damage else "the server no longer has all of it"
        super().__init__(f"{cause}; the other machines are asked to send it again")


class StatusRow(NamedTuple):
    """A machine's status as the server returned it."""

    status: PeerStatus | UnsealError
    at: int
    """The time of the write, by the server's clock."""


class StreamChunk(NamedTuple):
    stream: str
    start: int
    data: bytes


class Relay:
    def __init__(self, transport: RelayTransport, key: Key) -> None:
        self.transport, self.key = transport, key
        self.bytes_sent = self.bytes_pulled = 0
        self.redactions: Sequence[str] = ()
        """The ids of the redactions that have been applied to every chunk that is sent from now on."""
        self._has_tables = False

    async def _query(self, statements: str, expected: type[_T], **values: object) -> _T:
        """Run statements, which must be idempotent, because a lost connection leaves their outcome unknown."""
        try:
            if not self._has_tables:
                await self.transport.execute(_DEFINITIONS)
                self._has_tables = True
            results = await self.transport.execute(statements, group=self.key.group, **values)
            return msgspec.convert(results[-1], expected)
        except (msgspec.ValidationError, IndexError):
            raise DatabaseError("the server's answer is not what riffd stored there") from None
        except DatabaseError:
            self._has_tables = False  # The server may come back with an empty database.
            raise

    async def _change(self, statements: str, **values: object) -> None:
        await self._query(statements, object, **values)

    def _seal(self, data: bytes, *row: object) -> bytes:
        self.bytes_sent += len(sealed := self.key.seal(data, " ".join(map(str, row))))
        return sealed

    def _unseal(self, sealed: object, *row: object) -> bytes:
        self.bytes_pulled += len(sealed := sealed if isinstance(sealed, bytes) else b"")
        return self.key.unseal(sealed, " ".join(map(str, row)))

    def _read(self, kind: type[_T], sealed: object, *row: object) -> _T:
        try:
            return msgspec.msgpack.decode(self._unseal(sealed, *row), type=kind)
        except msgspec.DecodeError:
            raise NewerFormatError("is of a newer riffd; upgrade riffd") from None

    async def change_tags(self) -> object:
        """Return a value that changes whenever any peer status does. It is all that an idle machine polls."""
        return await self._query("SELECT VALUE tag FROM sync_card:[$group, NONE]..[$group, ..]", object)

    async def statuses(self) -> tuple[dict[str, StatusRow], int]:
        """Return each machine's status, and the server's time."""
        rows, now = await self._query(
            f"[(SELECT VALUE [id.id()[1], data, at] FROM sync_card:[$group, NONE]..[$group, ..]), {_NOW}]",
            tuple[list[tuple[Any, Any, Any]], int],
        )
        statuses = {}
        for machine, sealed, at in rows:
            try:
                status: PeerStatus | UnsealError = self._read(PeerStatus, sealed, "card", machine)
            except UnsealError as error:
                status = error
            statuses[str(machine)] = StatusRow(status, at if isinstance(at, int) and 0 < at <= now else 0)
        return statuses, now

    async def notes(self, machine: str, after: int, last: int) -> AsyncIterator[Note | UnsealError]:
        while after < last:
            rows = await self._query(
                "SELECT VALUE [id.id()[2], data] FROM sync_note:[$group, $machine, $after]>..=[$group, $machine, $last]"
                f" LIMIT {_NOTES_PER_PAGE}",
                list[tuple[Any, Any]],
                machine=machine,
                after=after,
                last=last,
            )
            for number, sealed in rows:
                try:
                    yield self._read(Note, sealed, "note", machine, number)
                except UnsealError as error:
                    yield error
            reached = max((number for number, _ in rows if isinstance(number, int)), default=0)
            after = reached if len(rows) == _NOTES_PER_PAGE and reached > after else last

    async def publish(
        self, machine: str, status: PeerStatus, notes: Sequence[Note], replaced: Sequence[int], *, are_all: bool = False
    ) -> None:
        """Write the notes and the status.

        If `are_all` is set, the machine's earlier notes are deleted, because a restored server may have brought some
        back.
        """
        insert = "INSERT INTO sync_note $rows ON DUPLICATE KEY UPDATE data = $input.data RETURN NONE;"
        rows = [self._note_row(machine, note) for note in notes]
        while len(rows) > _NOTES_PER_PAGE:  # No reader looks beyond the `last_note` of the status.
            await self._change(insert, rows=rows[-_NOTES_PER_PAGE:])
            del rows[-_NOTES_PER_PAGE:]
        sealed = self._seal(msgspec.msgpack.encode(status), "card", machine)
        await self._change(
            f"BEGIN; {insert} DELETE $replaced;"
            " IF $first { DELETE sync_note:[$group, $machine, 0]..[$group, $machine, $first] };"
            f" UPSERT sync_card:[$group, $machine] SET data = $data, tag = $tag, at = {_NOW} RETURN NONE; COMMIT",
            rows=rows,
            replaced=[record_id("sync_note", [self.key.group, machine, number]) for number in replaced],
            first=min((note.number for note in notes), default=0) if are_all else 0,
            machine=machine,
            data=sealed,
            tag=sealed[-8:],
        )
        if any(isinstance(note.body, RedactNote) for note in notes):  # The note that it replaced may hold the secret.
            await self.transport.reclaim_space()

    def _note_row(self, machine: str, note: Note) -> dict[str, object]:
        sealed = self._seal(msgspec.msgpack.encode(note), "note", machine, note.number)
        return {"id": record_id("sync_note", [self.key.group, machine, note.number]), "data": sealed}

    async def overwrite(self, machine: str, note: Note) -> None:
        """Overwrite another machine's note, unless that machine has already replaced it."""
        await self._change("UPDATE $row.id SET data = $row.data RETURN NONE", row=self._note_row(machine, note))
        await self.transport.reclaim_space()

    async def put(self, stream_chunks: Iterable[StreamChunk]) -> None:
        rows = [
            {
                "id": record_id("sync_piece", [self.key.group, stream, start + len(data)]),
                "data": self._seal(data, "piece", stream, start + len(data)),
            }
            for stream, start, data in stream_chunks
        ]
        await self._change(
            f"FOR $row IN $rows {{ UPSERT $row.id SET data = $row.data, at = {_NOW}, jobs = $jobs ?: NONE"
            " RETURN NONE }",
            rows=rows,
            jobs=[job_id[:_SHORT_ID] for job_id in self.redactions],
        )

    async def read(self, stream: str, start: int, end: int) -> AsyncIterator[bytes]:
        """Yield a byte range of a stream. Chunks are keyed by their end offset, and overlap if they were sent twice."""
        while start < end:
            rows = await self._query(
                "SELECT VALUE [id.id()[2], data] FROM sync_piece:[$group, $stream, $start]>..=[$group, $stream, $end]",
                list[tuple[Any, Any]],
                stream=stream,
                start=start,
                end=min(start + _PAGE_BYTES, end + STREAM_CHUNK_BYTES),
            )
            before, damage = start, None
            for chunk_end, sealed in rows:
                try:
                    data = self._unseal(sealed, "piece", stream, chunk_end)
                except UnsealError as error:
                    damage = str(error)
                    continue
                if isinstance(chunk_end, int) and (first := chunk_end - len(data)) <= start < min(chunk_end, end):
                    yield data[start - first : end - first]
                    start = min(chunk_end, end)
            if start == before:
                raise MissingStreamError([stream], damage)

    async def erase_streams(self, streams: Iterable[str]) -> None:
        await self._change(
            "FOR $stream IN $streams { DELETE sync_piece:[$group, $stream, NONE]..[$group, $stream, ..] }",
            streams=list(streams),
        )
        await self.transport.reclaim_space()

    async def erase_from_before(self, streams_by_job: Mapping[str, Iterable[str]]) -> set[str]:
        """Erase the chunks that were sent before their job was applied. Return the streams that had such chunks."""
        pairs = [[job_id[:_SHORT_ID], stream] for job_id, streams in streams_by_job.items() for stream in streams]
        found = await self._query(
            "LET $ids = $pairs.map(|$pair| SELECT VALUE id"
            " FROM sync_piece:[$group, $pair[1], NONE]..[$group, $pair[1], ..]"
            " WHERE $pair[0] NOT IN (jobs ?? [])).flatten(); DELETE $ids; $ids.map(|$id| $id.id()[1])",
            list[str],
            pairs=pairs,
        )
        if found:
            await self.transport.reclaim_space()
        return set(found)

    async def erase_older_than(self, seconds: float) -> None:
        statement = f"DELETE sync_piece:[$group, NONE]..[$group, ..] WHERE at < {_NOW} - $seconds RETURN VALUE true"
        if await self._query(statement, list[object], seconds=int(seconds)):
            await self.transport.reclaim_space()

    async def erase_group(self, final_status: PeerStatus | None = None, machine: str = "") -> None:
        """Erase the group's rows.

        `final_status` is written first and is kept, because a machine that only finds its rows gone sends them again.
        """
        if final_status is not None:
            await self.publish(machine, final_status, (), ())
        await self._change(
            "DELETE sync_piece:[$group, NONE]..[$group, ..]; DELETE sync_note:[$group, NONE]..[$group, ..];"
            " DELETE sync_card:[$group, NONE]..[$group, ..] WHERE id.id()[1] != $machine",
            machine=machine,
        )
        await self.transport.reclaim_space()
