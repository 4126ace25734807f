import tomllib

import pytest
from platformdirs.macos import MacOS

from riffd.base.errors import RiffdError
from riffd.base.settings import Settings, values_of
from riffd.storage.load_settings import load_settings
from tests.home import ROOT

EXAMPLE = (ROOT / "config/riffd.example.toml").read_text()


def names(values):
    return {
        f"{key}.{name}" if name else key for key, v in values.items() for name in (v if isinstance(v, dict) else [""])
    }


def test_the_example_has_every_setting_at_its_default(home, monkeypatch):
    monkeypatch.delenv("RIFFD_QUIET_SECONDS")
    defaults = load_settings()
    home.configure(EXAMPLE)
    assert values_of(load_settings()) == values_of(defaults)
    assert names(tomllib.loads(EXAMPLE.replace("# store_text =", "store_text ="))) == values_of(Settings()).keys()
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


@pytest.mark.parametrize(
    ("variable", "text", "name", "value"),
    [
        ("RIFFD_NOTIFY_REPAIRS", "Yes", "notify_repairs", True),
        ("riffd_quiet_seconds", " 1.5 ", "quiet_seconds", 1.5),
        ("RIFFD_READS__STALE_SECONDS", "AUTO", "reads.stale_seconds", "auto"),
        ("RIFFD_DATABASE__MESSAGE_DAYS", "7", "database.message_days", 7),
        ("RIFFD_DATABASE__PASSWORD", "123", "database.password", "123"),
        ("RIFFD_DATABASE", '{"url": "ws://h"}', "database.store_text", False),
        ("RIFFD_SYNC__PATHS", '{"~/a": "/b"}', "sync.paths", {"~/a": "/b"}),
        ("RIFFD_EXCLUDE", '["a,b"]', "exclude", ["a,b"]),
        ("RIFFD_NOTIFY_COMMAND", "say 'a b'", "notify_command", ["say", "a b"]),
    ],
)
def test_a_variable_is_read_as_people_type_it(monkeypatch, variable, text, name, value):
    monkeypatch.delenv("RIFFD_QUIET_SECONDS")
    monkeypatch.setenv(variable, text)
    assert values_of(load_settings())[name] == value


def test_a_password_is_never_printed():
    assert "hunter2" not in repr(load_settings(database={"url": "ws://user:hunter2@host", "password": "hunter2"}))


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
