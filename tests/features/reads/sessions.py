"""A transcript of tool calls, with the repeats that are found in it."""

from riffd.agents.claude.reading import read_record
from riffd.features.reads.finder import ReadFinder
from tests.builder import Transcript, call, line_of, result
from tests.judging import CLAUDE

BODY = "x" * 400


class Session(Transcript):
    def __init__(self, **common):
        super().__init__(**common)
        self.user("Look")

    def use(self, tool="Read", output=BODY, at=None, is_error=False, **arguments):
        call_id = f"t{len(self.records)}"
        self.assistant(call(call_id, tool, **(arguments or {"file_path": "a.txt"})), at=at)
        self.user(result(call_id, output, is_error=is_error), at=at)
        return self

    def repeats(self):
        finder = ReadFinder(CLAUDE, 120)
        return [repeat for record in self.records for repeat in finder.feed(read_record(line_of(record)))]

    def verdicts(self):
        return [repeat.reason or repeat.tokens for repeat in self.repeats()]
