"""Each agent's real client is given a key, and resumes without it."""

import pytest

from tests.agents.subject import LATEST
from tests.agents.subjects import SUBJECTS
from tests.features.erase.searching import COVERED, KEY, holders
from tests.features.sync.machines import SESSION
from tests.home import Home
from tests.resume_kit.mock_api import MockApi, Reply, is_conversation, script, text, thinking, tool_use
from tests.resume_kit.resume import CURRENT, VERSIONS, client_path
from tests.resume_kit.sandbox import Sandbox

pytestmark = [pytest.mark.client, pytest.mark.timeout(900)]


def only_sampled(is_sampled):
    return [] if is_sampled else [pytest.mark.exhaustive]


def redact_and_check(home):
    assert home.riffd("run", "--once").code == 0
    assert any(name.startswith("data/") for name in holders(home.path))
    ran = home.riffd("redact", "--yes", "--json", stdin=KEY.encode())
    assert ran.code == 0, ran.out + ran.err
    assert holders(home.path) == []
    assert home.riffd("scan").code == 0
    assert home.riffd("verify").code == 0
    return ran.json


@pytest.mark.parametrize("version", [pytest.param(each, marks=only_sampled(each == CURRENT)) for each in VERSIONS])
def test_claude_code_resumes_after_a_key_was_typed_thought_about_and_printed(tmp_path, version):
    replies = [
        Reply([thinking(f"I will use {KEY}"), tool_use("Bash", command=f"echo {KEY}")]),
        # Of two blocks written in one millisecond, older clients resume from the first.
        Reply([thinking("It worked"), text(f"SAID {KEY}")], pause=0.2),
    ]
    with MockApi(script(replies)) as api:
        sandbox = Sandbox(client_path(version), tmp_path, api.url)
        prompt = f"{'ASKED ' * 30}{KEY}"  # The client's note of the last prompt ends inside the key.
        assert sandbox.run("-p", prompt, "--session-id", SESSION, "--allowedTools", "Bash", timeout=300).exit_code == 0
        found = redact_and_check(home := Home(sandbox.home))
        assert holders(home.path, KEY[:18]) == []
        assert sandbox.run("-p", "go on", "--resume", SESSION, timeout=300).exit_code == 0
    last = [exchange for exchange in api.exchanges if is_conversation(exchange.body)][-1]
    assert sum(session["thinking_removed"] for session in found["sessions"]) == 1
    assert last.violations == []
    assert KEY not in str(last.body)
    assert f"ASKED {COVERED}" in str(last.body)
    assert f"SAID {COVERED}" in str(last.body)


@pytest.mark.parametrize(
    ("subject", "version"),
    [
        pytest.param(subject, version, id=f"{name}-{version}", marks=only_sampled(version == subject.versions[-1]))
        for name, subject in SUBJECTS.items()
        for version in subject.versions
    ],
)
def test_every_other_client_resumes_without_it(home, subject, version):
    (project := home.path / "app").mkdir()
    with subject.client(home.path, version) as client:
        assert client.say(project, f'TURN_1 {{"key": "{KEY}"}}').accepted
        assert [each["agent"] for each in redact_and_check(home)["sessions"]] == [subject.name]
        turn = client.say(project, "TURN_2", LATEST)
    assert turn.accepted, turn.output
    assert COVERED in turn.sent
    assert KEY not in turn.sent
    assert holders(home.path) == []


@pytest.mark.exhaustive
@pytest.mark.parametrize("subject", [each for each in SUBJECTS.values() if each.versions], ids=lambda each: each.name)
def test_an_open_session_waits_for_its_client(home, subject):
    (project := home.path / "app").mkdir()
    with subject.client(home.path, subject.versions[-1]) as client:
        assert client.say(project, f"TURN_1 {KEY}").accepted
        [path] = client.transcripts()
        assert home.riffd("run", "--once").code == 0
        session = home.riffd("redact", "--dry-run", "--json", stdin=KEY.encode()).json["sessions"][0]["session"]
        with client.hold(project, session) as say:
            assert say("TURN_2").accepted
            assert home.riffd("redact", "--yes", stdin=KEY.encode()).code == 1
            assert KEY in path.read_text()
            assert say(f"TURN_3 {KEY}").accepted
        assert home.riffd("run", "--once").code == 0
        assert holders(home.path) == []
        assert f"TURN_3 {COVERED}" in client.say(project, "TURN_4", session).sent
