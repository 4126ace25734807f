"""No agent's session is called healthy while the API refuses it, and the shared fixes work for every agent."""

import json
from contextlib import suppress
from random import Random

import pytest

from riffd.base.source import BytesSource
from riffd.editing.plan import all_fixes, plan_repair, safe_fixes
from tests.acting import append
from tests.agents import refused
from tests.agents.claude import stuck
from tests.agents.gemini import builder as gemini
from tests.agents.pi import builder as pi
from tests.agents.pi import model as pi_model
from tests.agents.refused import REPORTS, data_of, long_text, markers, png, refuse, reported, with_call
from tests.agents.subjects import SUBJECTS
from tests.home import FULL_SIZE
from tests.resume_kit import api_rules
from tests.resume_kit.gemini import api_rules as gemini_rules
from tests.resume_kit.gemini import model as gemini_model

AGENTS = ("claude", "codex", "gemini", "pi")
each_agent = pytest.mark.parametrize("agent", AGENTS)
newly_covered = pytest.mark.parametrize("agent", ["gemini", "pi"])
with_shared_media_fix = pytest.mark.parametrize("agent", ["codex", "gemini", "pi"])
OVERFLOW = "prompt is too long: 260000 tokens > 200000 maximum"


def issues_in(agent, data, **options):
    report = SUBJECTS[agent].inspector.read(source := BytesSource(data)).check(source, **options)
    assert report.failures == ()
    return report.issues


def rules_in(agent, data, **options):
    return [issue.rule.removeprefix(f"{agent}-") for issue in issues_in(agent, data, **options)]


def fixed(agent, data, choice=all_fixes):
    result = plan_repair(BytesSource(data), SUBJECTS[agent].inspector, choice).result
    return result.read(0, result.size)


def title_of(agent, data):
    return SUBJECTS[agent].inspector.read(source := BytesSource(data)).summarise(source).title


def ending_in(agent, error):
    """The error is logged just as it is given."""
    session = with_call(agent)
    if agent == "pi":
        session.response(stop="error", errorMessage=error)
    else:
        session.add("error", f"[API Error: {error}]")
    return session


def overflowed(agent, session):
    """Codex gets a second chance, since it compacts after the first error."""
    if agent == "codex":
        refuse(agent, session, OVERFLOW)
    return refuse(agent, session, OVERFLOW)


@pytest.mark.parametrize("name", REPORTS)
def test_a_reported_session_has_its_issue_and_none_after_the_repair(name):
    subject, data = reported(name)
    issues = {issue.rule: issue.fix for issue in issues_in(subject.name, data)}
    assert issues[REPORTS[name].rule] == REPORTS[name].fix
    assert not any("refused-request" in rule for rule in issues)
    repaired = fixed(subject.name, data, safe_fixes if REPORTS[name].fix == "safe" else all_fixes)
    assert issues_in(subject.name, repaired) == ()
    assert title_of(subject.name, repaired) == title_of(subject.name, data)


@newly_covered
@pytest.mark.parametrize(
    ("error", "quoted"),
    [
        ('400 {"type":"error","error":{"message":"no such thing"}}', "“no such thing”"),
        (json.dumps({"error": {"message": json.dumps({"error": {"code": 400, "message": "inner"}})}}), "“inner”"),
        ("Something new. (Status: INVALID_ARGUMENT)", "Something new."),
        ("got status: 400 Bad Request.", "Bad Request"),
        ("OpenAI API error (422): odd", "odd"),
        ("413 status code (no body)", "413"),
        ("Request contains an invalid argument.", "invalid argument"),
        ("Corrupted thought signature.", "thought signature"),
        ("400 \x1b[2Jtwo\nlines " + "x" * 5000, "\\x1b[2Jtwo lines"),
    ],
    ids=range(9),
)
def test_a_refusal_that_no_rule_knows_is_reported_with_its_text(agent, error, quoted):
    (issue,) = issues_in(agent, data_of(ending_in(agent, error)))
    assert issue.rule == f"{agent}-refused-request"
    assert quoted in issue.message
    assert len(issue.message) < 500


