"""An agent whose transcripts are plain text: a `role: text` line for each message."""

from pathlib import Path

from riffd.agents.toy import rules

from riffd.transcript.agent import Agent, Checker, Kind, records_in
from riffd.transcript.issues import rules_in, run_rules
from riffd.transcript.outline import Outline, Place, Standing
from riffd.transcript.records import Record, Text
from riffd.transcript.source import lines
from riffd.transcript.summary import Summary


class ToyChecker(Checker):
    def __init__(self, agent, rules):
        self._agent, self._rules = agent, rules

    def feed(self, data):
        """It keeps no state, and reads the source again."""

    def summarise(self, source):
        records = [record for _, record in records_in(self._agent, source)]
        return Summary(len(records), len(records), title=records[0].text if records else None)

    def check(self, source, **options):
        return run_rules(self._rules, source)

    def outline(self, source):
        read = ((n, offset, line, self._agent.read_record(line)) for n, (offset, line) in enumerate(lines(source), 1))
        places = [Place(r.uuid, r.role, n, offset, len(line), Standing.LOADED) for n, offset, line, r in read if r]
        return Outline(places, places)


class Toy(Agent):
    name, title = "toy", "Toy"
    rules = rules_in(rules)

    def folders(self):
        return [Path.home() / ".toy"]

    def claims(self, path):
        return path.endswith(".chat")

    def kind_of(self, path):
        return Kind.TRANSCRIPT

    def session_id_of(self, path):
        return Path(path).stem

    def client_finder(self, watched):
        return lambda path, summary, force, fresh: None

    def checker(self, rules):
        return ToyChecker(self, rules)

    def read_record(self, line):
        role, _, text = line.decode(errors="replace").strip().partition(": ")
        return Record(text, None, role, [Text(text, role == "user")]) if role in ("user", "assistant") else None

    def resume_command(self, path, project):
        return f"toy {self.session_id_of(path)}"
