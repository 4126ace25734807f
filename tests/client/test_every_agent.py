"""Each agent's real client, with the daemon running: damage, deletion, a move, a second home, and a live writer."""

import os
import re

import pytest

from tests.agents.subject import LATEST
from tests.agents.subjects import SUBJECTS
from tests.features.sync.homes import Host, pair
from tests.home import wait_for

pytestmark = [
    pytest.mark.client,
    pytest.mark.timeout(900),
    pytest.mark.parametrize(
        ("subject", "version"),
        [
            pytest.param(
                s, version, id=f"{s.name}-{version}", marks=[pytest.mark.exhaustive] * (version != s.versions[-1])
            )
            for s in SUBJECTS.values()
            for version in s.versions
        ],
    ),
]
PATIENCE = 120


def prompts_in(turn):
    assert turn.accepted, turn.output
    return list(dict.fromkeys(map(int, re.findall(r"TURN_(\d+)", turn.sent))))


def record(client, project):
    """A session of two turns."""
    project.mkdir(exist_ok=True)
    assert prompts_in(client.say(project, "TURN_1")) == [1]
    assert prompts_in(client.say(project, "TURN_2", LATEST)) == [1, 2]
    (path,) = client.transcripts()
    return path


def wait_until_archived(daemon, path):
    def newest_size():
        found = [each for each in daemon.ask("sessions")["sessions"] if each["path"] == str(path)]
        return found and found[0]["versions"] and found[0]["versions"][-1]["size"]

    wait_for(lambda: newest_size() == path.stat().st_size, PATIENCE)


def test_a_session_is_whole_after_damage_after_deletion_and_after_a_move(home, subject, version):
    daemon, project = home.daemon(), home.path / "app"  # The agent is installed after this.
    with subject.client(home.path, version) as client:
        session = subject.agent.layout.session_id_of(str(path := record(client, project)))
        wait_until_archived(daemon, path)
        assert daemon.status()["issues_open"] == 0
        assert daemon.status()["repairs"] == 0

        (spare := home.path / "damaged").write_bytes(subject.damage(path.read_bytes()))
        os.replace(spare, path)
        wait_for(lambda: daemon.status()["repairs"], PATIENCE)
        assert prompts_in(client.say(project, "TURN_3", session)) == [1, 2, 3]

        wait_until_archived(daemon, path)
        path.unlink()
        assert home.riffd("restore", session).code == 0
        assert prompts_in(client.say(project, "TURN_4", session)) == [1, 2, 3, 4]

        assert home.riffd("move", project, moved := project.rename(home.path / "my shop")).code == 0
        assert prompts_in(client.say(moved, "TURN_5", LATEST)) == [1, 2, 3, 4, 5]
    assert home.riffd("scan").code == 0
    assert home.riffd("verify").code == 0
    assert [each["agent"] for each in daemon.ask("sessions")["sessions"]] == [subject.name]


@pytest.mark.exhaustive
def test_a_session_goes_to_a_second_home_and_back(tmp_path, server, request, subject, version):
    one, other = Host(tmp_path / "one", server), Host(tmp_path / "other", server)
    pair(one, other)
    for host in (one, other):
        request.addfinalizer(host.home.stop_everything)
        host.home.daemon(RIFFD_QUIET_SECONDS=1)

    def wait_for_arrival(client, marker):
        wait_for(lambda: any(marker in path.read_bytes() for path in client.transcripts()), PATIENCE)

    with subject.client(one.home.path, version) as here, subject.client(other.home.path, version) as there:
        session = subject.agent.layout.session_id_of(str(record(here, one.project)))
        wait_for_arrival(there, b"TURN_2")
        wait_for(lambda: len({c.transcripts()[0].read_bytes().count(b"\n") for c in (here, there)}) == 1, PATIENCE)
        assert prompts_in(there.say(other.project, "TURN_3", LATEST)) == [1, 2, 3]
        wait_for_arrival(here, b"TURN_3")
        wait_for(lambda: len({c.transcripts()[0].read_bytes().count(b"\n") for c in (here, there)}) == 1, PATIENCE)
        assert prompts_in(here.say(one.project, "TURN_4", session)) == [1, 2, 3, 4]
        assert len(here.transcripts()) == 1


def test_a_client_that_writes_while_a_repair_is_wanted_loses_no_line(home, subject, version):
    project = home.path / "app"
    with subject.client(home.path, version) as client:
        session = subject.agent.layout.session_id_of(str(path := record(client, project)))
        with client.hold(project, session) as say:
            assert prompts_in(say("TURN_3")) == [1, 2, 3]
            with path.open("r+b") as file:  # In place, since the client may hold it open.
                file.write(subject.damage(path.read_bytes()))
                file.truncate()
            daemon, before = home.daemon(), path.read_bytes()
            wait_for(lambda: any(each["reason"] != "it is next" for each in daemon.status()["waiting"]), PATIENCE)
            assert home.riffd("fix", session).code == 1
            assert prompts_in(say("TURN_4")) == [1, 2, 3, 4]
            assert daemon.status()["repairs"] == 0
            assert (written := path.read_bytes()).startswith(before)
        wait_for(lambda: daemon.status()["repairs"], PATIENCE)
        assert [line for line in written[len(before) :].splitlines() if line not in path.read_bytes()] == []
        assert prompts_in(client.say(project, "TURN_5", session)) == [1, 2, 3, 4, 5]