@newly_covered
@pytest.mark.parametrize(
    "error",
    [
        '429 {"error":{"message":"would exceed 400 requests"}}',
        '{"error":{"code":429,"message":"Resource has been exhausted","status":"RESOURCE_EXHAUSTED"}}',
        '{"error":{"code":400,"message":"API key not valid.","status":"INVALID_ARGUMENT"}}',
        '{"error":{"code":400,"message":"User location is not supported for the API use."}}',
        '400 {"error":{"type":"invalid_request_error","message":"Your credit balance is too low"}}',
        '400 {"error":{"type":"invalid_request_error","message":"You are out of extra usage."}}',
        '401 {"error":{"type":"invalid_request_error","message":"Sign in"}}',
        "You have hit your ChatGPT usage limit (plus plan).",
        "529 Overloaded",
        "Connection error.",
        "terminated",
    ],
    ids=range(11),
)
def test_limits_outages_and_errors_about_the_account_are_no_damage(agent, error):
    assert issues_in(agent, data_of(ending_in(agent, error))) == ()


@newly_covered
def test_a_refusal_is_over_once_the_model_answers(agent):
    (session := ending_in(agent, "400 odd")).turn(3)
    assert issues_in(agent, data_of(session)) == ()


def test_an_outage_after_a_refusal_does_not_hide_it():
    (log := ending_in("pi", "400 odd")).response(stop="error", errorMessage="529 Overloaded")
    (session := ending_in("gemini", "400 odd")).add("error", "[API Error: 503 Overloaded]")
    assert rules_in("pi", bytes(log)) == rules_in("gemini", session.data) == ["refused-request"]


def test_a_refusal_is_over_once_the_user_has_gone_back_or_compacted():
    branched = ending_in("pi", "400 odd")
    branched.leaf = branched.records[5]["id"]
    branched.prompt("USER_3")
    (compacted := ending_in("pi", "400 odd")).compaction(compacted.leaf)
    rewound = ending_in("gemini", "400 odd")
    rewound.rewind(next(each for each in rewound.messages.values() if each["content"] == [{"text": "USER_2"}]))
    assert issues_in("pi", bytes(branched)) == ()
    assert issues_in("pi", bytes(compacted)) == ()
    assert issues_in("gemini", rewound.data) == ()


@each_agent
def test_the_quick_check_of_a_live_session_notices_a_refusal_and_its_end(agent):
    session, checker = with_call(agent), SUBJECTS[agent].inspector.checker()
    checker.feed(healthy := data_of(session))
    assert checker.check(BytesSource(healthy), live=True).issues == ()
    checker.feed((data := refuse(agent, session, "Something new."))[len(healthy) :])
    assert len(checker.check(BytesSource(data), live=True, quick=True).issues) == 1
    session.turn(3)
    checker.feed(data_of(session)[len(data) :])
    assert checker.check(BytesSource(data_of(session)), live=True, quick=True).issues == ()


@pytest.mark.slow
def test_the_daemon_notices_a_refusal_long_before_the_session_is_quiet(home):
    sessions = {agent: with_call(agent) for agent in ("gemini", "pi")}
    paths = {agent: SUBJECTS[agent].place(home.path, data_of(session)) for agent, session in sessions.items()}
    for path in paths.values():
        path.touch()
    (daemon := home.daemon(RIFFD_QUIET_SECONDS=600)).wait_until(sessions=2)
    for agent, path in paths.items():
        append(path, refuse(agent, sessions[agent], "Something new.")[path.stat().st_size :])
    assert daemon.wait_until(issues_open=2)


def test_the_fix_of_a_known_fault_ends_its_refusal_and_a_later_one_is_reported():
    log = pi.turns(1)
    log.result("toolu_lost", "OUT_2")
    (issue,) = issues_in("pi", data := refuse("pi", log, "unexpected `tool_use_id` found"))
    assert issue.rule == "pi-orphan-result"
    assert "unexpected `tool_use_id` found" in issue.message
    assert issues_in("pi", repaired := fixed("pi", data, safe_fixes)) == ()
    assert rules_in("pi", repaired + refuse("pi", log, "Something new.")[len(data) :]) == ["refused-request"]


