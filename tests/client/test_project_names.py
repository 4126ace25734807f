import pytest

from riffd.agents.claude.layout import project_slug
from riffd.storage.scope import Scope
from tests.resume_kit.mock_api import MockApi, Reply, script, text
from tests.resume_kit.resume import CURRENT, client_path
from tests.resume_kit.sandbox import Sandbox

pytestmark = pytest.mark.client


@pytest.mark.parametrize("name", ["app 🚀", "cafe\u0301", "cafe\u0301🚀" + "x" * 200])
def test_riffd_names_a_project_folder_as_the_client_does(home, name):
    with MockApi(script([Reply([text("SAY_1")])])) as api:
        sandbox = Sandbox(client_path(CURRENT), home.path / "sandbox", api.url)
        sandbox.project = sandbox.home / name
        sandbox.project.mkdir()
        sandbox.run("-p", "USER_1")
    (path,) = sandbox.config.glob("projects/*/*.jsonl")
    assert path.parent.name == project_slug(str(sandbox.project))
    assert Scope([], [str(sandbox.project)]).excludes(str(path))
