"""The overview says what `status` says, and every command that either shows can be pasted."""

import ast
import html
import re
import shlex
import shutil
import subprocess
from contextlib import suppress

import httpx
import pytest
from anyio import to_thread
from click.testing import CliRunner
from playwright.sync_api import expect

from riffd.api.feature import HealthFinding, StatusReport
from riffd.base.errors import RiffdError
from riffd.cli.main import Backend, riffd
from riffd.features.secrets import SecretsFeature
from tests.agents import refused
from tests.agents.claude.examples import subagent
from tests.builder import broken_chain, turns
from tests.features.convert.test_commands import install
from tests.features.convert.test_conversion import REFUSAL
from tests.home import RIFFD, ROOT, Home, wait_for
from tests.rule_fixtures import fixture_of
from tests.web.serving import start_dashboard, visiting
from tests.web.test_app import PASSAGE


def finding_kinds():
    """Every kind that the source can report. An alert's kind is the name of its event."""
    trees = (
        ast.parse(path.read_text()) for path in (ROOT / "daemon/riffd").rglob("*.py") if "Finding" in path.read_text()
    )
    calls = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)]
    given = [
        kw.value
        for call in calls
        if ast.unparse(call.func) == "HealthFinding"
        for kw in call.keywords
        if kw.arg == "kind"
    ]
    assert [ast.unparse(each) for each in given if not isinstance(each, ast.Constant)] == ["alert['event']"]
    return sorted({each.value for each in given if isinstance(each, ast.Constant)} | {"duplicate_rate"})


def test_the_manual_lists_every_kind_of_finding():
    documented = re.findall(
        r"^\| `(\w+)` \| (?:error|warning|notice)", (ROOT / "docs/reference/monitoring.md").read_text(), re.M
    )
    assert sorted(documented) == finding_kinds()


@pytest.mark.parametrize("severity", ["error", "warning", "notice"])
async def test_every_kind_of_finding_reaches_status_the_page_and_the_metrics(home, monkeypatch, severity):
    """Damaged sessions are the one kind that is shown as a list of its own, and the browser tests cover that."""
    kinds = [kind for kind in (*finding_kinds(), "a_new_kind") if kind != "damaged_sessions"]
    findings = [HealthFinding(kind=k, severity=severity, message=f"About {k}.", command=f"riffd {k}") for k in kinds]

    async def report(feature):
        return StatusReport(await feature.metrics(), findings)

    monkeypatch.setattr(SecretsFeature, "status", report)
    async with visiting() as client:
        page, metrics = [(await client.get(path)).text for path in ("/", "/metrics")]
    printed = await to_thread.run_sync(lambda: CliRunner().invoke(riffd, ["status"], obj=Backend()).output)
    for kind in kinds:
        assert f"About {kind}.: riffd {kind}" in printed
        assert f"About {kind}." in page
        assert f"riffd {kind}" in commands_in(page)
        assert f'riffd_health_findings{{kind="{kind}",severity="{severity}"}} 1.0' in metrics
    assert f"riffd_needs_you {0 if severity == 'notice' else len(kinds)}.0" in metrics


def lead(text):
    return {line[:13].strip(): line[13:].replace("`", "") for line in text.partition("\n\n")[0].splitlines()[1:4]}


