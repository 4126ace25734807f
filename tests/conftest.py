import os
import shutil
import subprocess
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from loguru import logger

from riffd.storage.load_settings import load_settings
from tests.facade import open_service
from tests.home import Home
from tests.resume_kit.isolate import is_isolated
from tests.resume_kit.resume import VERSIONS, client_path

pytest_plugins = ["tests.surreal.serving"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_KEPT_VARIABLES = ("PATH", "RESUME_KIT_ISOLATED", "PYTEST_", "TEST_")


def pytest_sessionstart():
    if any("sqlite_home" in path.read_text() for path in Path("/etc/codex").glob("*.toml") if os.access(path, os.R_OK)):
        pytest.exit("/etc/codex sets sqlite_home, so the tests could reach Codex's real databases; use a container")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("client"):
        if not (shutil.which("node") and all(client_path(version).exists() for version in VERSIONS)):
            pytest.skip("the real clients are not installed; `make test-clients` installs them and runs this")
        if not is_isolated():
            pytest.skip("a real client runs only in a private network; `make test-clients` runs this in one")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test gets an empty home and environment, so that none can reach a real agent's files."""
    home = Home(tmp_path_factory.mktemp("home"))
    for name in list(os.environ):
        if not name.startswith(_KEPT_VARIABLES):
            monkeypatch.delenv(name)
    for name, value in home.environment.items():
        monkeypatch.setenv(name, value)
    yield home
    home.stop_everything()


@pytest.fixture
def log():
    """What riffd logs in this process, as `LEVEL message`."""
    lines = []
    handler = logger.add(lambda line: lines.append(line.strip()), format="{level} {message}")
    yield lines
    logger.remove(handler)


@pytest.fixture
async def start_service():
    """Opens the service in this process, with the real engine. A second call closes the first, like a restart."""
    async with AsyncExitStack() as stack:

        async def start(*, close=False, **settings):
            await stack.aclose()
            if close:
                return None
            return await stack.enter_async_context(open_service(load_settings(**settings), "command"))

        yield start


@pytest.fixture
def small_disk(home):
    """Mounts a small file system on a folder, and returns a function that fills it up to `free` bytes."""
    mounted = []

    def mount(folder, size="8m"):
        folder.mkdir(parents=True, exist_ok=True)
        if subprocess.run(
            ["mount", "-t", "tmpfs", "-o", f"size={size}", "none", folder], capture_output=True
        ).returncode:
            pytest.skip("filling a real disk needs the right to mount a tmpfs")
        mounted.append(folder)

        def fill(free=0):
            with pytest.raises(OSError, match="No space"), (folder / "filler").open("ab", buffering=0) as filler:  # noqa: PT012
                while True:
                    filler.write(bytes(4096))
            os.truncate(folder / "filler", (folder / "filler").stat().st_size - free)
            return folder / "filler"

        return fill

    yield mount
    home.stop_everything()
    for folder in mounted:
        subprocess.run(["umount", "--lazy", folder], check=True)
