"""A whole feature with one view, which keeps every prompt in a JSON file."""

import msgspec

from riffd.api.feature import Feature
from riffd.base import durable
from riffd.storage.data_folder import DataFolder
from riffd.views.decoder import Decoder
from riffd.views.record_view import Position, RecordView


class Prompts(RecordView):
    name = "the list of prompts"

    def __init__(self, decoder: Decoder, data: DataFolder):
        super().__init__(decoder)
        self._path = data.path / "prompts.json"
        stored = self._path.read_bytes() if self._path.exists() else b"{}"
        self._sessions = msgspec.json.decode(stored, type=dict[str, tuple[Position, list[str]]])

    async def load(self):
        return list(self._sessions)

    def position(self, entry):
        return self._sessions[entry.key][0] if entry.key in self._sessions else None

    def apply(self, entry, lines, position):
        known = self._sessions[entry.key][1] if entry.key in self._sessions else []
        typed = (read.new_content.typed_text for line in lines for read in line.reads if read.new_content)
        self._sessions[entry.key] = position, [*known, *filter(None, typed)]

    async def erase(self, keys, reason):
        for key in keys:
            self._sessions.pop(key, None)

    async def commit(self):
        durable.write_durably(self._path, [msgspec.json.encode(self._sessions)])


class ToyFeature(Feature):
    def views(self):
        return [self.app.get(Prompts)]


FEATURE = ToyFeature