def with_the_mocks_error(agent, data):
    """Adds what the client logs when it resumes the damaged session. Returns None if the mock accepts it."""
    if agent == "gemini":
        broken = gemini_rules.violations({"contents": gemini_model.contents(data)})
        broken = [each for each in broken if each.rule not in ("unsigned_call", "no_contents", "invalid_part")]
        content = broken and f"[API Error: {broken[0].message} (Status: INVALID_ARGUMENT)]"
        return data + b"\n" + gemini.line_of({"id": "e", "type": "error", "content": content}) if broken else None
    with suppress(pi_model.CrashError, KeyError):
        if broken := api_rules.violations({"messages": pi_model.request(data)}):
            error = pi.Log().response(stop="error", tokens=0, errorMessage=f"400 {broken[0].message}")
            last = [*pi_model.entries(data)][-1]
            return data + b"\n" + pi.encoded([error | {"id": "eeeeeeee", "parentId": last["id"]}])
    return None


@newly_covered
def test_the_repair_of_any_planted_fault_also_ends_the_refusal_that_it_caused(agent):
    subject, tried = SUBJECTS[agent], 0
    for seed, fault in enumerate(subject.faults * (20 if FULL_SIZE else 4)):
        damaged = subject.plant(subject.healthy(random := Random(seed)), [fault], random)
        if damaged.planted and (data := with_the_mocks_error(agent, damaged.data)):
            tried += 1
            assert "refused-request" not in rules_in(agent, data), (seed, fault)
            assert "refused-request" not in rules_in(agent, fixed(agent, data)), (seed, fault)
    assert tried > 10


def test_a_cured_error_that_a_resume_removed_does_not_return_to_the_screen():
    subject, data = reported("gemini/invalid_image_in_result")
    checker = subject.inspector.read(BytesSource(fixed("gemini", data)))
    assert checker.log.errors
    assert checker.log.current.keys().isdisjoint(checker.log.errors)


class TestMedia:
    @each_agent
    def test_only_the_image_over_the_stated_dimensions_goes(self, agent):
        session = with_call(agent, images=[png(padding=900), wide := png(2400, 40), png(2000, 2000)])
        data = refuse(agent, session, "image dimensions exceed max allowed size for many-image requests: 2000 pixels")
        assert fixed(agent, data, safe_fixes) == data
        repaired = fixed(agent, data)
        sent = repaired[len(data) :] if agent == "gemini" else repaired
        assert wide.encode() not in sent
        assert png(2000, 2000).encode() in sent
        assert png(padding=900).encode() in sent
        assert issues_in(agent, repaired) == ()

    @with_shared_media_fix
    def test_images_are_healthy_until_they_are_refused(self, agent):
        assert issues_in(agent, data_of(with_call(agent, images=[refused.NOT_AN_IMAGE, png(9000)]))) == ()

    @with_shared_media_fix
    def test_an_error_without_a_reason_is_blamed_on_images_once_and_only_if_they_are_the_bulk(self, agent):
        assert rules_in(agent, refuse(agent, with_call(agent, images=[png()]), "Bad Request")) == ["refused-request"]
        session = with_call(agent, images=[png(side, padding=60_000) for side in range(1, 7)])
        (issue,) = issues_in(agent, data := refuse(agent, session, "Bad Request"))
        assert issue.fix_summary == "put a note in place of 3 blocks"
        again = fixed(agent, data) + refuse(agent, session, "Bad Request")[len(data) :]
        assert [rule for rule in rules_in(agent, again) if rule.startswith("refused")] == ["refused-request"]

    def test_the_oldest_images_go_first(self):
        data = refuse("pi", with_call("pi", images=[png(side, padding=60_000) for side in (1, 2)]), "request_too_large")
        assert png(1).encode() not in (repaired := fixed("pi", data))
        assert png(2).encode() in repaired

    def test_a_note_leaves_a_prompt_and_the_title_as_they_were(self):
        image = {"inlineData": {"mimeType": "image/png", "data": refused.NOT_AN_IMAGE}}
        (session := gemini.Session()).add("user", [image, {"text": "USER_1"}])
        (log := pi.Log()).message("user", [{"type": "image", "mimeType": "image/png", "data": "x"}, pi.text("USER_1")])
        for agent, each in (("gemini", session), ("pi", log)):
            repaired = fixed(agent, refuse(agent, each, "Provided image is not valid."))
            assert b"[riffd:" in repaired
            assert title_of(agent, repaired) == "USER_1"

    @pytest.mark.parametrize("is_old_format", [False, True])
    def test_an_image_inside_a_gemini_result_gives_way_to_a_note_beside_it(self, is_old_format):
        session = with_call("gemini")
        *_, response, result = session.messages.values()
        image = {"inlineData": {"mimeType": "image/png", "data": refused.NOT_AN_IMAGE}}
        result["content"][0]["functionResponse"]["parts"] = [image]
        session.write(response), session.write(result)
        refuse("gemini", session, "Provided image is not valid.")
        data = session.document if is_old_format else session.data
        assert SUBJECTS["gemini"].api_faults(data) == ["invalid_image"]
        repaired = fixed("gemini", data)
        assert SUBJECTS["gemini"].api_faults(repaired) == []
        assert '}}}, {"text": "[riffd:' in SUBJECTS["gemini"].sent(repaired)
        assert issues_in("gemini", repaired) == ()

    def test_gemini_is_not_stuck_once_it_has_taken_back_the_prompt_with_the_image(self):
        session = gemini.turns(1)
        session.rewind(session.add("user", [{"text": "USER_2"}, {"inlineData": {"mimeType": "image/png", "data": ""}}]))
        session.add("error", "[API Error: Provided image is not valid.]")
        assert issues_in("gemini", session.data) == ()

    @pytest.mark.parametrize(("image", "rules"), [(refused.NOT_AN_IMAGE, ["refused-media"]), (png(), [])])
    def test_a_failure_that_gemini_does_not_log_counts_only_after_a_broken_image(self, image, rules):
        (session := with_call("gemini", images=[image])).rewind(session.prompt("continue"))
        assert rules_in("gemini", session.data) == rules
        assert issues_in("gemini", fixed("gemini", session.data)) == ()


