"""A feature is one folder and one line. Each test changes a copy of the package."""

import json
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest

from tests.acting import append
from tests.builder import broken_chain, line_of
from tests.features.search.asking import chat
from tests.home import RIFFD, wait_for

SECRET = "sk-fake-7Qw2xK9mPz4Lr8Tn"


def edit_list(features, old, new):
    listed = features / "__init__.py"
    assert old in listed.read_text()
    listed.write_text(listed.read_text().replace(old, new))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "command"), [("sync", "sync"), ("search", "search"), ("reads", "waste")])
def test_riffd_repairs_and_reports_without_a_feature(home, features, name, command):
    shutil.rmtree(features / name)
    edit_list(features, f'    "{name}",\n', "")
    path = home.write(damaged := bytes(broken_chain()))

    assert home.riffd("run", "--once").code == 0

    assert path.read_bytes() != damaged
    assert "1 repair" in home.riffd("status").out
    assert "riffd_repairs_total 1.0" in home.riffd("metrics").out
    assert f"  {command} " not in home.riffd("--help").out
    dashboard = home.spawn([RIFFD, "dashboard", "--port", "0"], stdout=subprocess.PIPE, text=True)
    url = next(word for line in dashboard.stdout for word in line.split() if word.startswith("http://"))
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as overview:
        assert "broken-chain" in overview.read().decode()


@pytest.mark.slow
def test_a_new_view_is_fed_caught_up_excluded_and_erased_without_further_code(home, features):
    shutil.copytree(Path(__file__).with_name("toy_view"), features / "toy")
    edit_list(features, "FEATURES = [", 'FEATURES = ["toy",')
    home.configure('exclude = ["/work/private"]')
    path = home.write(transcript := chat("first"))
    forgotten = home.write(chat("to be forgotten"))
    home.write(chat("private", cwd="/work/private"), "../-work-private/hidden.jsonl")

    def prompts():
        stored = home.data / "prompts.json"
        return (
            sorted(each for _, typed in json.loads(stored.read_text()).values() for each in typed)
            if stored.exists()
            else []
        )

    daemon = home.daemon()
    wait_for(lambda: prompts() == ["first", "to be forgotten"])
    append(path, line_of(transcript.user("live")))
    wait_for(lambda: prompts() == ["first", "live", "to be forgotten"])
    daemon.stop()
    append(path, line_of(transcript.user(f"missed {SECRET}")))
    daemon = home.daemon()
    wait_for(lambda: prompts() == ["first", "live", f"missed {SECRET}", "to be forgotten"])
    daemon.stop()

    assert home.riffd("forget", "--yes", forgotten).code == 0
    assert "to be forgotten" not in prompts()
    assert home.riffd("redact", "--yes", stdin=SECRET.encode()).code == 0
    assert SECRET not in str(prompts())
    home.riffd("run", "--once")
    assert [each.split()[0] for each in prompts()] == ["first", "live", "missed"]
    home.configure(f'exclude = ["/work/private", "{transcript.records[0]["cwd"]}"]')
    home.riffd("run", "--once")
    assert prompts() == []
