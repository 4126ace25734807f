"""Where Codex keeps its databases. The order of precedence is the one that Codex 0.177.4 shows."""

import pytest

from riffd.agents.codex import configuration
from riffd.agents.codex.configuration import database_folder

BY_PRECEDENCE = ["etc/requirements.toml", "etc/managed_config.toml", ".codex/config.toml", "etc/config.toml"]


@pytest.fixture
def files(home, monkeypatch):
    monkeypatch.setattr(configuration, "_MACHINE_WIDE", str(home.path / "etc"))
    monkeypatch.setenv("CODEX_SQLITE_HOME", "/from the variable")
    paths = [home.path / name for name in BY_PRECEDENCE]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'sqlite_home = "{path.stem}"')
    return paths


def test_the_first_file_that_names_a_folder_decides_and_the_variable_comes_last(home, files):
    for path in files:
        assert database_folder(str(home.path / ".codex")) == str(path.with_suffix(""))
        path.write_text('model = "any"')
    assert database_folder(str(home.path / ".codex")) == "/from the variable"


def test_a_copied_home_does_not_use_this_machines_databases(home, files):
    assert database_folder(str(home.path / "copy")) == str(home.path / "copy")
