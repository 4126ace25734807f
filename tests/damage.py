"""Plants each kind of damage at a random place in any transcript."""

import copy
import re
import uuid
from itertools import takewhile

from tests.builder import SESSION, Transcript, call, line_of, result, text, thinking
from tests.judging import loaded, records_in, texts_in
from tests.resume_kit.api_rules import blocks_of

FAULTS = {}
REPORTED_FAULTS = {}
"""The real clients meet these in `tests/client/test_reported.py`."""
_TEXT_START = re.compile(rb'"(text|content|file_path)":"(?=[^"])')


def fault(function):
    FAULTS[function.__name__] = function
    return function


def reported_fault(function):
    REPORTED_FAULTS[function.__name__] = function
    return function


class NoPlaceError(Exception):
    pass


class Victim:
    def __init__(self, data, random):
        self.random = random
        self.records = records_in(data)
        self.active = [record["uuid"] for record in loaded(data)]
        self.destroyed = set()
        """Records whose content the damage took out of the file."""
        self.touched = set()
        self.garbling = {}

    def __bytes__(self):
        return b"".join(self.garbling.get(id(record), bytes)(line_of(record)) for record in self.records)

    def surviving_texts(self, healthy):
        return texts_in(record for record in loaded(healthy) if record["uuid"] not in self.destroyed)

    def pick(self, wanted):
        """A record that a resume loads, other than the first, and that no other fault has used."""
        active = set(self.active[1:]) - self.touched
        places = [r for r in self.records if r.get("uuid") in active and not r.get("isCompactSummary") and wanted(r)]
        if not places:
            raise NoPlaceError
        record = self.random.choice(places)
        self.touched.add(record["uuid"])
        return record

    def pick_pair(self):
        answer = self.pick(lambda record: len(blocks(record)) == 1 and has(record, "tool_result"))
        call_id = blocks(answer)[0]["tool_use_id"]
        return self.pick(lambda record: any(block.get("id") == call_id for block in blocks(record))), answer

    def index(self, record):
        return next(index for index, each in enumerate(self.records) if each is record)

    def new_uuid(self):
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def add_after(self, record, like, content):
        """Put a new record into the chain behind `record`."""
        added = {**copy.deepcopy(like), "uuid": self.new_uuid(), "parentUuid": record["uuid"]}
        added["message"]["content"] = copy.deepcopy(content)
        for child in self.records:
            if child.get("parentUuid") == record["uuid"]:
                child["parentUuid"] = added["uuid"]
        self.records.insert(self.index(record) + 1, added)
        return added

    def remove(self, record):
        del self.records[self.index(record)]
        for child in self.records:
            if child.get("parentUuid") == record["uuid"]:
                child["parentUuid"] = record["parentUuid"]


def blocks(record):
    return blocks_of(record["message"]["content"])


def has(record, kind):
    return any(block["type"] == kind for block in blocks(record))


def is_prompt(record):
    return record["type"] == "user" and not has(record, "tool_result") and not record.get("isMeta")


def anything(record):
    return True


@fault
def missing_result(victim):
    _, answer = victim.pick_pair()
    victim.remove(answer)
    victim.destroyed.add(answer["uuid"])


@fault
def lost_call(victim):
    caller, _ = victim.pick_pair()
    victim.remove(caller)
    victim.destroyed.add(caller["uuid"])


@fault
def result_twice_in_a_message(victim):
    blocks_ = victim.pick_pair()[1]["message"]["content"]
    blocks_.append(copy.deepcopy(blocks_[0]))


@fault
def result_twice_across_lines(victim):
    _, answer = victim.pick_pair()
    victim.add_after(answer, answer, blocks(answer))


@fault
def placeholder_before_the_result(victim):
    _, answer = victim.pick_pair()
    victim.add_after(answer, answer, blocks(answer))
    answer["message"]["content"] = [result(blocks(answer)[0]["tool_use_id"], "Interrupted", is_error=True)]


@fault
def late_result(victim):
    _, answer = victim.pick_pair()
    later = set(victim.active[victim.active.index(answer["uuid"]) :])
    prompt = victim.pick(lambda record: record["uuid"] in later and is_prompt(record))
    victim.remove(answer)
    victim.add_after(prompt, {**answer, "timestamp": prompt["timestamp"]}, blocks(answer))


@fault
def text_before_the_result(victim):
    victim.pick_pair()[1]["message"]["content"].insert(0, text("EXTRA"))


@fault
def empty_error(victim):
    _, answer = victim.pick_pair()
    blocks(answer)[0].update(is_error=True, content=victim.random.choice(["", []]))
    victim.destroyed.add(answer["uuid"])


def _set_id(caller, answer, new_id):
    old = blocks(answer)[0]["tool_use_id"]
    next(block for block in blocks(caller) if block.get("id") == old)["id"] = blocks(answer)[0]["tool_use_id"] = new_id


@fault
def invalid_id(victim):
    _set_id(*victim.pick_pair(), f"functions.Read:{victim.random.randrange(2)}")


@fault
def reused_id(victim):
    _, first = victim.pick_pair()
    _set_id(*victim.pick_pair(), blocks(first)[0]["tool_use_id"])


@fault
def response_twice(victim):
    caller, _ = victim.pick_pair()
    victim.add_after(caller, caller, blocks(caller))


@fault
def blank_text(victim):
    record = victim.pick(anything)
    record["message"]["content"] = [*blocks(record), text(" \n" if record["type"] == "user" else "")]


@fault
def lone_surrogate(victim):
    prompt = victim.pick(is_prompt)
    prompt["message"]["content"] = [*blocks(prompt), text("cut \ud83d")]


