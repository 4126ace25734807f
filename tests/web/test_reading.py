"""Reading a session in a real browser."""

import json
import re
import shutil
from itertools import pairwise
from random import Random

from playwright.sync_api import expect

from tests.agents.codex import builder as codex
from tests.agents.gemini import builder as gemini
from tests.agents.pi import builder as pi
from tests.agents.subjects import SUBJECTS
from tests.builder import SESSION, Transcript, broken_chain, call, result, text, turns
from tests.home import FIXTURES

HOSTILE = [
    "<script>window.ran = 1</script>",
    "<img src=x onerror='window.ran = 1'>",
    "<iframe src='http://example.invalid'></iframe><style>body { display: none }</style>",
    "<form action=/x><input autofocus onfocus='window.ran = 1'></form><base href='http://example.invalid'>",
    "[a](javascript:window.ran=1) [b](JaVaScRiPt:window.ran=1) [c](java&#115;cript:window.ran=1) <javascript:ran=1>",
    "[d](data:text/html,x) [e](file:///etc/passwd) [f](//example.invalid) [g](/repairs) [h](vbscript:x) <a@b.invalid>",
    '[i](https://example.invalid/"onmouseover="window.ran=1 "\\" onclick=\\"window.ran=1") [j](x"onclick="ran=1)',
    "![pixel](https://example.invalid/pixel.png) ![inline](data:image/png;base64,AAAA)",
    "[k][ref]\n\n[ref]: javascript:window.ran=1",
    '```"><img src=x onerror=window.ran=1>\n</code></pre><script>window.ran = 1</script>\n```',
    "```html\n</pre><script>window.ran = 1</script>\n```",
    "| <b onclick=x> | b |\n|:-:|--:|\n| `</td><script>` | &lt;script&gt; |",
    "safe&#x202e;txt.exe \u202e \x00",
]
PHONE = {"width": 375, "height": 700}
INERT_TAGS = {"p", "a", "span", "pre", "code", "br", "table", "thead", "tbody", "tr", "th", "td"}


def opened(home, site, page, transcript, query=""):
    home.write(transcript, f"{SESSION}.jsonl")
    site.sync(mode="observe")
    page.goto(site.url(f"/sessions/{SESSION}{query}"))


def calling(transcript, name, output="ok", *, failed=False, fields=None, **arguments):
    call_id = f"c{len(transcript.records)}{transcript.records[0].get('agentId', '')}"
    transcript.assistant(call(call_id, name, **arguments))
    transcript.user(result(call_id, output, is_error=failed), **fields or {})
    return transcript


def commands(page):
    return page.locator("main .command code")


def test_markdown_is_rendered_and_hostile_markdown_is_inert(home, site, page):
    transcript = Transcript()
    transcript.user("Why is __init__ slow?\n    at line 2")
    transcript.assistant(
        "# Plan\n| a | b |\n|---|--:|\n| **1** | 2 |\n\n```python\nimport os\n```\n[app.py](src/app.py)"
    )
    for each in HOSTILE:
        transcript.user(f"## Look\n{each}")
        transcript.assistant(each)
        calling(transcript, "Bash", each, command=each, description=each)
        calling(transcript, "Edit", file_path=each, old_string=each, new_string=f"x\n{each}")
        calling(transcript, each, each, **{each: [{each: each}]})
    transcript.assistant(slow := "[" * 15_000)
    opened(home, site, page, transcript)

    assert page.locator("#L1 .text").inner_text() == "Why is __init__ slow?\n    at line 2"
    expect(page.locator("#L2 h3")).to_have_text("Plan")
    expect(page.locator("#L2 td strong")).to_have_text("1")
    expect(page.locator("#L2 td").last).to_have_css("text-align", "right")
    expect(page.locator("#L2 .t-kn")).to_have_css("color", "rgb(138, 43, 181)")
    expect(page.locator("#L2 [title='src/app.py']")).to_have_text("app.py")
    assert page.locator(".text").last.inner_text() == slow
    page.get_by_role("button", name="Expand all").click()
    elements = page.locator(".record:not(#L2) .markdown *").evaluate_all(
        "all => all.map(each => [each.localName, each.getAttributeNames(), each.href])"
    )
    assert {tag for tag, _, _ in elements} <= INERT_TAGS | {"h4"}
    assert {name for _, names, _ in elements for name in names} == {"class", "href", "title", "rel", "target"}
    assert {href.split("/")[2] for _, _, href in elements if href} == {"example.invalid"}
    expect(page.locator("main").locator("script, img, iframe, style, form, base, [onclick]")).to_have_count(0)
    assert "\u202e" not in page.locator("main").inner_text()
    assert page.evaluate("window.ran") is None


