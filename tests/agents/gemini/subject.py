import json
import os
import re
import time
from itertools import count

from msgspec import Struct

from tests.agents.gemini.builder import INTERRUPTION, Session, line_of
from tests.agents.gemini.damage import FAULTS
from tests.agents.subject import PROJECT, Damaged, Subject
from tests.resume_kit.gemini import model
from tests.resume_kit.gemini.client import VERSION, GeminiClient

MARKER = re.compile(r"\b(?:USER|SAY|OUT|DONE|SUMMARY)_\d+[A-Z]?\b")
_PROSE = "the of a request handler returns value when file is missing and test fails because config error line"


class Ids(Struct):
    type: str | None = None
    id: str | None = None


def _turn(session, random, n):
    """Returns its prompt."""
    prompt, style = session.prompt(f"USER_{n} é"), random.randrange(12)
    outputs = [f"OUT_{n}{letter}" for letter in "ABC"[: random.choice([1, 1, 3])]]
    if style > 0:
        response = session.schedule(session.say(random.choice([f"SAY_{n}", ""]), f"THINK_{n}"), len(outputs))
        if style == 1:  # The client is killed.
            return None
        if style == 2:
            session.add("info", "Request cancelled.")
        result = session.finish(response, *outputs, only_in_call=style == 3)
        if style == 4:
            session.add("user", result["content"])
    if style == 2:
        session.add("gemini", [{"text": INTERRUPTION}])
    else:
        session.say("" if style == 5 else f"DONE_{n}")
    return None if style in (3, 5) else prompt


class Gemini(Subject):
    name, versions, faults, ids = "gemini", (VERSION,), tuple(FAULTS), Ids

    def healthy(self, random):
        session = Session(random).turn(0)
        for n in range(1, random.randint(3, 7)):
            prompt = _turn(session, random, n)
            match random.randrange(12) if prompt else None:
                case 0:
                    session.rewind(prompt)
                case 1:
                    session.remove(session.since(prompt))
                case 2:
                    session.resume()
                case 3:
                    session.checkpoint()
                case 4:
                    session.compress(f"SUMMARY_{n}", prompt)
                case 5:
                    session.lines += [b"\n", line_of({"$future": 1}), line_of({"$set": {"summary": "A title"}})]
        return session.data.replace(b"\n", b"\r\n") if random.random() < 0.1 else session.data

    def plant(self, healthy, faults, random):
        lines = healthy.splitlines(keepends=True)
        planted = [fault for fault in faults if FAULTS[fault](lines, random)]
        data = b"".join(lines)
        # A lost message may leave its text in an older version, or in the original of a compression's copy.
        is_lossy, is_compressed = {"torn_message", "orphan_result"} & {*planted}, b"state_snapshot" in data
        markers = [each for each in MARKER.findall(self.sent(healthy)) if each.encode() in data]
        return Damaged(
            data, planted, [each for each in markers if not is_lossy or ("DONE" in each and not is_compressed)]
        )

    def sent(self, data):
        return json.dumps(model.contents(data))

    def api_faults(self, data):
        return model.api_faults(data)

    def place(self, home, data, project=PROJECT, name=None):
        folder = home / ".gemini" / "tmp" / os.path.basename(project).replace(" ", "-")
        (folder / "chats").mkdir(parents=True, exist_ok=True)
        (folder / ".project_root").write_text(str(project))
        start = (re.search(rb'"sessionId": ?"(\w{8})', data) or [b"", b"290a418e"])[1].decode()
        suffix = "json" if re.match(rb"\W*\{\s*\n", data) else "jsonl"
        (path := folder / "chats" / (name or f"session-2026-01-01T00-00-{start}.{suffix}")).write_bytes(data)
        os.utime(path, (time.time() - 2 * 86400,) * 2)
        return path

    def bulk(self, random, size):
        """Six tool steps to a prompt. Outputs have a long tail, and a scheduled call holds its tool's description."""
        session, text = Session(random), " ".join(random.choices(_PROSE.split(), k=20_000)).replace(" line ", "\n")

        def words(median):
            return text[(start := random.randrange(9999)) : start + int(median * random.lognormvariate(0, 1.2)) + 1]

        for step in count():
            if step % 6 == 0:
                session.say(words(600)) if step else None
                session.prompt(f"Please {words(120)}")
            response = session.schedule(session.say(words(80), words(200)), description=text[:1200])
            session.finish(response, words(1000))
            yield from session.lines
            size -= sum(map(len, session.lines))
            session.lines, session.messages = [], {}
            if size <= 0:
                return

    def client(self, home, version):
        return GeminiClient(home, version)

    def damage(self, recorded):
        """A rewind to nowhere. A file without a header would not outlive a client's start."""
        return recorded + line_of({"$rewindTo": "aaaaaaaa-0000-4000-8000-000000000002"})


SUBJECT = Gemini()