@fault
def dangling_parent(victim):
    victim.pick(anything)["parentUuid"] = victim.new_uuid()


@fault
def null_parent(victim):
    victim.pick(anything)["parentUuid"] = None


@fault
def parent_cycle(victim):
    record = victim.pick(anything)
    children = [child["uuid"] for child in victim.records if child.get("parentUuid") == record["uuid"]]
    record["parentUuid"] = victim.random.choice([record["uuid"], *children])


@fault
def record_appended_again(victim):
    victim.records.append(copy.deepcopy(victim.pick(anything)))


@fault
def torn_line(victim):
    record, share = victim.pick(anything), victim.random.uniform(0.05, 0.95)
    ending = victim.random.choice([b"\n", b""])
    victim.garbling[id(record)] = lambda line: line[: int(len(line) * share)] + ending
    victim.destroyed.add(record["uuid"])


@fault
def glued_lines(victim):
    victim.garbling[id(victim.pick(anything))] = lambda line: line[:-1]


@fault
def nul_bytes(victim):
    victim.garbling[id(victim.pick(anything))] = lambda line: b"\0" * 64 + line


def _unescape(victim, raw):
    """Put `raw` into a text, an input or an output, as a script that forgets to escape does."""
    record = victim.pick(lambda record: _TEXT_START.search(line_of(record)))
    victim.garbling[id(record)] = lambda line: _TEXT_START.sub(lambda match: match[0] + raw, line, count=1)


@fault
def raw_newlines(victim):
    _unescape(victim, victim.random.choice([b"\n", b"\r\n", b"\n\n \n", b"one\n{}\ntwo\n"]))


@fault
def raw_control_character(victim):
    _unescape(victim, victim.random.choice([b"\0", b"\t", b"\x1b"]))


def _pick_call(victim):
    return next(block for block in blocks(victim.pick_pair()[0]) if block["type"] == "tool_use")


@reported_fault
def input_as_a_string(victim):
    _pick_call(victim)["input"] = "/app/file"


@reported_fault
def long_tool_name(victim):
    _pick_call(victim)["name"] = "grep -r " * 30


@reported_fault
def progress_from_the_middle_of_a_turn(victim):
    prompt, by_uuid = victim.pick(is_prompt), {record.get("uuid"): record for record in victim.records}
    earlier = map(by_uuid.get, reversed(victim.active[: victim.active.index(prompt["uuid"])]))
    turn = takewhile(lambda record: not is_prompt(record), earlier)
    if not (places := [record for record in turn if has(record, "tool_use") or has(record, "tool_result")]):
        raise NoPlaceError
    progress = {"parentUuid": victim.random.choice(places)["uuid"], "type": "progress", "uuid": victim.new_uuid()}
    victim.records.insert(victim.index(prompt), progress)
    prompt["parentUuid"] = progress["uuid"]
    victim.records = [record for record in victim.records if record["type"] != "last-prompt"]


@reported_fault
def result_grafted_at_the_end(victim):
    caller, answer = victim.pick_pair()
    later = set(victim.active[victim.active.index(answer["uuid"]) :])
    victim.pick(lambda record: record["uuid"] in later and is_prompt(record))
    victim.remove(answer)
    answer["parentUuid"] = caller["uuid"]
    victim.records += [answer, {"type": "last-prompt", "leafUuid": answer["uuid"], "sessionId": answer["sessionId"]}]


@reported_fault
def lost_summary(victim):
    if not (summaries := [record for record in victim.records if record.get("isCompactSummary")]):
        raise NoPlaceError
    del victim.records[victim.index(summaries[-1])]
    victim.destroyed.add(summaries[-1]["uuid"])


def plant(data, names, random):
    """Plant those of the named faults for which the transcript has a place."""
    victim = Victim(data, random)
    victim.planted = []
    for name in names:
        try:
            {**FAULTS, **REPORTED_FAULTS}[name](victim)
            victim.planted.append(name)
        except NoPlaceError:
            continue
    return victim


def healthy_conversation(random, session=SESSION):
    """Any mix of the shapes that real clients write."""
    transcript, calls = Transcript(session), iter(range(1000))
    for turn in range(random.randint(1, 5)):
        if turn and random.random() < 0.15:
            fork = transcript.last
            transcript.turn(f"abandoned{turn}")
            transcript.last = fork
        elif turn and random.random() < 0.1:
            transcript.compact()
        transcript.user(f"USER_{turn}")
        for step in range(random.randint(0, 2)):
            _round(transcript, random, f"msg_{turn}_{step}", [f"c{next(calls)}" for _ in range(random.randint(1, 3))])
        transcript.assistant(f"DONE_{turn}")
        if random.random() < 0.3:
            transcript.leaf(transcript.last)
    return transcript


def _round(transcript, random, response, ids):
    shape = random.choice(["one chain", "results beside the chain", "slow stream", "one line"])
    if random.random() < 0.2:
        transcript.assistant(thinking(f"THOUGHT_{response}"), response=response)
    transcript.assistant(f"SAY_{response}", response=response)
    callers = {}
    if shape == "one line":
        transcript.assistant(*map(call, ids), response=response)
    for call_id in ids if shape != "one line" else ():
        callers[call_id] = transcript.assistant(call(call_id), response=response)
        if shape == "slow stream":
            transcript.user(result(call_id))
    for call_id in random.sample(ids, len(ids)) if shape != "slow stream" else ():
        if shape == "results beside the chain":
            transcript.user(result(call_id), parent=callers[call_id], sourceToolAssistantUUID=callers[call_id]["uuid"])
        else:
            transcript.user(result(call_id))
    if random.random() < 0.3:
        transcript.node(random.choice(["progress", "attachment", "system"]))