def edits_of_every_agent():
    strings = {"old_string": "same\nold", "new_string": "same\nnew"}
    claude = calling(turns(1), "MultiEdit", file_path="/home/dev/app/a.py", edits=[strings])
    calling(claude, "Edit", "not found", failed=True, file_path="/home/dev/app/failed.py", old_string="", new_string="")
    yield "claude", bytes(calling(claude, "Bash", command="make test"))

    rollout = codex.turns(1).prompt("USER_2")
    patch = "*** Begin Patch\n*** Update File: a.py\n@@\n same\n-old\n+new\n*** End Patch"
    rollout.item("custom_tool_call", "ctc", name="apply_patch", input=patch, call_id="call_p")
    rollout.item("custom_tool_call_output", "ctco", call_id="call_p", output="Success")
    yield "codex", bytes(rollout.run("ok", command="make test").end())

    session = gemini.turns(1, random=Random(1))
    session.finish(session.schedule(session.say("Editing"), name="replace", file_path="a.py", **strings), "ok")
    session.finish(session.schedule(session.say("Testing"), command="make test"), "ok")
    yield "gemini", session.data

    log, edits = pi.turns(1, random=Random(2)), [{"oldText": "same\nold", "newText": "same\nnew"}]
    log.response(pi.call("e", "edit", path="a.py", edits=edits), pi.call("b", command="make test"))
    log.result("e", "ok")
    log.result("b", "ok")
    yield "pi", bytes(log)


def test_every_agents_edits_are_diffs_and_its_commands_are_commands(home, site, page):
    for name, data in edits_of_every_agent():
        SUBJECTS[name].place(home.path, data)
    site.sync(mode="observe")
    sessions = site.ask("sessions")["sessions"]

    assert len(sessions) == 4
    for session in sessions:
        page.goto(site.url(f"/sessions/{session['id']}"))
        expect(page.locator(".diff del")).to_have_text(["old"])
        expect(page.locator(".diff ins")).to_have_text(["new"])
        expect(page.locator(".diff span")).to_have_text(["same"])
        expect(page.locator(".diff ins")).to_be_visible()
        expect(page.locator(".confirmation .result")).to_be_hidden()
        expect(page.locator(".gist.shell").last).to_have_text("make test")
        expect(page.locator("pre.code").last).to_have_text("make test")
        expect(page.locator("#files li")).to_have_text(["a.py 1 edit"])
        expect(commands(page).first).to_have_text(f"riffd resume {session['id']}")


def test_every_long_text_can_be_read_to_its_end_without_colour_codes(home, site, page):
    rows = [f"row {n}" for n in range(30_000)]
    transcript = calling(turns(1), "Bash", "\n".join(f"\x1b[1;31m{row}\x1b[0m" for row in rows), command="make")
    calling(transcript, "Write", file_path="/home/dev/app/a.py", content="\n".join(rows[:900]))
    transcript.assistant("**word** " * 3_000 + "END")
    opened(home, site, page, transcript)

    page.locator("#L6 summary").click()
    read = []
    for _ in range(2):
        page.locator("#L7").get_by_role("link", name="more characters").click()
        page.wait_for_load_state()
        expect(page.locator("#L7 pre")).to_be_visible()
        read += page.locator("#L7 pre").text_content().splitlines()
    assert read == rows
    page.locator("#L8 summary").first.click()
    page.locator("#L8").get_by_role("link", name="more characters").click()
    expect(page.locator("#L8 .diff ins").last).to_have_text("row 899")
    page.locator("#L10").get_by_role("link", name="more characters").click()
    expect(page.locator("#L10 .markdown")).to_contain_text("word END")


def test_a_result_stays_with_its_call_across_pages_and_when_a_link_names_it(home, site, page):
    transcript = turns(39)
    for _ in range(2):
        transcript.user("again")
        transcript.assistant("Yes.")
    calling(transcript, "Read", "LAST_OUTPUT", file_path="/a").assistant("Done.")
    opened(home, site, page, transcript, "?line=201")
    page.evaluate("location.hash = 'L201'")

    expect(page.locator(".pager").first).to_contain_text("Page 1 of 2")
    expect(page.locator("#L200 #L201")).to_have_text("LAST_OUTPUT")
    expect(page.locator("#L201")).to_be_in_viewport()
    page.get_by_role("link", name="Next").first.click()
    expect(page.locator(".record")).to_have_text([re.compile("Done")])
    expect(page).to_have_url(re.compile("#conversation$"))


