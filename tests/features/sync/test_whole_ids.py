"""Sessions whose ids start alike, or whose names are not unique, are separate conversations."""

import shutil
from types import SimpleNamespace

import pytest

from riffd.base.errors import RiffdError
from riffd.storage.journal import now
from riffd.storage.tombstones import ForgetTarget, Forgotten
from riffd.transcript import agent
from tests.acting import fix
from tests.features.sync.agents import Chat, files_of, project
from tests.features.sync.machines import run

pytestmark = pytest.mark.slow

IDS = {
    "names": ("feature-login", "feature-cart"),
    "uuids": ("290a418e-0000-4000-8000-000000000001", "290a418e-0000-4000-8000-000000000002"),
}
PLACES = {"one project": ("app", 5), "two projects": ("shop", 5), "one file name": ("shop", 0)}


@pytest.fixture(params=[(ids, place) for ids in IDS for place in PLACES], ids=", ".join)
def pair(request, a):
    """Two Gemini CLI sessions on A whose ids share eight characters."""
    (login_id, cart_id), (folder, minute) = IDS[request.param[0]], PLACES[request.param[1]]
    login, cart = Chat("gemini", login_id).say("LOGIN"), Chat("gemini", cart_id).say("CART")
    paths = {"login_path": login.save(a, a.project), "cart_path": cart.save(a, project(a, folder), minute)}
    return SimpleNamespace(login=login, cart=cart, **paths)


async def restart(*machines):
    """As a new process, which knows only what is stored."""
    agent.WHOLE_IDS.clear()
    agent.SYNC_LABELS.clear()
    for machine in machines:
        await machine.start()


async def listed(machine):
    return sorted(each["id"] for each in (await machine.ask("sessions"))["sessions"])


async def forget(machine, session):
    await machine.ask("forget", session=str(session), cwd="/")


def archived_words(machine):
    return {word for word in ("LOGIN", "CART", "LATER") if word.encode() in machine.archived()}


@pytest.mark.parametrize("is_on_disk", [True, False])
async def test_both_are_listed_and_found_and_only_the_named_one_is_forgotten(a, pair, is_on_disk):
    await run(a)
    if not is_on_disk:
        pair.login_path.unlink()
        pair.cart_path.unlink()
        await run(a)
    await restart(a)
    assert await listed(a) == sorted([pair.login.id, pair.cart.id])
    assert (await a.ask("session_location", session=pair.cart.id, cwd="/"))["path"] == str(pair.cart_path)
    with pytest.raises(RiffdError, match="matches 2 sessions"):
        await forget(a, pair.login.id[:8])
    await forget(a, pair.login.id)
    await restart(a)
    Chat("gemini", f"{pair.login.id[:-1]}9").say("LATER").save(a, a.project, 9)
    await run(a)
    assert archived_words(a) == {"CART", "LATER"}


async def test_a_lift_names_one_of_two_forgotten_sessions(a, pair):
    await run(a)
    await forget(a, pair.login_path)
    await forget(a, pair.cart_path)
    await restart(a)
    await a.ask("lift", session=pair.cart.id, cwd="/")
    assert archived_words(a) == {"CART"}


async def test_a_copy_of_the_forgotten_session_stays_out(a, pair):
    await run(a)
    await forget(a, pair.login.id)
    folder = project(a, "copied")
    pair.login.write(pair.login.path_in(a, folder), folder, pair.login_path.read_bytes())
    pair.login_path.unlink()
    await restart(a)
    await run(a)
    assert archived_words(a) == {"CART"}


@pytest.mark.parametrize("has_projects", [True, False])
async def test_both_are_synced_and_a_forget_that_arrives_erases_one(a, b, pair, has_projects):
    project(b, "shop") if has_projects else b.lose_project()
    hidden = a.home.path / "hidden"

    async def run_b():
        folders = [folder for folder in (a.project, a.home.path / "shop") if folder.exists()]
        hidden.mkdir(exist_ok=True)
        moved = [folder.rename(hidden / folder.name) for folder in folders]
        await run(b)
        for folder, back in zip(moved, folders, strict=True):
            folder.rename(back)

    await run(a)
    await run_b()
    assert await listed(b) == sorted([pair.login.id, pair.cart.id])
    await restart(a, b)
    await forget(a, pair.login.id)
    pair.cart.go_on(pair.cart_path, "LATER")
    await run(a)
    await run_b()
    assert archived_words(b) == {"CART", "LATER"}
    assert len(files_of(b, "gemini")) == 2 * has_projects


@pytest.mark.parametrize("ids", IDS)
async def test_two_machines_may_use_one_file_name_for_different_sessions(a, b, ids):
    login, cart = (Chat("gemini", each).say(word) for each, word in zip(IDS[ids], ("LOGIN", "CART"), strict=True))
    login_path, _ = login.save(a, a.project), cart.save(b, b.project)
    await run(a, b, a)
    await restart(a, b)
    (arrived,) = (path for path in files_of(b, "gemini") if b"LOGIN" in path.read_bytes())
    login.go_on(arrived, "LATER")
    await run(b, a, b)
    assert await listed(a) == await listed(b) == sorted(IDS[ids])
    assert b"LATER" in login_path.read_bytes()
    await forget(a, login.id)
    await run(a, b)
    assert archived_words(a) == archived_words(b) == {"CART"}


