"""Gemini CLI's sessions, which its client deletes by the date inside them."""

import os
import time

import pytest

from tests.acting import append
from tests.agents.gemini.builder import Session, turns
from tests.agents.gemini.sessions import days_since_update
from tests.agents.gemini.subject import SUBJECT
from tests.features.sync.machines import run


def sessions_of(machine):
    return sorted(machine.home.path.glob(".gemini/tmp/*/chats/*"))


def place_old(machine, data):
    os.utime(path := SUBJECT.place(machine.home.path, data, machine.project), (time.time() - 40 * 86400,) * 2)
    return path


@pytest.mark.parametrize("form", ["data", "document"])
async def test_an_old_session_gets_a_new_date_where_it_arrives_and_nowhere_else(a, b, form):
    path = place_old(a, data := getattr(turns(days_old=40), form))
    await run(a, b, a, b, a)
    (arrived,) = sessions_of(b)
    assert days_since_update(arrived) < 29.5
    assert (arrived.parents[1] / ".project_root").read_text() == str(b.project)
    assert path.read_bytes() == data


async def test_the_new_date_does_not_count_as_going_on(a, b):
    path = place_old(a, data := (session := turns(days_old=40)).data)
    await run(a, b, a, b)
    append(path, session.turn(4).data[len(data) :])
    await run(a, b, a, b)
    (arrived,) = sessions_of(b)
    assert b"DONE_4" in arrived.read_bytes()
    assert days_since_update(arrived) < 29.5
    assert sessions_of(a) == [path]


async def test_an_empty_twin_does_not_travel(a, b):
    path = SUBJECT.place(a.home.path, turns().data, a.project)
    SUBJECT.place(a.home.path, Session().data, a.project, path.name.replace("T00-00", "T00-05"))
    await a.start(mode="observe")
    await run(a, b)
    assert [each.name for each in sessions_of(b)] == [path.name]