def test_the_users_words_are_prompts_and_the_editors_are_context(home, site, page):
    transcript = Transcript()
    transcript.user(text("<ide_selection>SELECTED</ide_selection>"), text("Fix it"))
    transcript.assistant(call("t1"))
    transcript.records.append({"type": "queue-operation", "operation": "enqueue", "content": "check again"})
    rejection = (
        "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\nuse pnpm"
    )
    transcript.user(result("t1", rejection, is_error=True))
    transcript.records.append({"type": "queue-operation", "operation": "remove"})
    transcript.api_error("overloaded")
    transcript.user("<command-name>/model</command-name>\n<command-args>opus</command-args>")
    opened(home, site, page, transcript)

    expect(page.locator(".user .text")).to_have_text(["Fix it", "check again", "/model opus"])
    expect(page.locator("#prompts li")).to_have_text(["Fix it", "check again", "/model opus"])
    expect(page.locator("#L1 summary")).to_have_text("Editor context SELECTED")
    expect(page.locator("#L3")).to_contain_text("typed while the agent worked")
    expect(page.locator("#L2 .reply .text")).to_have_text("use pnpm")
    expect(page.locator(".heading")).to_contain_text("5 messages")
    expect(page.locator(".loads")).to_have_text("4 of 4 messages would load")
    expect(page.locator("aside")).to_contain_text("1 more is never sent to the model, which makes 5 in the transcript")


def subagent(name, prompt, session=SESSION):
    transcript = Transcript(session, isSidechain=True, agentId=name)
    transcript.user(prompt)
    transcript.assistant(f"REPLY_{name}")
    return transcript


def test_subagents_are_linked_from_their_calls_and_listed_in_that_order(home, site, page):
    parent = turns(1)
    calling(parent, "Agent", prompt="Look", description="First", fields={"toolUseResult": {"agentId": "z"}})
    calling(parent, "Agent", prompt="Look", description="Second", fields={"toolUseResult": {"agentId": "y"}})
    calling(parent, "Agent", "Interrupted", failed=True, prompt="Write b", description="Third")
    writer = calling(subagent("b", "Write b"), "Write", file_path="/home/dev/app/b.py", content="x")
    for each in (subagent("a", "Unrelated"), writer, subagent("y", "Look"), subagent("z", "Look")):
        home.write(each, f"{SESSION}/subagents/agent-{each.records[0]['agentId']}.jsonl")
    opened(home, site, page, parent)

    expect(page.locator("#subagents li > :first-child")).to_have_text(["First", "Second", "Third", re.compile(".")])
    expect(page.locator("#files li")).to_have_text(["b.py 1 edit · subagent"])
    for line, name in ((6, "z"), (8, "y"), (10, "b")):
        page.locator(f"#L{line}").get_by_role("link", name="Open the subagent").click()
        expect(page.locator("#L2 .text")).to_have_text(f"REPLY_{name}")
        expect(commands(page).first).to_have_text(f"riffd resume {SESSION}")
        page.go_back()


def test_the_subagents_that_real_clients_recorded_are_linked(home, site, page):
    for version in ("2.0.35", "2.1.50", "2.1.328"):
        data = (FIXTURES / "recorded" / version / "subagent.jsonl").read_bytes()
        home.write(data, re.search(rb'"sessionId":"(.*?)"', data)[1].decode() + ".jsonl")
        shutil.copytree(FIXTURES / "recorded" / version / "subagent.files", home.project, dirs_exist_ok=True)
    for name, data in codex.rollouts().items():
        if name.startswith("recorded/subagent/"):
            SUBJECTS["codex"].place(home.path, data)
    session, child = gemini.turns(1), gemini.turns(1, random=Random(1))
    response = session.schedule(session.say("Asking"), name="invoke_agent", agent_name="scout", prompt="Look")
    response["toolCalls"][0]["agentId"] = child.id
    session.finish(response, "ok")
    (folder := SUBJECTS["gemini"].place(home.path, session.data).with_name(session.id)).mkdir()
    (folder / f"{child.id}.jsonl").write_bytes(child.data)
    site.sync(mode="observe")
    sessions = site.ask("sessions")["sessions"]

    assert len(sessions) == 5
    for each in sessions:
        page.goto(site.url(f"/sessions/{each['id']}"))
        page.get_by_role("link", name="Open the subagent").click()
        expect(page.locator(".heading .badge").last).to_have_text("Subagent")


