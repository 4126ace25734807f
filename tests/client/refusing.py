"""A script that resumes one session again and again, with the daemon running. The benchmark uses it too."""

import uuid
from contextlib import ExitStack

from tests.resume_kit.mock_api import MockApi, Reply, is_conversation, script, text, tool_use
from tests.resume_kit.resume import client_path
from tests.resume_kit.sandbox import Sandbox


class RefusedLoop(ExitStack):
    def __init__(self, home, version, **variables):
        super().__init__()
        self.api = self.enter_context(MockApi())
        self.sandbox = Sandbox(client_path(version), home.path / "sandbox", self.api.url)
        self.daemon = home.daemon(CLAUDE_CONFIG_DIR=self.sandbox.config, **variables)
        self.session = str(uuid.uuid4())
        self.path = self.sandbox.transcripts / f"{self.session}.jsonl"
        (self.sandbox.project / "a.txt").write_text("OUT_1\n")
        assert self.sandbox.run("-p", "--session-id", self.session, "USER_1").exit_code == 0

    def be_refused(self, number, pause=0.0):
        """The model makes a call whose id the API does not take back, so the client itself writes the damage."""
        read = {**tool_use("Read", file_path=str(self.sandbox.project / "a.txt")), "id": f"functions.Read:{number}"}
        self.api.responder = script([Reply([text(f"SAY_{number}"), read], pause)])
        assert not self.resume(f"BEFORE_{number}")

    def resume(self, prompt):
        """Whether the API accepted it."""
        outcome = self.sandbox.run("-p", "--resume", self.session, prompt, "--allowedTools", "Read")
        return outcome.exit_code == 0 and not self.last_request.violations

    @property
    def last_request(self):
        return next(each for each in reversed(self.api.exchanges) if is_conversation(each.body))