class TestSizes:
    @each_agent
    @pytest.mark.parametrize("place", ["output", "input"])
    def test_one_value_larger_than_the_context_is_shortened_at_both_ends(self, agent, place):
        large = long_text(1_000_000)
        session = with_call(agent, large) if place == "output" else with_call(agent, "", {"path": "a", "text": large})
        data = overflowed(agent, session)
        assert rules_in(agent, data) == ["too-long"]
        repaired = fixed(agent, data)
        assert issues_in(agent, repaired) == ()
        sent = SUBJECTS[agent].sent(repaired) if agent != "claude" else repaired.decode()
        assert len(sent) < 20_000
        assert {"USER_1", "DONE_1", "USER_2", "OUT_2", "OUT_3"} <= markers(sent)
        assert "riffd export" in sent

    @each_agent
    def test_a_prompt_that_is_too_long_is_left_to_a_conversion(self, agent):
        session = with_call(agent, long_text(5000))
        (session.user if agent == "claude" else session.prompt)(long_text(1_000_000))
        assert rules_in(agent, overflowed(agent, session)) == ["refused-request"]

    def test_a_full_context_is_no_issue_while_the_client_can_still_compact(self):
        assert issues_in("codex", refuse("codex", with_call("codex", long_text(9000)), OVERFLOW)) == ()
        data = refuse("pi", log := with_call("pi", long_text(1_000_000)), OVERFLOW)
        assert SUBJECTS["pi"].inspector.read(BytesSource(data)).awaits_client
        assert issues_in("pi", data, live=True) == ()
        assert rules_in("pi", refuse("pi", log, OVERFLOW), live=True) == ["too-long"]

    @pytest.mark.parametrize(("left", "rules"), [("-201,424", ["too-long"]), ("201,424", [])])
    def test_gemini_is_stuck_if_it_has_no_tokens_left_for_any_prompt(self, left, rules):
        notice = f"Sending this message (2 tokens) might exceed the context window limit ({left} tokens left)."
        (session := with_call("gemini", long_text(50_000))).add("info", notice)
        assert rules_in("gemini", session.data) == rules

    @each_agent
    def test_an_output_over_a_stated_limit_is_shortened(self, agent):
        error = "Invalid 'input[6].output': string too long. Expected a string with maximum length 20000, but got more"
        assert rules_in(agent, data := refuse(agent, with_call(agent, long_text(30_000)), error)) == ["oversized-value"]
        assert issues_in(agent, fixed(agent, data)) == ()
        assert rules_in(agent, refuse(agent, with_call(agent, long_text(15_000)), error)) == ["refused-request"]

    def test_a_limit_on_an_id_shortens_nothing(self):
        error = "Invalid 'input[6].name': string too long. Expected a string with maximum length 128, but got more"
        assert rules_in("codex", refuse("codex", with_call("codex", long_text(30_000)), error)) == ["refused-request"]

    def test_long_argument_names_stay_distinct_and_keep_their_values(self):
        session = with_call("codex", arguments={"x" * 300: "SAY_2", "x" * 301: {"y" * 300: "SAY_3"}})
        error = "Invalid property name in 'input[5].arguments': too long. Expected a string with maximum length 256"
        repaired = fixed("codex", refuse("codex", session, error))
        assert SUBJECTS["codex"].api_faults(repaired) == []
        assert {"SAY_2", "SAY_3"} <= markers(SUBJECTS["codex"].sent(repaired))


