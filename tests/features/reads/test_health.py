import sys

from riffd.agents import agent_hooks
from riffd.features.reads.commands import hook_command
from riffd.features.reads.health import hook_findings


def test_status_reports_a_hook_whose_python_is_gone_until_it_is_installed_again(home):
    agent_hooks().set_command(hook_command().replace(sys.executable, "/gone/python3.11"))
    daemon = home.daemon()
    [finding] = daemon.wait_until()["findings"]
    assert finding["kind"] == "broken_hook"
    assert "/gone/python3.11" in finding["message"]

    assert home.riffd(*finding["command"].split()[1:]).code == 0

    assert daemon.status()["findings"] == []


def test_settings_that_cannot_be_read_are_no_finding(home):
    home.client.mkdir(exist_ok=True)
    for text in ("{", "[]", '{"hooks": {"PreToolUse": [1, {"hooks": [null]}]}}'):
        (home.client / "settings.json").write_text(text)
        assert hook_findings() == []
