"""The manual says what the code does, and its examples run."""

import re
import shlex

import click
import pytest

from riffd.agents.claude.samples import write_samples
from riffd.base.settings import values_of
from riffd.cli.main import riffd
from riffd.storage.load_settings import load_settings
from tests.acting import query, repair_id, undo
from tests.agents.claude.examples import subagent
from tests.builder import broken_chain, killed_in_a_call, turns
from tests.facade import perform
from tests.home import ROOT
from tests.rule_fixtures import fixture_of, rules_page

PAGES = {
    str(path.relative_to(ROOT)).removeprefix("docs/"): path
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
MANUAL = "\n".join(path.read_text() for path in PAGES.values())
COMMANDS = PAGES["reference/commands.md"].read_text()
JSON = PAGES["reference/json.md"].read_text()


def blocks(language, text=MANUAL):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def fields_of(command):
    """A command has either a section or a row of its own on the JSON page."""
    text = re.search(rf"^## `{command}`\n(?s:.*?)^## |^\| `{command}` .*", JSON, re.MULTILINE)[0]
    return set(re.findall(r"`(\w+)", text))


def test_the_table_of_rules_is_the_code():
    assert rules_page() == PAGES["reference/rules.md"].read_text(), "`make generated` writes it"


@pytest.mark.parametrize("name", riffd.list_commands(click.Context(riffd)))
def test_every_command_and_flag_is_listed(name):
    command = riffd.get_command(click.Context(riffd), name)
    row = next(line for line in COMMANDS.splitlines() if re.match(rf"\| `riffd {name}\b", line))
    parameters = [each for part in (command, *getattr(command, "commands", {}).values()) for each in part.params]
    flags = {max(each.opts, key=len) for each in parameters if isinstance(each, click.Option)} - {"--json"}
    assert set(re.findall(r"--[a-z-]+", row)) == flags


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.is_file()
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else [""]
        # GitHub's anchors drop punctuation.
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_test_files_that_guard_the_promises_exist():
    names = re.findall(r"`(\w[\w/]+/test_\w+\.py)`", PAGES["internals/testing.md"].read_text())
    assert [name for name in names if not (ROOT / "tests" / name.removeprefix("tests/")).is_file()] == []


def test_the_files_that_the_architecture_names_exist():
    names = re.findall(
        r"`([\w/]+\.py)`", PAGES["internals/architecture.md"].read_text() + PAGES["CONTRIBUTING.md"].read_text()
    )
    assert len(names) > 20
    assert [
        name
        for name in names
        if not ((ROOT / name).exists() or (ROOT / "daemon/riffd" / name).exists()) and "/" in name
    ] == []


def test_the_example_settings_load(home):
    defaults = values_of(load_settings())
    for text in blocks("toml"):
        home.configure(text)
        assert values_of(load_settings()) != defaults, text


@pytest.mark.parametrize("name", [name for name in PAGES if name.startswith("guides/")])
def test_a_guide_opens_with_a_command_and_its_output(name):
    assert re.match(r"[^#]*?```console\n\$ riffd .*\n[^`$]", PAGES[name].read_text().removeprefix("#"))


def test_the_readme_links_to_every_page():
    readme = PAGES["README.md"].read_text()
    assert [name for name in PAGES if name != "README.md" and f"{name})" not in readme] == []


def test_the_readme_shows_real_output(home):
    (shown,) = blocks("console", PAGES["README.md"].read_text())
    command, *parts = re.split(r"^(?:\.\.\.\n|(?<=demo\n))", shown, flags=re.MULTILINE)
    printed = home.riffd(*command.split()[2:]).out
    assert len(parts) == 2
    assert [part for part in parts if part not in printed] == []


def test_the_shell_examples_run_and_their_json_is_documented(home):
    stuck, repaired = home.write(killed_in_a_call()), home.write(broken_chain())
    daemon = home.daemon()
    (repair,) = daemon.wait_until(repairs=1)["latest_repairs"]
    values = {"SESSION": stuck.stem[:8], "ID": repair["id"], "PATH...": repaired, "WORDS": "user"}
    lines = [line for block in blocks("sh") for line in block.splitlines() if line.startswith("riffd ")]
    assert len(lines) > 15
    for words in (shlex.split(line, comments=True)[1:] for line in lines if "dashboard" not in line):
        ran = home.riffd(*(values.get(word, word) for word in words))
        assert ran.code in (0, 1), words
        assert bool(ran.out), words
        assert "riffd:" not in ran.err, words
    for name, *arguments in (["status"], ["scan"], ["explain", stuck], ["sessions"], ["verify"], ["restore", stuck]):
        assert set(home.riffd(name, "--json", *arguments).json) <= fields_of(name)
    documented = set(re.findall(r"`(riffd_(?!sync_)\w+)", MANUAL))  # This home has no sync.
    assert set(re.findall(r"^# TYPE (\w+)", home.riffd("metrics").out, re.MULTILINE)) == documented


async def test_the_worked_queries_give_what_they_promise(home, start_service):
    service, path = await start_service(), home.write(broken_chain())
    home.write(fixture_of("claude", "bad-thinking"))
    await service.catch_up()
    by_rule, by_day, trail, conversation, waiting = [
        await query(service, text.replace("SESSION", path.stem[:8])) for text in blocks("sql")
    ]
    assert by_rule == [{"rule": "broken-chain", "issues": 1}]
    assert [(row["repairs"], row["messages_back"]) for row in by_day] == [(1, 10)]
    assert [(row["actor"], row["operations"][0]["line"]) for row in trail] == [("daemon", 11)]
    assert len(conversation) == 15
    assert conversation[0]["text"] == "USER_1"
    assert conversation[-1]["text"] == "DONE_3"
    assert [row["rule"] for row in waiting] == ["bad-thinking"]


async def test_every_stored_field_is_documented(home, start_service):
    service, path = await start_service(), home.write(turns().turn("x" * 2000))
    home.write(subagent().turn(1), f"{path.stem}/subagents/agent-a1.jsonl")
    await service.catch_up()
    await undo(service, await repair_id(service, home.write(killed_in_a_call())))
    await repair_id(service, home.write(killed_in_a_call()))
    write_samples(home.projects)  # They have duplicated responses and repeated reads.
    await service.catch_up()
    (home.path / "shop").mkdir()
    await perform(service, "move", {"old": "/home/dev/storefront", "new": str(home.path / "shop")})
    await service.catch_up()
    for section in PAGES["reference/database.md"].read_text().split("### `")[1:]:
        table, _, text = section.partition("\n## ")[0].partition("`")
        fields = {name for row in await query(service, f"SELECT * FROM {table}") for name in row}
        assert {"id"} < fields <= {"id", *re.findall(r"`(\w+)`", text)}, table
