import anyio

from riffd.daemon import standalone
from riffd.storage.load_settings import load_settings
from tests.facade import open_service, request


async def test_requests_that_never_pause_still_let_a_daemon_start(monkeypatch):
    monkeypatch.setattr(standalone, "_LONGEST_USE_SECONDS", 0.1)
    held = standalone.Standalone()

    async def keep_asking():
        while True:
            await held.ask(request("repairs_page"))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(held.run)
        assert (await held.ask(request("repairs_page")))["repairs"] == []
        tasks.start_soon(keep_asking)
        async with open_service(load_settings(), "daemon") as service:
            assert (service.data.path / "lock").read_text().startswith("daemon")
            tasks.cancel_scope.cancel()


async def test_the_pulse_leaves_the_data_folder_alone(home):
    assert await standalone.Standalone().pulse() == "stopped"
    assert not home.data.exists()
