"""In a real terminal, two remembered words and Enter start the real client on the right session."""

import json
import os
import re
import signal
import subprocess
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from random import Random

import pytest

from tests.agents.subjects import SUBJECTS
from tests.builder import Transcript
from tests.client.user import User
from tests.terminal import ENTER, Terminal

pytestmark = [pytest.mark.client, pytest.mark.timeout(600)]


def turns_sent_after(user, keys, prompt):
    """Codex has no print mode for `resume`, so it stays on the terminal until its turn is written."""

    declined = []

    def is_done():
        if user.agent != "codex":
            return process.poll() is not None
        if "Use existing model" in terminal.text and not declined:  # The client advertises a newer model.
            declined.append(terminal.type("2"))
        return user.path.exists() and prompt in user.path.read_text().rpartition('"task_complete"')[0]

    (newest := Transcript()).user("Newest", timestamp=datetime.now(UTC).isoformat())
    SUBJECTS["claude"].place(user.shell["cwd"], bytes(newest))
    command = f"exec riffd pick --all -- {'' if user.agent == 'codex' else '-p '}{prompt}"
    with (
        Terminal() as terminal,
        subprocess.Popen(command, **user.shell, **terminal.streams, stdout=terminal.device) as process,
    ):
        try:
            terminal.wait_for("6 sessions in", "> Newest", *(f" {name} " for name in SUBJECTS))
            terminal.type(keys)
            terminal.wait_until(is_done, 240)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    sent = (dict.fromkeys(re.findall(r"TURN_\d", json.dumps(each.body))) for each in user.api.exchanges)
    return max((list(each) for each in sent if prompt in each), key=len), terminal.written


def damaged(agent, data):
    if agent != "claude":
        return SUBJECTS[agent].damage(data)
    records = list(map(json.loads, data.splitlines()))
    answer = next(record for record in records if record["type"] == "assistant")
    answer["parentUuid"] = "00000000-0000-4000-8000-000000000000"
    return b"".join(json.dumps(record, separators=(",", ":")).encode() + b"\n" for record in records)


@pytest.mark.parametrize("agent", [pytest.param(n, marks=[pytest.mark.exhaustive] * (n != "claude")) for n in SUBJECTS])
def test_two_words_and_enter_continue_a_damaged_session_and_a_deleted_one(home, agent):
    with ExitStack() as stack:
        prompt = f"TURN_1 kumquat ledger {'and so on ' * 20} walrus invoices"
        user = User(stack, Path(os.path.realpath(home.path / "user")), agent, prompt)
        for subject in SUBJECTS.values():
            subject.place(user.shell["cwd"], subject.healthy(Random(1)), "/home/dev/other")

        user.path.write_bytes(damaged(agent, user.path.read_bytes()))
        turns, shown = turns_sent_after(user, f"ledger kumqaut{ENTER}", "TURN_2")
        assert turns == ["TURN_1", "TURN_2"]
        assert b"Repaired" in shown

        user.run("riffd run --once")
        user.path.unlink()
        turns, shown = turns_sent_after(user, f"walrus invoices{ENTER}", "TURN_3")
        assert turns == ["TURN_1", "TURN_2", "TURN_3"]
        assert b"Restored" in shown
