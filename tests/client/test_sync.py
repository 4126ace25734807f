"""The real client on two homes, whose user names and project paths differ, with a daemon on each."""

import json
import re

import pytest

from tests.acting import FULL_SIZE
from tests.features.sync.homes import Host, pair
from tests.features.sync.machines import SESSION
from tests.home import wait_for
from tests.resume_kit.mock_api import MockApi, is_conversation
from tests.resume_kit.resume import CURRENT, VERSIONS, client_path
from tests.resume_kit.sandbox import Sandbox

pytestmark = pytest.mark.client


class User(Host):
    def __init__(self, root, project, version, api, server):
        self._api, self._sandbox = api, Sandbox(client_path(version), root, api.url)
        super().__init__(self._sandbox.home, server, project, name=root.name)
        self._sandbox.project = self.project

    def say(self, prompt, *arguments):
        """Returns the prompts that the client sent, this one included."""
        outcome = self._sandbox.run("-p", prompt, *arguments, timeout=120)
        assert outcome.exit_code == 0, outcome
        last = [exchange for exchange in self._api.exchanges if is_conversation(exchange.body)][-1]
        assert last.violations == []
        return list(dict.fromkeys(re.findall(r"TURN_(\w+)", json.dumps(last.body["messages"]))))

    @property
    def copies(self):
        """Client 2.0 keeps its subagents beside the sessions, and leaves an empty file at each resume."""
        return [path for path in super().copies if path.stat().st_size and not path.name.startswith("agent-")]


def same_on(*users):
    wait_for(
        lambda: all(user.path().exists() for user in users) and len({u.path().read_bytes() for u in users}) == 1, 90
    )


@pytest.mark.parametrize("version", VERSIONS if FULL_SIZE else [CURRENT])
def test_a_conversation_goes_back_and_forth_and_both_sides_of_an_outage_can_be_resumed(
    tmp_path, server, request, version
):
    with MockApi() as api:
        alice = User(tmp_path / "alice", "app", version, api, server)
        bob = User(tmp_path / "bob", "code/shop", version, api, server)
        bob.home.configure(bob.config + '[sync]\npaths = { "~/app" = "~/code/shop" }\n')
        for user in (alice, bob):
            request.addfinalizer(user.home.stop_everything)
        pair(alice, bob)
        daemons = [user.home.daemon(RIFFD_QUIET_SECONDS=2) for user in (alice, bob)]

        alice.say("TURN_1", "--session-id", SESSION)
        same_on(alice, bob)
        assert bob.say("TURN_2", "--resume", SESSION) == ["1", "2"]
        same_on(alice, bob)
        assert alice.say("TURN_3", "--continue") == ["1", "2", "3"]
        same_on(alice, bob)

        server.kill()
        alice.say("TURN_alice", "--resume", SESSION)
        bob.say("TURN_bob", "--resume", SESSION)
        server.start()
        wait_for(lambda: alice.copies and bob.copies, 90)
        for user, own in ((alice, "alice"), (bob, "bob")):
            assert user.say(f"TURN_{own}2", "--resume", SESSION) == ["1", "2", "3", own, f"{own}2"]
        for user, other in ((alice, "bob"), (bob, "alice")):
            wait_for(lambda user=user, other=other: f"TURN_{other}2" in user.copies[0].read_text(), 90)

        for daemon in daemons:
            daemon.stop()
        for user in (alice, bob, alice):
            user.run_once()
        for user, other in ((alice, "bob"), (bob, "alice")):
            (copy,), own = user.copies, user.path().read_bytes()
            assert user.say("TURN_last", "--resume", copy.stem) == ["1", "2", "3", other, f"{other}2", "last"]
            assert user.path().read_bytes() == own
            assert user.riffd("verify").code == 0
