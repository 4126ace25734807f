"""Earlier releases named a Gemini CLI session by eight characters of its id, in notes, keys and archive entries."""

from contextlib import contextmanager
from unittest import mock

import pytest
from msgspec.structs import replace

from riffd.features.sync.resolver import AddressResolver
from tests.features.sync.agents import Chat, files_of, project
from tests.features.sync.machines import run
from tests.features.sync.test_whole_ids import IDS, archived_words, forget, listed, restart


@contextmanager
def short_addresses():
    address_of = AddressResolver.address_of

    def shortened(resolver, entry):
        return replace(address_of(resolver, entry), conversation=f"gemini:chats/{entry.session_id[:8]}")

    with mock.patch.object(AddressResolver, "address_of", shortened):
        yield


def drop_whole_ids(machine):
    state, catalog = machine.service.sync.member.state, machine.service.catalog
    for key, file in list(state.files.items()):
        state.files.drop(key)
        state.files.put(f"gemini:chats/{catalog.at(file.path).session_id[:8]} {file.address.name}", file)
    state.commit()
    for entry in catalog.entries.values():
        super(type(catalog), catalog).save(replace(entry, whole_id=""))


@pytest.mark.parametrize("ids", IDS)
async def test_an_old_note_is_told_from_a_session_here_that_has_its_file_name(a, b, ids):
    login, cart = (Chat("gemini", each).say(word) for each, word in zip(IDS[ids], ("LOGIN", "CART"), strict=True))
    path, own = login.save(a, a.project), cart.save(b, b.project)
    before = own.read_bytes()
    for word in ("AGAIN", "LATER"):
        login.go_on(path, word)
        with short_addresses():
            await run(a)
        await run(b)
    assert await listed(b) == sorted(IDS[ids])
    assert sorted(each.read_bytes() for each in files_of(b, "gemini")) == sorted([before, path.read_bytes()])


@pytest.mark.parametrize("is_on_disk", [True, False])
@pytest.mark.parametrize("ids", IDS)
async def test_an_upgraded_machine_keeps_its_histories(group, a, b, ids, is_on_disk):
    login, cart = (Chat("gemini", each).say(word) for each, word in zip(IDS[ids], ("LOGIN", "CART"), strict=True))
    login_path, cart_path = login.save(a, a.project), cart.save(a, project(a, "shop"), 5)
    project(b, "shop")
    with short_addresses():
        await run(a, b)
        if not is_on_disk:
            login_path.unlink()
            await run(a)
    drop_whole_ids(a)
    drop_whole_ids(b)
    pieces = await group.engine.rows("sync_piece")
    await restart(a, b)
    await run(a, b)
    assert await group.engine.rows("sync_piece") == pieces
    await forget(a, login.id)
    cart.go_on(cart_path, "LATER")
    await run(a, b)
    assert archived_words(a) == archived_words(b) == {"CART", "LATER"}
