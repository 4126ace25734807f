import json
import os
import re
import time
import uuid

from riffd.agents.claude.layout import project_slug
from tests import damage, judging
from tests.agents.subject import PROJECT, Damaged, Subject
from tests.builder import SESSION


class ClaudeSubject(Subject):
    name = "claude"
    faults = tuple(sorted(damage.FAULTS))

    def healthy(self, random):
        return bytes(damage.healthy_conversation(random, str(uuid.UUID(int=random.getrandbits(128), version=4))))

    def plant(self, healthy, faults, random):
        victim = damage.plant(healthy, faults, random)
        return Damaged(bytes(victim), victim.planted, victim.surviving_texts(healthy))

    def sent(self, data):
        return "\n".join(judging.texts_in(judging.loaded(data)))

    def api_faults(self, data):
        return judging.api_faults(data)

    def lost(self, original, repaired):
        return judging.unreadable_after(original, repaired)

    def place(self, home, data, project=PROJECT):
        session = next(iter(re.findall(rb'"sessionId":"([0-9a-f-]{36})"', data)), SESSION.encode()).decode()
        (path := home / ".claude/projects" / project_slug(project) / f"{session}.jsonl").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_bytes(data.replace(json.dumps(PROJECT).encode(), json.dumps(project).encode()))
        os.utime(path, (time.time() - 2 * 86400,) * 2)
        return path


SUBJECT = ClaudeSubject()