class TestSummaries:
    UNAVAILABLE = (
        "",
        "API Error: 529 Overloaded",
        "Summary unavailable due to context limits. Older messages were truncated.",
        "Context contained 12 messages (0 oversized). Summary unavailable due to size limits.",
        "(no summary available)",
    )
    REAL = ("SUMMARY_1", "Summary unavailable errors in the report page were traced to a cache, and fixed.")

    @pytest.mark.parametrize("summary", [*UNAVAILABLE, *REAL])
    def test_every_agent_knows_a_summary_that_says_nothing(self, summary):
        rules = ["failed-summary"] * (summary in self.UNAVAILABLE)
        assert rules_in("claude", bytes(stuck.failed_summary(summary))) == rules
        assert rules_in("codex", bytes(refused.codex_summarised_as(summary))) == rules
        assert rules_in("pi", bytes(refused.pi_summarised_as(summary))) == rules

    @pytest.mark.parametrize(
        ("summary", "fields", "is_failed"),
        [
            ("\n\n<read-files>\na.txt\n</read-files>", {}, True),
            (f"{UNAVAILABLE[2]}\n\n## Tool Failures\n- exec: failed", {"fromHook": True}, True),
            ("No prior history.\n\n---\n\n**Turn Context (split turn):**\n\n", {}, True),
            ("No prior history.\n\n---\n\n**Turn Context (split turn):**\n\nSUMMARY_1", {}, False),
            ("", {"fromHook": True}, False),
        ],
    )
    def test_what_pi_puts_around_a_summary_does_not_count(self, summary, fields, is_failed):
        assert bool(issues_in("pi", bytes(refused.pi_summarised_as(summary, **fields)))) is is_failed

    def test_failed_compactions_are_undone_back_to_the_last_good_one(self):
        log = refused.pi_summarised_as("SUMMARY_1")
        for number in (3, 4):
            log.compaction(log.turn(number)[0]["id"])["summary"] = ""
        sent = SUBJECTS["pi"].sent(fixed("pi", bytes(log)))
        assert "SUMMARY_1" in sent
        assert {marker for marker in markers(sent) if "USER" in marker} == {"USER_2", "USER_3", "USER_4"}

    def test_a_failed_summary_that_a_later_one_replaced_is_no_issue(self):
        (log := refused.pi_summarised_as("")).compaction(log.turn(3)[0]["id"])
        assert issues_in("pi", bytes(log)) == ()


def test_ciphertext_that_the_api_cannot_read_stays_in_the_file_and_is_not_sent():
    error = "messages.5.content.1: Invalid `encrypted_content` in `search_result` block"
    repaired = fixed("claude", refuse("claude", refused.claude_with_stale_search(), error), safe_fixes)
    messages = json.dumps([json.loads(line).get("message") for line in repaired.splitlines()[:-1]])
    assert "encrypted_" not in messages
    assert {"SAY_2", "OUT_2", "DONE_2"} <= markers(messages)
    assert repaired.count(b"encrypted_") == 3


def test_an_output_without_a_call_becomes_a_message_inside_a_compaction_too():
    history = [{"type": "function_call_output", "name": "automation_update", "output": "OUT_9"}]
    rollout = with_call("codex").compact(history)
    assert issues_in("codex", bytes(rollout)) == ()
    repaired = fixed("codex", refuse("codex", rollout, "input[0]: missing field `call_id`"), safe_fixes)
    assert "[riffd: automation_update wrote] OUT_9" in SUBJECTS["codex"].sent(repaired)
