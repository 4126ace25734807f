"""Plants faults in a healthy session. Each takes the records, and returns those whose text it destroyed."""

import re

from tests.agents.pi.builder import call, decoded, encoded, text
from tests.agents.subject import Damaged


class Scene:
    def __init__(self, data, random):
        self.records, self.random, self.touched = decoded(data), random, set()
        self.bytes_of = {}
        """How the line of the record with each id is spoilt."""
        self.destroyed = []

    @property
    def chain(self):
        by_id, chain = {r["id"]: r for r in self.records[1:]}, [self.records[-1]]
        while (parent := by_id.get(chain[0].get("parentId"))) and parent not in chain:
            chain.insert(0, parent)
        return chain

    def pick(self, wanted):
        """A record that is sent, and that follows its parent in the file, as nearly all do."""
        found = [r for r in self.sent if r["id"] not in self.touched and wanted(r)]
        record = self.random.choice(found)
        self.touched.update((record["id"], record["parentId"]))
        return record

    def message(self, role, wanted=lambda message: True):
        return self.pick(lambda r: r.get("message", {}).get("role") == role and wanted(r["message"]))

    def exchange(self):
        """A response with one call, and its result."""
        result = self.message("toolResult", lambda message: message["toolCallId"].endswith("only"))
        response = next(r for r in self.records if r["id"] == result["parentId"])
        return response, result

    def insert_before(self, record, new):
        new = {**new, "id": f"{self.random.getrandbits(32):08x}", "parentId": record["parentId"]}
        self.records.insert(self.records.index(record), new)
        record["parentId"] = new["id"]


def _spoil(change, destroys=False):
    def plant(scene):
        scene.bytes_of[(record := scene.pick(lambda r: r["type"] == "message"))["id"]] = change
        scene.destroyed += [record] * destroys

    return plant


def torn_tail(scene):
    if (last := scene.records[-1])["id"] in scene.touched:
        raise IndexError
    scene.touched.add(last["id"])
    scene.bytes_of[last["id"]] = lambda line: line[: scene.random.randrange(1, len(line) - 1)]
    scene.destroyed.append(last)


def torn_header(scene):
    scene.bytes_of[scene.records[0]["id"]] = lambda line: line[:80] + b"\n"


def byte_order_mark(scene):
    scene.bytes_of[scene.records[0]["id"]] = lambda line: b"\xef\xbb\xbf" + line


def stray_line(scene):
    if (last := scene.records[-1]["id"]) in scene.touched:
        raise IndexError
    scene.touched.add(last)
    scene.bytes_of[last] = lambda line: line + b'{"type":"note"}\n'


def _relink(parent):
    def plant(scene):
        record = scene.pick(
            lambda r: scene.records[scene.records.index(r) - 1]["id"] == r["parentId"] and "message" in r
        )
        record["parentId"] = parent(scene, record)

    return plant


def stale_name(scene):
    prompt = scene.message("user")
    if scene.records[-1]["id"] in scene.touched:
        raise IndexError
    name = {"type": "session_info", "id": "5e551001", "parentId": prompt["parentId"], "name": "renamed"}
    scene.touched.add(last := scene.records[-1]["id"])
    scene.bytes_of[last] = lambda line: line + encoded([name])
    # Nothing tells a broken link on a hidden branch from the start of another.
    scene.touched.update(record["id"] for record in scene.records)


def kept_id_missing(scene):
    scene.pick(lambda record: record["type"] == "compaction")["firstKeptEntryId"] = "deadbeef"


def null_content(scene):
    record = scene.message("assistant", lambda message: message["stopReason"] == "stop")
    scene.destroyed.append({**record["message"]})
    record["message"]["content"] = None


def no_usage(scene):
    del scene.message("assistant")["message"]["usage"]


def empty_error(scene):
    scene.destroyed.append({**(message := scene.message("toolResult")["message"])})
    message.update(content=[], isError=True)


def aborted_call(scene):
    scene.exchange()[0]["message"]["stopReason"] = "aborted"


def note_before_result(scene):
    scene.insert_before(scene.exchange()[1], {"type": "custom_message", "customType": "x", "content": "NOTE_0"})


def second_result(scene):
    _, result = scene.exchange()
    words = scene.random.choice(["No result provided", "AGAIN_0"])
    scene.insert_before(result, {**result, "message": {**result["message"], "content": [text(words)], "isError": True}})


def orphan_result(scene):
    scene.message("toolResult")["message"]["toolCallId"] = "toolu_gone"


def _renamed(new_id):
    def plant(scene):
        response, result = scene.exchange()
        response["message"]["content"][-1]["id"] = result["message"]["toolCallId"] = new_id

    return plant


def surrogate(scene):
    blocks = scene.exchange()[0]["message"]["content"]
    blocks[-1] = call(blocks[-1]["id"], command="echo \ud83d")


FAULTS = {
    "torn": _spoil(lambda line: line[:90] + b"\n", destroys=True),
    "torn_and_glued": _spoil(lambda line: line[:90], destroys=True),
    "glued": _spoil(lambda line: line[:-1]),
    "nul": _spoil(lambda line: b"\0" * 64 + line),
    "dangling": _relink(lambda scene, _: f"{scene.random.getrandbits(32):08x}"),
    "null_parent": _relink(lambda *_: None),
    "ring": _relink(lambda scene, record: scene.random.choice(scene.sent[scene.sent.index(record) :])["id"]),
    "invalid_id": _renamed("functions.bash:0"),
    "repeated_id": _renamed("toolu_1_only"),
    **{
        fault.__name__: fault
        for fault in (
            *(torn_tail, torn_header, byte_order_mark, stray_line, stale_name, kept_id_missing, null_content, no_usage),
            *(empty_error, aborted_call, note_before_result, second_result, orphan_result, surrogate),
        )
    },
}


def markers(value):
    return re.findall(r"[A-Z]{3,}_\d+(?!\w)", str(value))


def plant(data, faults, random, sent):
    scene, planted = Scene(data, random), []
    texts = set(markers(sent))
    scene.sent = [r for r in scene.chain if texts.intersection(markers(r))]
    for fault in faults:
        if fault == "stale_name" and planted:
            continue
        try:
            FAULTS[fault](scene)
        except IndexError:
            continue
        planted.append(fault)
    lines = [scene.bytes_of.get(record["id"], bytes)(encoded([record])) for record in scene.records]
    return Damaged(b"".join(lines), planted, sorted(texts - set(markers(scene.destroyed))))
