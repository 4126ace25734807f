"""A real client is refused and exits, with the daemon running."""

import json

import pytest

from tests.client.refusing import RefusedLoop
from tests.home import wait_for
from tests.judging import records_in, rules_in, texts_in
from tests.resume_kit.mock_api import script
from tests.resume_kit.resume import CURRENT

pytestmark = pytest.mark.client

BOTH = ("2.1.50", CURRENT)


@pytest.mark.parametrize("version", BOTH)
def test_the_exit_brings_the_repair_and_the_next_run_is_accepted(home, version):
    with RefusedLoop(home, version, RIFFD_QUIET_SECONDS=3600) as runs:
        runs.be_refused(1, pause=0.5)  # Time for the daemon to see the client, on a busy machine too.
        wait_for(lambda: runs.daemon.status()["repairs"])
        assert runs.resume("AFTER_1")
        assert {"USER_1", "BEFORE_1", "SAY_1"} <= set(texts_in(runs.last_request.body["messages"]))


def test_with_no_gap_between_runs_no_line_is_lost(home):
    with RefusedLoop(home, CURRENT, RIFFD_QUIET_SECONDS=2) as runs:
        prompts = {"USER_1"}
        for number in range(3):
            runs.be_refused(number)
            runs.api.responder = script([])
            runs.resume(f"AFTER_{number}")
            prompts |= {f"BEFORE_{number}", f"AFTER_{number}"}
        wait_for(lambda: rules_in(runs.path.read_bytes()) == [] and not runs.daemon.status()["issues_open"])
        records = records_in(runs.path.read_bytes())
        assert {record["parentUuid"] for record in records if "uuid" in record} - {
            r.get("uuid") for r in records
        } == set()
        assert runs.resume("LAST")
        sent = json.dumps(runs.last_request.body["messages"])
        assert {prompt for prompt in prompts if prompt not in sent} == set()


def test_the_hook_tells_the_user_once_and_the_model_never(home):
    with RefusedLoop(home, CURRENT, RIFFD_MODE="observe") as runs:
        assert home.riffd("hook", "install", CLAUDE_CONFIG_DIR=runs.sandbox.config).code == 0
        runs.be_refused(1)
        runs.daemon.wait_until(issues_open=1)
        for number in range(2):
            runs.resume(f"AGAIN_{number}")
    attachments = [record["attachment"] for record in records_in(runs.path.read_bytes()) if "attachment" in record]
    (shown,) = [each["content"] for each in attachments if each["type"] == "hook_system_message"]
    assert f"Quit, and run `riffd resume {runs.session[:8]}`" in shown
    assert "riffd resume" not in json.dumps([exchange.body for exchange in runs.api.exchanges])
