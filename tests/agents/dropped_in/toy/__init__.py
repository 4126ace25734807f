"""An agent whose transcripts are plain text: a `role: text` line for each message."""

from pathlib import Path

from riffd.agents.toy import rules

from riffd.base.source import lines
from riffd.transcript.agent import Agent, FileKind, Layout
from riffd.transcript.checker import Checker, Format
from riffd.transcript.client import Client
from riffd.transcript.issues import rules_in, run_rules
from riffd.transcript.outline import LoadStatus, MessagePosition, Outline
from riffd.transcript.reading import Records, records_in
from riffd.transcript.records import Record, Text
from riffd.transcript.summary import Summary


class ToyChecker(Checker):
    def __init__(self, rules):
        self._agent, self._rules = Toy(), rules

    def feed(self, data):
        """It keeps no state, and reads the source again."""

    def summarise(self, source):
        records = [record for _, record in records_in(self._agent.records, source)]
        return Summary(len(records), len(records), title=records[0].text if records else None)

    def check(self, source, **options):
        return run_rules(self._rules, source)

    def outline(self, source):
        read = (
            (n, offset, line, self._agent.records.read_record(line))
            for n, (offset, line) in enumerate(lines(source), 1)
        )
        places = [
            MessagePosition(r.uuid, r.role, n, offset, len(line), LoadStatus.LOADED) for n, offset, line, r in read if r
        ]
        return Outline(places, places)


class ToyLayout(Layout):
    def folders(self):
        return [Path.home() / ".toy"]

    def claims(self, path):
        return path.endswith(".chat")

    def kind_of(self, path):
        return FileKind.TRANSCRIPT

    def session_id_of(self, path):
        return Path(path).stem

    def resume_command(self, path, project):
        return f"toy {self.session_id_of(path)}"


class ToyFormat(Format):
    rules = rules_in(rules)

    def checker(self, rules):
        return ToyChecker(rules)


class ToyRecords(Records):
    def read_record(self, line, value=None):
        role, _, text = line.decode(errors="replace").strip().partition(": ")
        return Record(text, None, role, [Text(text, role == "user")]) if role in ("user", "assistant") else None


class ToyClient(Client):
    def client_finder(self, watched):
        return lambda path, summary, force, fresh: None


class Toy(Agent):
    name, title = "toy", "Toy"
    layout, records, format, client = ToyLayout(), ToyRecords(), ToyFormat(), ToyClient()
