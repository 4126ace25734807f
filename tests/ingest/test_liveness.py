import shutil

import psutil
import pytest

from riffd.base.liveness import Evidence
from riffd.ingest.liveness import ClientLiveness
from riffd.transcript.summary import Summary
from tests.builder import turns
from tests.home import wait_for


@pytest.fixture
def path(home):
    return home.write(turns())


def evidence(path, summary=None, quiet_seconds=2, **options):
    live = ClientLiveness(quiet_seconds, []).why_live(str(path), summary or Summary(), **options)
    return live and live.evidence


def start_claude(home):
    """Like the older clients: named claude, and in no registry."""
    shutil.copy(shutil.which("sleep"), home.path / "claude")
    (home.path / "app").mkdir()
    process = home.spawn([home.path / "claude", "600"], cwd=home.path / "app")
    wait_for(lambda: psutil.Process(process.pid).name() == "claude")
    return process


def test_with_no_registry_folder_the_client_is_gone(path):
    assert evidence(path) is None


def test_a_recent_write_is_live_and_force_does_not_overrule_it(home):
    assert evidence(home.write(turns(), age=0), quiet_seconds=600, force=True) is Evidence.RECENT_WRITE


def test_an_mtime_in_the_future_does_not_hold_it_for_good(home):
    path = home.write(turns(), age=-86400)
    assert wait_for(lambda: evidence(path, quiet_seconds=0.01) is None)


def test_a_registered_client_holds_it_until_it_is_killed_even_if_nobody_reaps_it(home, path):
    process = home.register_client(path)
    assert evidence(path, force=True) is Evidence.REGISTERED
    assert evidence(home.write(turns())) is None
    process.kill()
    assert wait_for(lambda: evidence(path) is None)


def test_a_reused_pid_does_not_hold_it(home, path):
    home.register_client(path, procStart="1")
    assert evidence(path) is None


def test_a_client_in_another_pid_domain_holds_it_unless_forced(home, path):
    home.register_client(path, pid=2**22 + 1, pidDomain="linux:0123:pid:[1]")
    assert evidence(path) == Evidence.OTHER_PID_DOMAIN
    assert evidence(path, force=True) is None


def test_an_unregistered_claude_process_holds_the_sessions_of_its_directory_unless_forced(home, path):
    start_claude(home)
    here = Summary(project=str(home.path / "app"))
    assert evidence(path, here) == Evidence.UNREGISTERED_PROCESS
    assert evidence(path, here, force=True) is None
    assert evidence(path, Summary(project="/elsewhere")) is None


def test_a_registry_entry_that_is_being_rewritten_counts_as_no_entry(home, path):
    process = start_claude(home)
    (home.client / "sessions").mkdir()
    (home.client / "sessions" / f"{process.pid}.json").write_text('{"pid": ')
    assert evidence(path, Summary(project=str(home.path / "app"))) is Evidence.UNREGISTERED_PROCESS


def test_a_subagent_is_live_with_its_session(home, path):
    home.register_client(path)
    assert evidence(home.write(turns(), f"{path.stem}/subagents/agent-a1.jsonl")) is Evidence.REGISTERED
    beside = Summary(is_subagent=True, session_id=path.stem)
    assert evidence(home.write(turns(), "agent-a2.jsonl"), beside) is Evidence.REGISTERED