def test_the_overview_follows_status_as_things_go_wrong(home, page, tmp_path):
    (project := home.path / "shop").mkdir()
    data = bytes(turns()).replace(b"/home/dev/app", bytes(project))
    home.write(data, f"../{re.sub('[^a-zA-Z0-9]', '-', str(project))}/a.jsonl")
    home.configure(exclusion := 'exclude = ["/nowhere"]\n')
    other = Home(tmp_path)
    home.spawn([RIFFD, "run"], {"XDG_DATA_HOME": other.data.parent})
    wait_for((other.data / "control.sock").exists)
    (daemon := home.daemon()).wait_until(sessions=1)
    page.goto(start_dashboard(home)[1])

    def expect_kinds(*kinds):
        expect(page.locator("#needs-you [data-kind]")).to_have_count(len(kinds))
        assert {each.get_attribute("data-kind") for each in page.locator("#needs-you [data-kind]").all()} == {*kinds}
        answers = dict(zip(*(page.locator(f".answers {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))
        assert answers == lead(home.riffd("status").out)
        assert set(re.findall(r'findings\{kind="(\w+)"', home.riffd("metrics").out)) == {*kinds}

    expect_kinds("idle_exclusion", "second_daemon")
    home.configure(f"{exclusion}mode = ")
    expect_kinds("idle_exclusion", "second_daemon", "outdated")
    home.configure(exclusion)
    project.rename(home.path / "store")
    expect(page.locator("[data-kind=moved_project]")).to_be_visible()
    [version] = home.data.glob("archive/*/1.zst")
    version.write_bytes(b"junk")
    next(home.projects.glob("*/a.jsonl")).unlink()
    with suppress(RiffdError):
        daemon.ask("export", session="a", cwd="/", output=str(tmp_path / "copy"))
    expect(page.locator("[data-kind=unhealed_damage]")).to_be_visible()
    expect(page.locator(".answers")).to_contain_text("In doubt")
    expect(page.locator(".answers .good")).to_have_count(0)


def test_blocked_sessions_are_on_a_phones_first_screen_ahead_of_damaged_subagents(home, site, page):
    stuck = [home.write(refused.refuse("claude", turns(), REFUSAL), age=9 * 86400) for _ in range(8)]
    for number in range(5):
        home.write(subagent().turn(1).turn(2, parent="missing"), f"{stuck[0].stem}/subagents/agent-a{number}.jsonl")
    site.sync()
    page.set_viewport_size({"width": 375, "height": 740})
    page.goto(site.url())
    expect(page.locator("#needs-you .badge")).to_have_text(["Blocks resume"] * 8)
    expect(page.locator("#needs-you .title").first).to_be_in_viewport()
    expect(page.locator(".answers .good")).to_have_count(0)
    assert all(path.stem[:8] in home.riffd("status").out for path in stuck[::7])


def test_a_move_and_a_conversion_are_no_repairs(home, site, page):
    (project := home.path / "shop").mkdir()
    for number, transcript in enumerate((broken_chain(), turns(), turns())):
        data = bytes(transcript).replace(b"/home/dev/app", bytes(project))
        path = home.write(data, f"../{re.sub('[^a-zA-Z0-9]', '-', str(project))}/s{number}.jsonl")
    site.sync()
    assert home.riffd("convert", path, "--to", "pi").code == 0
    assert home.riffd("move", project, project.rename(home.path / "store")).code == 0
    assert home.riffd("status", "--json").json["repairs"] > 1
    assert lead(home.riffd("status").out)["Repaired"].startswith("1 repair brought back")
    page.goto(site.url())
    expect(page.locator(".stat", has_text="Repairs").locator("strong")).to_have_text("1")
    expect(page.locator("#feed li")).to_have_count(1)
    page.goto(site.url("/sessions"))
    expect(page.locator(".badge", has_text="Repaired")).to_have_count(1)


def commands_in(page):
    texts = (html.unescape(re.sub("<.*?>", "", each)) for each in re.findall("<code>(.*?)</code>", page))
    return {text for text in texts if re.match(r"(sh \S+/)?riffd ", text)}


def commands_on_every_page(url):
    origin, todo, seen, found = url.partition("/?")[0], [url], set(), set()
    while todo:
        page = httpx.get(todo.pop(), timeout=120, trust_env=False).text
        found |= commands_in(re.sub('<div role="alert">.*?</div>', "", page, flags=re.S))
        links = {path: path + html.unescape(query) for path, query in re.findall(r'href="(/[\w./-]*)(\?[^"#]*)', page)}
        todo += (origin + link for path, link in links.items() if path not in seen and not path.startswith("/static"))
        seen.update(links)
    return found


@pytest.mark.slow
def test_every_command_that_status_and_the_pages_show_runs_as_it_is(home, tmp_path):
    (project := home.path / "app").mkdir()

    def write(name, data):
        folder = re.sub("[^a-zA-Z0-9]", "-", str(project))
        return home.write(bytes(data).replace(b"/home/dev/app", bytes(project)), f"../{folder}/{name}.jsonl")

    for name in ("repaired", "undone", "rewritten", "deleted"):
        write(name, broken_chain())
    write("unsafe", fixture_of("claude", "bad-thinking"))
    write("refused", refused.refuse("claude", turns(), REFUSAL))
    write("unsafe/subagents/agent-a1", subagent().turn(1).turn(2, parent="missing"))
    write("emptied", turns())
    home.riffd("run", "--once")
    home.riffd("undo", home.riffd("repairs", "--session", "undone", "--json").json["repairs"][0]["id"])
    write("rewritten", turns(1))
    write("emptied", b"")
    write("deleted", b"").unlink()
    home.riffd("run", "--once")

    dashboard, url = start_dashboard(home)
    commands = commands_on_every_page(url) | set(re.findall("`(riffd [^`]+)`", home.riffd("status").out))
    dashboard.terminate()
    dashboard.wait()
    verbs = {command.split()[1] for command in commands}
    assert verbs >= {"fix", "explain", "export", "restore", "resume", "undo", "repairs", "scan"}
    shutil.copytree(home.path, saved := tmp_path / "saved")
    programs = install(home, "claude")
    for command in sorted(commands - {"riffd run", "riffd redact"}):  # These two wait, for changes and for a secret.
        arguments = shlex.split(command)[1:]
        if arguments[0] in (
            "fix",
            "explain",
            "export",
            "restore",
            "resume",
        ):  # Without one, it takes the latest session.
            assert list(home.projects.rglob(f"{arguments[-1]}.jsonl")) or arguments[-1] == "deleted", command
        ran = home.riffd(*arguments, PATH=programs)
        assert ran.code in (0, 1) if arguments[0] in ("scan", "fix") else ran.code == 0, (command, ran.err)
        for folder in (home.data, home.client):
            shutil.rmtree(folder)
            shutil.copytree(saved / folder.relative_to(home.path), folder)


def test_the_demo_says_that_it_is_one_and_its_undo_works(home, page):
    demo = home.spawn([RIFFD, "demo", "--dashboard", "--no-open", "--port", "0"], stdout=subprocess.PIPE, text=True)
    page.goto(url := next(line for line in demo.stdout if line.startswith("http")).strip())
    expect(page.locator("#demo")).to_be_visible()
    commands = commands_on_every_page(url)
    assert all(command.startswith("sh ") and "riffd resume" not in command for command in commands)
    page.locator("#feed .title").first.click()
    assert home.spawn(["sh", "-c", page.locator(".command code").inner_text()]).wait() == 0
    expect(page.locator(".badge", has_text="Undone")).to_be_visible()
    expect(page.locator("#demo")).to_be_visible()
    assert not home.data.exists()
    demo.terminate()
    demo.wait()


def test_duplicates_by_session_shows_the_figure_that_it_is_sorted_by(home, site, page):
    for repeats, healthy in ((2, 20), (1, 0)):
        transcript = turns(healthy)
        for number in range(repeats):
            transcript.user(f"again {number}")
            transcript.assistant(f"{number} {PASSAGE}\n\n{PASSAGE}")
        home.write(transcript)
    site.sync()
    page.goto(site.url("/duplicates"))
    expect(page.locator("section", has_text="By session").locator(".figures b")).to_have_text(["2", "1"])