def test_the_commands_of_orphaned_and_deleted_subagents_work(home, site, page):
    gone = "22222222-2222-4222-8222-222222222222"
    orphan = home.write(subagent("orphan", "axolotl", gone), f"{gone}/subagents/agent-orphan.jsonl")
    child = home.write(subagent("child", "quokka"), f"{SESSION}/subagents/agent-child.jsonl")
    opened(home, site, page, turns(1))

    def run_last():
        return home.riffd(*commands(page).last.inner_text().split()[1:])

    page.goto(site.url("/sessions/agent-orphan"))
    expect(commands(page)).to_have_text(["riffd export --format markdown agent-orphan"])
    assert "REPLY_orphan" in run_last().out
    orphan.unlink()
    child.unlink()
    site.sync(mode="observe")
    for path, others in ((orphan, []), (child, [f"riffd resume {SESSION}"])):
        page.goto(site.url(f"/sessions/{path.stem}"))
        expect(commands(page)).to_have_text([*others, f"riffd restore {path.stem}"])
        assert run_last().code == 0
        assert path.exists()

    page.goto(site.url("/sessions?q=quokka"))
    expect(commands(page)).to_have_text([f"riffd resume {SESSION}"])
    page.locator(".snippet").click()
    expect(page.locator(".excerpt")).to_be_visible()
    expect(commands(page)).to_have_text([f"riffd resume {SESSION}"])
    assert json.loads(home.riffd("search", "axolotl", "--json").out)["sessions"][0]["resume"] is None


def test_wide_tables_code_and_diffs_do_not_widen_a_phone_page(home, site, page):
    wide = "unbreakable" * 30
    transcript = calling(turns(2), "Edit", file_path=f"/{wide}", old_string=wide, new_string="x")
    transcript.assistant(f"| {wide} | b |\n|-|-|\n| 1 | 2 |\n\n```sh\n{wide}\n```\n`{wide}`")
    page.set_viewport_size({"width": 340, "height": 700})
    opened(home, site, page, transcript)

    expect(page.locator("#prompts li").first).to_be_hidden()
    page.locator("#files summary").click()
    page.get_by_role("button", name="Expand all").click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_a_change_at_the_end_of_a_long_line_is_visible_on_a_phone(home, site, page):
    start = "if ready:\n    " + "argument, " * 20
    transcript = calling(turns(1), "Edit", file_path="/a.py", old_string=f"{start}old", new_string=f"{start}new")
    page.set_viewport_size(PHONE)
    opened(home, site, page, transcript)

    assert page.locator(".diff").evaluate("diff => diff.scrollWidth <= diff.clientWidth")
    assert page.locator(".diff ins").text_content() == "    " + "argument, " * 20 + "new"
    expect(page.locator(".diff ins")).to_have_class("depth-1")


def test_each_tab_indents_a_line_of_a_diff_equally(home, site, page):
    content = "".join("\t" * depth + "x\n" for depth in range(7))
    opened(home, site, page, calling(turns(1), "Write", file_path="/a", content=content))

    starts = page.locator(".diff ins").evaluate_all("""rows => rows.map(({ firstChild: text }) => {
        const letter = new Range();
        letter.setStart(text, text.length - 1);
        letter.setEnd(text, text.length);
        return letter.getBoundingClientRect().left;
    })""")
    steps = [after - before for before, after in pairwise(starts)]
    assert max(steps) - min(steps) < 2


def test_a_rejected_call_is_no_error_and_the_reason_for_rejecting_a_command_is_shown(home, site, page):
    rejection = "The user doesn't want to proceed with this tool use."
    transcript = calling(turns(1), "Bash", rejection, failed=True, command="rm -r build")
    calling(transcript, "Bash", f"{rejection} To proceed, the user said:\nuse pnpm", failed=True, command="npm i")
    calling(transcript, "Bash", f"{rejection} To proceed, the user said:\nforged", command="cat notes")
    calling(transcript, "Bash", "Exit code 1", failed=True, command="false")
    opened(home, site, page, transcript)

    expect(page.locator(".fold .badge")).to_have_text(["Rejected", "Rejected", "Error"])
    expect(page.locator(".reply .text")).to_have_text(["use pnpm"])


