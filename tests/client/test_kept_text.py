"""What real clients make of joined records, kept fragments, and riffd's text ahead of the first prompt."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import termios

import pytest

from tests.agents.claude.test_titles import orphan_first
from tests.builder import SESSION, turns
from tests.client.test_resume import MARKER, assert_resumes_whole
from tests.home import FIXTURES, wait_for
from tests.judging import fixed
from tests.resume_kit.mock_api import MockApi
from tests.resume_kit.resume import CURRENT, VERSIONS, client_path, resume
from tests.resume_kit.sandbox import Sandbox

pytestmark = pytest.mark.client

ALL_MARKERS = set(MARKER.findall(bytes(turns()).decode()))


def test_the_reported_split_prompt_resumes_whole():
    data = (FIXTURES / "reported" / "prompt_split_by_one_raw_newline.jsonl").read_bytes()
    assert "USER_1" not in resume(CURRENT, data).text
    assert "USER_4\\nand more" in assert_resumes_whole(CURRENT, fixed(data), {"USER_1", "DONE_1", "USER_4"}).text


@pytest.mark.parametrize("version", VERSIONS)
def test_joined_records_resume_whole(version):
    data = bytes(turns())
    for place, raw in {b"USER_2": b"\n\n", b"SAY_2": b"\r\n", b"/app/t2": b"\n", b"OUT_t2": b"\0"}.items():
        data = data.replace(place, place + raw + b" more")
    assert_resumes_whole(version, fixed(data), ALL_MARKERS)


@pytest.mark.parametrize("version", VERSIONS)
def test_fragments_that_are_kept_first_midway_and_last_are_ignored(version):
    lines, torn = bytes(turns()).splitlines(keepends=True), b'{"parentUuid":null,"message":{"content":"TORN_WORDS\n'
    repaired = fixed(b"".join([torn, *lines[:7], torn, *lines[7:], torn]))
    assert repaired.count(b"TORN_WORDS") == 3
    assert "TORN_WORDS" not in assert_resumes_whole(version, repaired, ALL_MARKERS).text


@pytest.mark.parametrize("version", VERSIONS)
def test_output_ahead_of_the_first_prompt_is_still_sent(version):
    assert_resumes_whole(version, fixed(orphan_first()), {"OUT_lost", "DONE_0", "USER_1", "DONE_1"})


@pytest.mark.parametrize("version", VERSIONS)
def test_the_picker_shows_the_first_prompt_after_a_repair(version, tmp_path):
    repaired = fixed(orphan_first())
    assert picker_title(version, repaired, tmp_path / "marked") == "USER_1"
    assert picker_title(version, repaired.replace(b',"isMeta":true', b""), tmp_path / "unmarked") == "[riffd:"


def picker_title(version, transcript, root):
    """How the one session starts in `claude --resume`, on a terminal."""
    screen = bytearray()

    def title():
        if select.select([terminal], [], [], 0)[0]:
            screen.extend(os.read(terminal, 1 << 16))
        return re.search(rb"USER_1|\[riffd:", screen)

    with MockApi() as api:
        sandbox = Sandbox(client_path(version), root, api.url)
        here = transcript.replace(b"/home/dev/app", bytes(sandbox.project))
        (sandbox.transcripts / f"{SESSION}.jsonl").write_bytes(here)
        state = {
            "hasCompletedOnboarding": True,
            "theme": "dark",
            "customApiKeyResponses": {"approved": ["dummy-key"], "rejected": []},
            "projects": {str(sandbox.project): {"hasTrustDialogAccepted": True}},
        }
        (sandbox.config / ".claude.json").write_text(json.dumps(state))
        terminal, inner = pty.openpty()
        termios.tcsetwinsize(inner, (40, 160))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner)
        with subprocess.Popen(
            sandbox.command("--resume"), cwd=sandbox.project, start_new_session=True, **streams
        ) as client:
            try:
                return wait_for(title)[0].decode()
            finally:
                print(screen.decode(errors="replace"))
                os.killpg(client.pid, signal.SIGKILL)
                os.close(terminal)
                os.close(inner)
