"""The command line and the dashboard choose the same sessions, by the times of their messages."""

from datetime import UTC, datetime, timedelta

import pytest

from riffd.transcript.times import parse_user_time
from tests.builder import Transcript
from tests.facade import perform
from tests.features.search.asking import caught_up, ids

DAY = 86400


def on_days(*days, **common):
    """The builder's day 0 is 2026-03-01."""
    transcript = Transcript(**common)
    for day in days:
        transcript.user("walrus", at=day * DAY)
        transcript.assistant("Done.", at=day * DAY + 5)
    return transcript


def copy_home(home):
    """Every file was written just now, in the opposite order of its messages."""
    home.write(on_days(0, 10, cwd="/work/shop"), "long.jsonl", age=20)
    home.write(on_days(20, cwd="/work/shop/api"), "late.jsonl", age=30)
    home.write(on_days(2, cwd="/work/shopping"), "early.jsonl", age=10)


async def test_lists_and_searches_filter_alike(home, start_service):
    copy_home(home)
    service = await caught_up(start_service)
    for filters, expected in [
        ({}, ["late", "long", "early"]),
        ({"since": "2026-03-05"}, ["late", "long"]),
        ({"until": "2026-03-05"}, ["long", "early"]),
        ({"since": "2026-03-08", "until": "2026-03-15"}, ["long"]),
        ({"since": "1h"}, []),
        ({"project": "/work/shop"}, ["late", "long"]),
        ({"project": "API"}, ["late"]),
    ]:
        for operation in ("sessions", "sessions_page"):
            assert [each["id"] for each in (await perform(service, operation, filters))["sessions"]] == expected
        on_page = (await perform(service, "sessions_page", {"query": "walrus", **filters}))["sessions"]
        assert {each["id"] for each in on_page} == set(await ids(service, "walrus", **filters)) == set(expected)
    projects = (await perform(service, "sessions_page", {}))["projects"]
    assert projects == [("/work/shop", 2), ("/work/shop/api", 1), ("/work/shopping", 1)]


async def test_the_age_is_that_of_the_last_message_whatever_happens_to_the_file(home, start_service):
    (opened := on_days(1)).node("system", at=30 * DAY, subtype="informational", content="Resumed")
    home.write(opened, "opened.jsonl", age=10)
    emptied = home.write(on_days(1), "emptied.jsonl", age=10)
    home.write(on_days(40_000), "future.jsonl", age=5000)
    service = await caught_up(start_service, mode="observe")
    emptied.write_bytes(b"")
    await service.catch_up()

    listed = {each["id"]: each for each in (await perform(service, "sessions", {}))["sessions"]}

    assert listed["opened"]["last_message_at"] == "2026-03-02T09:00:05.000Z"
    assert listed["emptied"]["last_message_at"] == "2026-03-02T09:00:05.000Z"
    assert listed["future"]["last_message_at"] == listed["future"]["modified_at"]


def test_the_sessions_command_filters(home):
    copy_home(home)
    home.riffd("run", "--once")

    shown = home.riffd("sessions", "--project", "/work/shop", "--since", "2026-03-15", "--until", "1s").out

    [_, row] = shown.splitlines()
    assert row.startswith("late")
    assert " d ago" in row
    assert home.riffd("sessions", "--until", "2020-01-01").out == "No session matches --until 2020-01-01.\n"
    assert "'soon' is no time" in home.riffd("sessions", "--since", "soon").err


@pytest.mark.parametrize(("typed", "days"), [("1mo", 30), ("2 months ago", 60), ("1y", 365), ("3 days", 3), ("1m", 0)])
def test_months_and_years_are_times(typed, days):
    assert abs(datetime.now(UTC) - parse_user_time(typed) - timedelta(days)) < timedelta(minutes=2)