async def test_a_later_session_may_have_the_path_of_a_forgotten_one(a):
    Chat("gemini", "feature-login").say("LOGIN").save(a, a.project)
    await run(a)
    await forget(a, "feature-login")
    Chat("gemini", "feature-cart").say("CART").save(a, a.project)
    await run(a)
    assert archived_words(a) == {"CART"}


async def test_side_files_go_with_the_session_whose_whole_id_they_name(a):
    for minute, (each, word) in enumerate(zip(IDS["uuids"], ("LOGIN", "CART"), strict=True)):
        path = Chat("gemini", each).say("HELLO").save(a, a.project, minute)
        a.write(path.parents[1] / f"tool-outputs/session-{each}/1.txt", word)
    await run(a)
    await forget(a, IDS["uuids"][0])
    await run(a)
    assert archived_words(a) == {"CART"}


@pytest.mark.parametrize("is_moved", [False, True])
async def test_a_forget_of_an_earlier_release_covers_only_its_own_session(a, pair, is_moved):
    paths = (str(pair.login_path), str(pair.cart_path))
    a.service.journal.record(Forgotten(now(), paths[0], (), paths))
    if is_moved:
        folder = project(a, "moved")
        pair.login.write(pair.login.path_in(a, folder), folder, pair.login_path.read_bytes())
        pair.login_path.unlink()
    await restart(a)
    await run(a)
    # With its file gone, nothing tells the session from a twin or a copy whose name has the same start of a UUID.
    is_alike = pair.cart_path.parent == pair.login_path.parent or pair.cart_path.name == pair.login_path.name
    assert archived_words(a) == (set() if is_moved and is_alike and pair.cart.id in IDS["uuids"] else {"CART"})


async def test_a_lost_header_does_not_get_the_id_of_the_session_beside_it(a):
    login = Chat("gemini", "feature-login").say("LOGIN").save(a, a.project)
    cart = Chat("gemini", "feature-cart").say("CART").save(a, a.project, 5)
    a.write(login.parents[1] / "logs.json", '[{"sessionId": "feature-login"}, {"sessionId": "feature-cart"}]')
    cart.write_bytes(cart.read_bytes().partition(b"\n")[2])
    await fix(a.service, cart, force=True)
    await run(a)
    assert await listed(a) == ["feature-cart", "feature-login"]


async def test_a_session_whose_header_is_repaired_later_is_synced_once(a, b):
    chat = Chat("gemini").say("LOGIN")
    path = chat.write(chat.path_in(a, a.project), a.project, chat.save(a, a.project).read_bytes().partition(b"\n")[2])
    await run(await a.start(mode="observe"), b)
    await fix(a.service, path, force=True)
    await run(a, b, a)
    assert [each.read_bytes() for each in files_of(b, "gemini")] == [path.read_bytes()]
    assert files_of(a, "gemini") == [path]


def namesakes(machine, agent):
    words = {"app": "LOGIN", "shop": "CART"}
    return [Chat(agent, "notes").say(word).save(machine, project(machine, name)) for name, word in words.items()]


@pytest.mark.parametrize("agent", ["claude", "gemini", "pi"])
class TestAChosenNameInTwoProjects:
    async def test_the_other_is_still_archived_after_the_forgotten_one_is_deleted(self, a, agent):
        login, cart = namesakes(a, agent)
        await run(a)
        await forget(a, login)
        login.unlink()
        await run(a)
        assert archived_words(a) == {"CART"}
        assert not a.service.journal.is_forgotten(str(cart))

    async def test_the_forgotten_one_stays_out_after_it_has_moved(self, a, agent):
        login, _ = namesakes(a, agent)
        await run(a)
        await forget(a, login)
        chat, folder = Chat(agent, "notes"), project(a, "moved")
        chat.write(chat.path_in(a, folder), folder, login.read_bytes())
        shutil.rmtree(login.parent)
        await run(a)
        assert archived_words(a) == {"CART"}

    @pytest.mark.parametrize("forgetter", ["the writer", "the receiver"])
    async def test_a_forget_names_the_same_one_on_the_other_machine(self, a, b, agent, forgetter):
        namesakes(a, agent)
        project(b, "shop")
        await run(a, b)
        here, there = (a, b) if forgetter == "the writer" else (b, a)
        path, expected = (str(Chat(agent, "notes").path_in(each, each.project)) for each in (here, there))
        address = here.service.sync.member.resolver.address_for(ForgetTarget.at(here.service.catalog, path))
        assert there.service.sync.member.resolver.target_of(address).path == expected
        await forget(here, path)
        await run(here, there)
        assert archived_words(there) == {"CART"}


@pytest.mark.parametrize("ids", IDS)
async def test_a_later_session_may_have_the_path_of_an_archived_one(a, b, ids):
    for each, word in zip(IDS[ids], ("LOGIN", "CART"), strict=True):
        Chat("gemini", each).say(word).save(a, a.project)
        await run(a, b)
    assert await listed(a) == await listed(b) == sorted(IDS[ids])
    await forget(a, IDS[ids][0])
    await run(a, b)
    assert archived_words(a) == archived_words(b) == {"CART"}


async def test_an_empty_file_of_another_session_is_set_aside_if_it_dooms_a_healthy_one(a):
    path = Chat("gemini", IDS["uuids"][0]).say("LOGIN").save(a, a.project)
    await run(a)
    Chat("gemini", IDS["uuids"][1]).save(a, a.project, 5)
    await run(a, a)
    assert files_of(a, "gemini") == [path]
