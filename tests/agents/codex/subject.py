import json
import os
import re
import time

from msgspec import Struct

from tests.agents.codex import faults
from tests.agents.codex.builder import Rollout, line_of
from tests.agents.codex.loading import items_sent
from tests.agents.subject import PROJECT, Damaged, Subject
from tests.resume_kit.codex.api_rules import violations
from tests.resume_kit.codex.client import VERSION, CodexClient, path_for, thread_id_of

_CODE = 'def total(prices: list[int]) -> int:\n    """Adds them up, with "tax".\n    return sum(prices) * RATE\n'


class _Item(Struct, gc=False):
    type: str | None = None
    id: str | None = None
    call_id: str | None = None


class _Ids(Struct, gc=False):
    type: str
    payload: _Item
    ordinal: int | None = None


class Codex(Subject):
    name, versions, faults, ids = "codex", (VERSION,), tuple(faults.FAULTS), _Ids

    def healthy(self, random):
        rollout = Rollout(random, legacy=random.random() < 0.3)
        rollout.event("thread_settings_applied", thread_id=rollout.id, thread_settings={"model_provider_id": "mock"})
        # Four faults would have to hit these for the session to look like another provider's.
        rollout.prompt("USER_0").think("THINK_0").think("THINK_0").think("THINK_0").think("THINK_0").say("DONE_0").end()
        for n in range(1, random.randint(2, 5)):
            match random.choice(["plain", "plain", "parallel", "killed", "compacted", "rolled back", "unknown"]):
                case "parallel":
                    rollout.prompt(f"USER_{n}").run(f"OUT_{n}1", f"OUT_{n}2").say(f"DONE_{n}").end()
                case "killed":
                    rollout.prompt(f"USER_{n}").think(f"THINK_{n}").run("partly", None)
                case "compacted":
                    rollout.compact().turn(n)
                case "rolled back" if rollout.legacy:
                    rollout.turn(n).roll_back()
                case "unknown":
                    rollout.add("future_record", {}).turn(n)
                case _:
                    rollout.turn(n)
        return bytes(rollout)

    def plant(self, healthy, names, random):
        untouched = set(lines := healthy.splitlines(keepends=True))
        planted = [name for name in names if faults.plant(lines, name, random, untouched)]
        data = b"".join(lines)
        whole = b"".join(line for line in data.split(b"\n") if b'"response_item"' in line and line.endswith(b"}}"))
        markers = set(re.findall(r"(?:USER|THINK|OUT|DONE)_\d+", self.sent(healthy)))
        is_intact = {"torn", "missing"}.isdisjoint(planted)
        return Damaged(data, planted, sorted(m for m in markers if is_intact or f'{m}"'.encode() in whole))

    def sent(self, data):
        return json.dumps(items_sent(data), ensure_ascii=False)

    def api_faults(self, data):
        if (items := items_sent(data)) is None:
            return ["does not load"]
        broken = violations({"input": items, "store": False})
        return [each.rule for each in broken if each.rule != "reasoning_without_follower"]

    def place(self, home, data, project=PROJECT):
        (path := path_for(home, thread_id_of(data))).write_bytes(data.replace(PROJECT.encode(), os.fsencode(project)))
        os.utime(path, (then := time.time() - 2 * 86400, then))
        return path

    def bulk(self, random, size):
        """Outputs of about 4 KB, each twice, 1.5 KB of ciphertext a call, and a compaction every 20 turns."""
        rollout, written, n = Rollout(random, base_instructions={"text": _CODE * 200}), 0, 0
        usage = dict.fromkeys(("input", "cached_input", "output", "reasoning_output", "total"), 12345)
        usage = {f"{name}_tokens": number for name, number in usage.items()}
        while written < size:
            rollout.prompt(f"Step {(n := n + 1)}: {_CODE}")
            for _ in range(random.randint(2, 10)):
                output = f"{random.random()}\n{_CODE * min(int(random.expovariate(1 / 40)), 400)}"
                rollout.think("Reading the code", 1500).run(output, command=f"cat src/{random.getrandbits(20)}.py")
                rollout.event("token_count", info={"total_token_usage": usage, "last_token_usage": usage})
            rollout.say(f"Step {n} is done — {random.random()}").end()
            if n % 20 == 0:
                rollout.compact()
            for record in rollout.records:
                written += len(line := line_of(record))
                yield line
            rollout.records.clear()

    def client(self, home, version):
        return CodexClient(home, version)

    def damage(self, recorded):
        """The first answer gets an id with another prefix."""
        return re.sub(
            rb'("payload":\{"type":"message","id":")msg(_\w+","role":"assistant")', rb"\1bad\2", recorded, count=1
        )


SUBJECT = Codex()
