"""pi, for the tests that are the same for every agent."""

import json
import os
import re
import time
import uuid

from msgspec import Struct

from tests.agents.pi import damage, model
from tests.agents.pi.builder import CLAUDE, KIMI, Log, call, encoded, text
from tests.agents.subject import PROJECT, Subject
from tests.resume_kit.pi.client import VERSIONS, PiClient


class Ids(Struct, rename="camel"):
    type: str = ""
    id: str | None = None
    parent_id: str | None = None


def _look_alike(log, number):
    """A turn with something that is no damage."""
    before = log.leaf
    log.prompt(f"USER_{number}")
    match log.random.randrange(10):
        case 0:  # Gone back from, perhaps with a summary.
            log.response(text(f"LEFT_{number}"))
            log.leaf = before
            if log.random.random() < 0.5:
                log.add("branch_summary", fromId=before, summary=f"BRANCH_{number}")
            log.prompt(f"OTHER_{number}")
        case 1:
            log.response(text(f"CUT_{number}"), call(f"toolu_{number}"), stop=log.random.choice(["error", "aborted"]))
        case 2:
            log.response(call(f"toolu_{number}"))
            log.prompt(f"KILLED_{number}")
        case 3:
            log.response({"type": "thinking", "thinking": f"THINK_{number}"}, call(f"a{number}"), call(f"b{number}"))
            log.result(f"a{number}", f"FIRST_{number} \ud83d")
            log.add("custom", customType="state")
            log.result(f"b{number}", f"SECOND_{number}", failed=True)
        case 4:
            log.model = KIMI
            log.response(call(f"functions.bash:{number}"))
            log.result(f"functions.bash:{number}", f"OUT_{number}")
            log.model = CLAUDE
            log.add("model_change", provider="anthropic", modelId=CLAUDE["model"])
        case 5:  # As pi 1 takes back an attempt.
            failed = log.response(text(f"CUT_{number}"), stop="error")
            log.add("context_edit", targetId=failed["id"], replacement=None)
        case 6:
            log.add("message", message={"role": "bashExecution", "command": "ls", "output": f"SHELL_{number}"})
            log.add("session_info", name="a name")
        case 7:
            log.note(f"NOTE_{number}")
            log.add("a_future_type")
    log.response(text(f"SAY_{number}"), call(f"toolu_{number}_only"))
    log.result(f"toolu_{number}_only", f"RESULT_{number}")
    return log.response(text(f"DONE_{number}"))


class PiSubject(Subject):
    name, versions, faults, ids = "pi", VERSIONS, tuple(damage.FAULTS), Ids

    def healthy(self, random):
        log = Log(random)
        for number in range(1, random.randint(3, 7)):
            last = _look_alike(log, number)
            if random.random() < 0.15:
                asked = log.records[-3]
                log.compaction(random.choice([last, asked])["id"])["summary"] = f"SUMMARY_{number}"
        _look_alike(log, 9)
        return bytes(log)

    def plant(self, healthy, faults, random):
        return damage.plant(healthy, faults, random, self.sent(healthy))

    def sent(self, data):
        return json.dumps(model.request(data))

    def api_faults(self, data):
        return model.faults(data)

    def place(self, home, data, project=PROJECT):
        named = re.search(rb'"id":"([0-9a-f-]{36})"', data[:4096])
        session = named[1].decode() if named else uuid.uuid4()
        folder = home / ".pi/agent/sessions" / f"--{str(project)[1:].replace('/', '-')}--"
        folder.mkdir(parents=True, exist_ok=True)
        (path := folder / f"2026-03-01T09-00-00-000Z_{session}.jsonl").write_bytes(data)
        os.utime(path, (time.time() - 2 * 86400,) * 2)
        return path

    def bulk(self, random, size):
        """Lines of 2 kB on average, most of it in results."""
        log, number = Log(random), 0
        code = 'const value = items.map((item) => item["name"]); // one line of a file\n' * 800
        while size > 0:
            log.prompt(code[: random.randrange(40, 400)])
            for _ in range(random.randint(1, 12)):
                thought = {
                    "type": "thinking",
                    "thinking": code[: random.randrange(800)],
                    "thinkingSignature": "A" * 400,
                }
                log.response(thought, call(f"toolu_{(number := number + 1):024}", "read", path=f"src/{number}.ts"))
                log.result(f"toolu_{number:024}", code[: min(50_000, int(random.lognormvariate(7, 1.4)) + 1)])
            log.response(text(code[: random.randrange(100, 2000)]))
            for record in log.records:
                yield (line := encoded([record]))
                size -= len(line)
            log.records.clear()

    def client(self, home, version):
        return PiClient(home, version)

    def damage(self, recorded):
        """The first response is glued to the line before it."""
        end = recorded.rindex(b"\n", 0, recorded.index(b'"role":"assistant"'))
        return recorded[:end] + recorded[end + 1 :]


SUBJECT = PiSubject()
