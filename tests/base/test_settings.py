import tomllib

import pytest
from platformdirs.macos import MacOS

from riffd.base.errors import RiffdError
from riffd.base.settings import Settings
from riffd.storage.load_settings import load_settings
from tests.home import ROOT

EXAMPLE = (ROOT / "config/riffd.example.toml").read_text()


def names(values):
    return {key: names(value) if isinstance(value, dict) else None for key, value in values.items()}


def test_the_example_has_every_setting_at_its_default(home, monkeypatch):
    monkeypatch.delenv("RIFFD_QUIET_SECONDS")
    defaults = load_settings()
    home.configure(EXAMPLE)
    assert load_settings().model_dump() == defaults.model_dump()
    assert names(tomllib.loads(EXAMPLE.replace("# store_text =", "store_text ="))) == names(Settings().model_dump())
    assert defaults.watch[0] == home.projects


def test_flags_win_over_variables_and_variables_over_the_file(home, monkeypatch):
    home.configure('\ufeffmode = "auto"\r\nhost = "file"\r\nlog_level = "error"\r\n[database]\r\nusername = "file"\r\n')
    for name, value in {"MODE": "auto", "HOST": "variable", "DATABASE__NAMESPACE": "n", "WATCH": "/a:/b"}.items():
        monkeypatch.setenv(f"RIFFD_{name}", value)
    monkeypatch.setenv("RIFFD_RULES__DISABLED", "blank-text, late-result")
    settings = load_settings(mode="observe")
    assert settings.mode == "observe"
    assert settings.host == "variable"
    assert settings.log_level == "error"
    assert settings.database.username == "file"
    assert settings.database.namespace == "n"
    assert list(map(str, settings.watch)) == ["/a", "/b"]
    assert settings.rules.disabled == ["blank-text", "late-result"]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("quiet_secs = 1", "quiet_secs in .*no such setting"),
        ("sweep_seconds = -1", "sweep_seconds"),
        ("mode = auto", "not valid TOML.*line 1"),
        ('[rules]\ndisabled = ["nope"]', "no rule 'nope'"),
        ('[database]\nurl = "http://user:hunter2@host"', "database.url.*ws://"),
    ],
)
def test_a_bad_setting_is_named_and_its_value_is_not_shown(home, text, named):
    home.configure(text)
    with pytest.raises(RiffdError, match=named) as raised:
        load_settings()
    assert "hunter2" not in str(raised.value)


@pytest.fixture
def mac_files(home, monkeypatch):
    """The two documented places of the config file on a Mac."""
    monkeypatch.delenv("XDG_CONFIG_HOME")
    monkeypatch.setattr("platformdirs.PlatformDirs", MacOS)
    files = [home.path / folder / "riffd" / "config.toml" for folder in ("Library/Application Support", ".config")]
    for file in files:
        file.parent.mkdir(parents=True)
    return files


@pytest.mark.parametrize("place", [0, 1])
def test_either_place_works_on_a_mac(mac_files, place):
    mac_files[place].write_text('mode = "observe"')
    assert load_settings().mode == "observe"
    assert load_settings().files == [mac_files[place]]


def test_no_exclusion_is_lost_when_a_mac_has_both_files(mac_files):
    mac_files[0].write_text('exclude = ["~/a"]\nquiet_seconds = 1\nhost = "first"')
    mac_files[1].write_text('exclude = ["~/b"]\nmode = "observe"\nhost = "second"')
    settings = load_settings()
    assert (settings.exclude, settings.mode, settings.host) == (["~/a", "~/b"], "observe", "first")


def test_status_shows_which_file_was_read(home):
    assert "there is no config file" in home.riffd("status").out
    home.configure('mode = "observe"')
    assert home.riffd("status", "--json").json["config_files"] == [str(home.config)]
    assert "config/riffd/config.toml" in home.riffd("status").out
