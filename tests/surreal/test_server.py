from urllib.parse import quote

import pytest

from riffd.base.errors import RiffdError
from riffd.surreal.server import Server
from tests.acting import append, problems, query, repair_id
from tests.builder import broken_chain, line_of, turns
from tests.facade import perform
from tests.home import RIFFD, Home, wait_for
from tests.surreal.front import PASSWORD, TIMED_OUT_USER, USER
from tests.surreal.serving import only_front, only_real
from tests.surreal.test_schema import fill, variables_of
from tests.surreal.tls import tls_proxy

pytestmark = pytest.mark.slow

COUNTS = "[count(SELECT 1 FROM session), count(SELECT 1 FROM message), count(SELECT 1 FROM repair)]"


@pytest.fixture
def other_home(tmp_path):
    yield (other := Home(tmp_path))
    other.stop_everything()


def test_two_daemons_share_one_server_through_an_outage(home, other_home, server, monkeypatch):
    variables = {"RIFFD_DATABASE__URL": server.url.replace("//", f"//{USER}:{quote(PASSWORD)}@")}
    machines = {each: each.daemon(**variables) for each in (home, other_home)}

    def on_each(action):
        for each, daemon in machines.items():
            monkeypatch.setenv("XDG_DATA_HOME", each.environment["XDG_DATA_HOME"])
            action(each, daemon)

    on_each(lambda each, _: each.write(broken_chain(), "same-name.jsonl"))
    on_each(lambda _, daemon: daemon.wait_until(repairs=1))
    server.kill()
    on_each(lambda each, _: each.write(broken_chain(), "during-the-outage.jsonl"))
    on_each(lambda each, _: append(each.project / "same-name.jsonl", b"".join(map(line_of, turns(4).records[15:]))))
    on_each(lambda _, daemon: wait_for(lambda: (now := daemon.status())["repairs"] == 2 and now["database"]["error"]))
    shown, results = [], []
    on_each(lambda _, daemon: shown.append(f"{daemon.status()} {daemon.log}"))
    assert all(server.url in text and PASSWORD not in text for text in shown)
    server.start()
    on_each(lambda _, daemon: wait_for(lambda: daemon.status()["database"]["healthy"]))
    on_each(lambda _, daemon: results.append((daemon.ask("verify")["problems"], daemon.query(COUNTS))))
    assert results == [([], [4, 70, 4])] * 2
    machines[other_home].ask("rebuild")
    assert machines[other_home].query(COUNTS) == [4, 70, 4]


@pytest.mark.parametrize("credentials", [{"password": "wrong"}, {"username": ""}])
async def test_wrong_or_missing_credentials_are_named(start_service, server, credentials):
    with pytest.raises(RiffdError, match=r"refused the user name|[Nn]ot enough permissions|[Nn]ot allowed"):
        await query(await start_service(database={**server.settings, **credentials}), "SELECT * FROM session")


@only_front
async def test_a_sign_in_that_times_out_is_not_called_a_wrong_password(start_service, server):
    with pytest.raises(RiffdError, match=r"the sign-in did not finish: .* timeout"):
        await query(await start_service(database={**server.settings, "username": TIMED_OUT_USER}), "RETURN 1")


async def test_the_first_read_after_a_restart_of_the_server_succeeds(start_service, server):
    database = (await start_service(database=server.settings)).database
    for read in (database.select, database.run_user_query):
        await read("RETURN 1")
        server.kill()
        server.start()
        assert await read("RETURN 2") == 2


async def test_an_expired_session_signs_in_again(start_service, server):
    root = (await start_service(database=server.settings)).database
    await root.execute("DEFINE USER brief ON ROOT PASSWORD 'brief' ROLES OWNER DURATION FOR SESSION 1s")
    database = (await start_service(database={**server.settings, "username": "brief", "password": "brief"})).database
    while not database.losses:
        assert await database.select("SELECT * FROM repair") == []


async def test_another_major_version_is_refused_by_name(start_service, server, monkeypatch):
    real = Server.call

    async def call(self, method, *params, **options):
        return "surrealdb-4.1.0" if method == "version" else await real(self, method, *params, **options)

    monkeypatch.setattr(Server, "call", call)
    with pytest.raises(RiffdError, match=r"SurrealDB 4\.1\.0, and riffd needs version 3"):
        await query(await start_service(database=server.settings), "RETURN 1")


async def test_an_expired_token_ends_no_connection(start_service, server):
    root = (await start_service(database=server.settings)).database
    await root.execute("DEFINE USER brief ON ROOT PASSWORD 'brief' ROLES OWNER DURATION FOR TOKEN 1s")
    service = await start_service(database={**server.settings, "username": "brief", "password": "brief"})
    await service.database.execute("sleep(2500ms)")
    assert await query(service, "SELECT * FROM repair") == []
    assert service.database.losses == 0


@pytest.mark.parametrize("level", ["ROOT", "NAMESPACE", "DATABASE"])
async def test_an_editor_can_do_all_but_run_a_users_query(home, start_service, server, level):
    root = (await start_service(database=server.settings)).database
    await root.execute(f"DEFINE DATABASE new; USE DB new; DEFINE USER editor ON {level} PASSWORD 'e' ROLES EDITOR")
    service = await start_service(
        database={**server.settings, "database": "new", "username": "editor", "password": "e"}
    )
    fill(home)
    await service.catch_up()
    await perform(service, "rebuild", {})
    assert await problems(service) == []
    assert (await perform(service, "search", {"query": "long"}))["total"] == 1
    with pytest.raises(RiffdError, match="needs a user with the OWNER role"):
        await query(service, "RETURN 1")


async def test_a_user_who_can_only_view_is_told_that_nothing_is_stored(home, start_service, server):
    root = (await start_service(database=server.settings)).database
    await root.execute("DEFINE USER onlooker ON DATABASE PASSWORD 'o' ROLES VIEWER")
    service = await start_service(database={**server.settings, "username": "onlooker", "password": "o"})
    home.write(broken_chain())
    await service.catch_up()
    assert not await service.store.flush()
    assert "EDITOR" in service.store.problem


async def test_tls_through_a_proxy_needs_a_trusted_certificate(home, start_service, server, monkeypatch):
    async with tls_proxy(home.path, server.port) as (port, certificate):
        settings = {**server.settings, "url": f"wss://localhost:{port}"}
        with pytest.raises(RiffdError, match="certificate verify failed"):
            await query(await start_service(database=settings), "RETURN 1")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        service = await start_service(database=settings)
        await repair_id(service, home.write(broken_chain()))
        assert await query(service, COUNTS) == [1, 15, 1]
        await start_service(close=True)


@only_real
async def test_a_live_querys_notifications_are_no_answers(start_service, server):
    database = (await start_service(database=server.settings)).database
    await database.execute("DEFINE TABLE noisy; LIVE SELECT * FROM noisy")
    for number in range(20):
        assert await database.select("CREATE noisy RETURN NONE; RETURN $number", number=number) == number


def test_daemons_that_start_at_once_on_an_empty_server_store_everything(home, other_home, server):
    variables = variables_of(server.settings)
    for each in (home, other_home):
        for number in range(10):
            fill(each, f"shared-{number}")
    for process in [each.spawn([RIFFD, "run", "--once"], variables) for each in (home, other_home)]:
        assert process.wait(240) == 0
    counts = ", ".join(f"count(SELECT 1 FROM {table})" for table in ("session", "has_repair", "spawned", "project"))
    assert home.riffd("query", "--json", f"[{counts}]", **variables).json == [60, 20, 20, 1]
    assert other_home.riffd("verify", **variables).code == 0
