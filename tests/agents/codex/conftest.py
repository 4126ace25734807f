import pytest

from tests.agents.codex.homes import CodexHome


@pytest.fixture
def codex(home):
    (home.path / ".codex/sessions").mkdir(parents=True)
    return CodexHome(home.path)


@pytest.fixture
async def service(codex, start_service):
    return await start_service(quiet_seconds=0)
