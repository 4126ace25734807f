import os
import signal
import time

import psutil
import pytest

from tests.home import wait_for
from tests.resume_kit.mock_api import MockApi, Reply, script, text, tool_use
from tests.resume_kit.resume import CURRENT, VERSIONS, client_path, resume
from tests.resume_kit.sandbox import Sandbox

pytestmark = pytest.mark.client


@pytest.mark.parametrize("version", VERSIONS)
def test_a_running_tool_is_left_alone_and_a_killed_client_is_repaired(home, version):
    slow_tool = Reply([text("SAY_1"), tool_use("Bash", command="touch started && tail -f /dev/null")])
    with MockApi(script([slow_tool])) as api:
        sandbox = Sandbox(client_path(version), home.path / "sandbox", api.url)
        daemon = home.daemon(CLAUDE_CONFIG_DIR=sandbox.config, RIFFD_QUIET_SECONDS=2)
        with sandbox.start("-p", "USER_1", "--allowedTools", "Bash") as client:
            try:
                wait_for((sandbox.project / "started").exists, 90)
                (path,) = wait_for(
                    lambda: [p for p in sandbox.transcripts.glob("*.jsonl") if b'"Bash","input' in p.read_bytes()]
                )
                written = path.read_bytes()
                wait_for(lambda: time.time() - path.stat().st_mtime > 4)  # Twice the quiet period.
                assert path.read_bytes().startswith(written)
                assert b'"riffd"' not in path.read_bytes()
                assert [daemon.status()[key] for key in ("issues_open", "repairs")] == [0, 0]
                assert home.riffd("scan", path).code == 0
            finally:
                tools = psutil.Process(client.pid).children(recursive=True)
                os.killpg(client.pid, signal.SIGKILL)
                killed_at = time.monotonic()
                for tool in (tool for tool in tools if tool.is_running()):
                    tool.kill()
    daemon.wait_until(repairs=1)
    print(f"repaired and stored {time.monotonic() - killed_at:.2f} s after the kill")
    assert home.riffd("status", "--json").json["repairs"] == 1
    assert [row["path"] for row in home.riffd("query", "--json", "SELECT * FROM repair").json] == [str(path)]
    for resuming in {version, CURRENT}:
        resumed = resume(resuming, path.read_bytes())
        assert resumed.accepted
        assert all(marker in resumed.text for marker in ("USER_1", "SAY_1", "touch started", "outcome is unknown"))
