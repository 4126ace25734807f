"""What each release showed to programs, this checkout still shows. `record.py` says how a recording is made."""

import pytest

from tests.compatibility.corrections import CORRECTIONS, RECORDINGS, released
from tests.compatibility.promise import Correction, breaches
from tests.compatibility.record import SCENES, record


@pytest.mark.timeout(900)
@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.slow
def test_all_that_was_released_still_holds(scene):
    facts, _ = record(scene)
    releases = [path.parent.name for path in sorted(RECORDINGS.glob(f"*/{scene}.json"))]
    assert releases, "no release has a recording of this scene"
    found = []
    for release in releases:
        corrections = [each for each in CORRECTIONS[release] if each.scene == scene]
        found += (f"{release}: {each}" for each in breaches(released(scene, release), facts, corrections))
    assert not found, "\n".join(found)


def edited(scene, way, edit):
    """The recording, after `edit` of what lies that way."""
    part = whole = released(scene)
    for step in way:
        part = part[step]
    edit(part)
    return whole


STATUS = ("without_a_daemon", ["riffd status --json", "json"])
REPAIRS = ("without_a_daemon", ["riffd repairs --json", "json", "repairs"])
TABLES = ("without_a_daemon", ["tables", "tables"])
METRICS = ("without_a_daemon", ["riffd metrics", "metrics"])
FLAGS = ("interface", ["riffd fix --help", "flags"])
COMMANDS = ("interface", ["riffd --help", "commands"])
RULES = ("interface", ["riffd rules --json", "json", "rules"])
FEED = ("interface", ["riffd.stream", "ResponseTracker", "feed"])

BREAKING = {
    "a field is removed": (*STATUS, lambda status: status.pop("undos")),
    "a null field is removed": (*STATUS, lambda status: status.pop("pid")),
    "a value changes": (*STATUS, lambda status: status.update(sessions=0)),
    "a type changes": (*STATUS, lambda status: status.update(running=0)),
    "an exit code changes": ("without_a_daemon", ["riffd status --json"], lambda step: step.update(exit=0)),
    "a route is gone": ("without_a_daemon", ["GET /waste"], lambda step: step.update(status=404)),
    "a result is listed twice": (*REPAIRS, lambda repairs: repairs.append(repairs[0])),
    "a sentence is dropped": (*REPAIRS, lambda repairs: repairs[0]["operations"][0].update(reason=None)),
    "a table is removed": (*TABLES, lambda tables: tables.pop("issue")),
    "a row is removed": (*TABLES, lambda tables: tables["message"].pop()),
    "a row is replaced": (*TABLES, lambda tables: (row := tables["message"][0]).update(uuid=row["uuid"] + "0")),
    "a link leads elsewhere": (*TABLES, lambda t: t["message"][0].update(session=t["message"][-1]["session"])),
    "a metric is removed": (*METRICS, lambda metrics: metrics.pop("riffd_up")),
    "a flag is removed": (*FLAGS, lambda flags: flags.pop("--copy")),
    "a command is removed": (*COMMANDS, lambda commands: commands.remove("undo")),
    "a rule is removed": (*RULES, lambda rules: rules.pop()),
    "a parameter becomes required": (*FEED, lambda feed: feed["required"].append("final")),
}
HARMLESS = {
    "a field is added": (*STATUS, lambda status: status.update(agents=1)),
    "a table is added": (*TABLES, lambda tables: tables.update(machine=[])),
    "a metric is added": (*METRICS, lambda metrics: metrics.update(riffd_new={})),
    "a flag is added": (*FLAGS, lambda flags: flags.update({"--new": {}})),
    "a command is added": (*COMMANDS, lambda commands: commands.insert(0, "move")),
    "a rule is added": (*RULES, lambda rules: rules.insert(0, {"name": "new"})),
    "a rule is described anew": (*RULES, lambda rules: rules[0].update(documentation="Other words.")),
    "the schema's version rises": (*TABLES, lambda tables: tables["meta"][0].update(version=2)),
    "a session's progress moves elsewhere": (*TABLES, lambda tables: tables["session"][0].pop("sync")),
}


@pytest.mark.parametrize(("scene", "way", "edit"), BREAKING.values(), ids=BREAKING)
def test_a_breaking_change_is_caught_and_located(scene, way, edit):
    [breach] = breaches(released(scene), edited(scene, way, edit), [])
    assert breach.startswith("/".join(way))


@pytest.mark.parametrize(("scene", "way", "edit"), HARMLESS.values(), ids=HARMLESS)
def test_additions_and_rewording_pass(scene, way, edit):
    assert breaches(released(scene), edited(scene, way, edit), []) == []


def test_a_correction_allows_only_its_own_change():
    corrections = [Correction("demo", "*/total", 1, 2, "One was not counted.")]
    assert breaches({"step": {"total": 1}}, {"step": {"total": 2}}, corrections) == []
    assert "step/total: was 1, is 3" in breaches({"step": {"total": 1}}, {"step": {"total": 3}}, corrections)
    assert breaches({}, {}, corrections) == ["*/total: nothing needs this correction"]