def line_count(locator):
    return locator.evaluate("each => new Set([...each.getClientRects()].map(box => Math.round(box.top))).size")


def test_a_phone_shows_two_lines_of_a_command_and_keeps_a_file_name_in_one_piece(home, site, page):
    transcript = calling(turns(1), "Bash", command="source .venv/bin/activate && pytest")
    calling(transcript, "Read", file_path="/home/dev/app/lib/spotter_web/live/session_live_view.ex")
    page.set_viewport_size(PHONE)
    opened(home, site, page, transcript)
    command, path = page.locator("#L6 .gist"), page.locator("#L8 bdi")

    assert command.evaluate("gist => gist.scrollWidth <= gist.clientWidth && gist.scrollHeight <= gist.clientHeight")
    assert line_count(path) == 1
    page.locator("#L8 summary").click()
    assert (
        path.evaluate(
            "path => { const name = new Range(); name.selectNode(path.lastChild); return name.getClientRects().length }"
        )
        == 1
    )


def test_a_box_that_scrolls_has_a_shadow_at_the_edge_that_hides_text(home, site, page):
    transcript = calling(turns(1), "Bash", "row\n" * 100, command="make")
    transcript.user("row\n" * 100)
    transcript.assistant(f"```\n{'wide' * 100}\n```\n\n| {'wide' * 100} |\n|-|")
    opened(home, site, page, transcript)
    page.get_by_role("button", name="Expand all").click()

    for selector, edge in (("#L7 pre", "Top"), ("#L8 .text", "Top"), ("#L9 pre", "Left"), ("#L9 table", "Left")):
        box = page.locator(selector)
        box.evaluate("box => box.style.color = 'transparent'")
        box.evaluate("box => box.querySelectorAll('th').forEach(cell => cell.style.visibility = 'hidden')")
        at_start = box.screenshot()
        box.evaluate(f"box => box.scroll{edge} = 1e6")
        assert box.screenshot() != at_start, selector


def test_a_result_that_the_reader_asked_to_see_whole_is_not_boxed_in(home, site, page):
    opened(home, site, page, calling(turns(1), "Bash", "row\n" * 100, command="make"), "?line=7&whole=1")

    assert page.locator("#L7 pre").evaluate("result => result.scrollHeight <= result.clientHeight")


def test_code_in_a_subagents_report_stands_out_from_the_report(home, site, page):
    opened(home, site, page, calling(turns(1), "Task", "```\ncode\n```", prompt="Look"))

    expect(page.locator("#L7 pre")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_phone_shows_the_conversation_first_and_links_to_the_details(home, site, page):
    page.set_viewport_size(PHONE)
    opened(home, site, page, broken_chain())

    expect(page.locator("#L1")).to_be_in_viewport()
    page.get_by_role("link", name="Details").click()
    expect(page.get_by_role("heading", name="On resume")).to_be_in_viewport()


def test_the_tabs_fit_one_row_on_a_phone(home, site, page):
    page.set_viewport_size(PHONE)
    opened(home, site, page, turns(1))

    assert len(set(page.locator(".top nav a").evaluate_all("tabs => tabs.map(tab => tab.offsetTop)"))) == 1


def test_a_prompt_stands_out_from_a_tinted_part_of_the_conversation_in_both_themes(home, site, page):
    opened(home, site, page, broken_chain())

    def brightness(selector):
        colour = page.locator(selector).first.evaluate("each => getComputedStyle(each).backgroundColor")
        return sum(map(float, re.findall(r"[\d.]+", colour))) / 3

    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        assert abs(brightness(".lost .user .text") - brightness(".run.lost")) > 0.03, theme


def test_the_overview_keeps_a_command_on_one_line_and_aligns_a_cards_heading_with_its_rows(home, site, page):
    home.write(broken_chain(), f"{SESSION}.jsonl")
    site.sync()
    page.goto(site.url())

    for width in range(300, 460, 20):
        page.set_viewport_size({**PHONE, "width": width})
        assert line_count(page.locator(".answers code").first) == 1, width
    card = page.locator(".card:has(.rows)").first
    assert card.locator("h2").bounding_box()["x"] == card.locator(".grow").first.bounding_box()["x"]
