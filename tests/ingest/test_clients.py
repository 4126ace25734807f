import shutil

import psutil

from riffd.base.processes import ClientProcesses, is_same_folder
from tests.home import wait_for


def start(home, name, *arguments):
    """A shell under another name, which waits in the folder `app`."""
    shutil.copy(shutil.which("sh"), home.path / name)
    (home.path / "app").mkdir(exist_ok=True)
    process = home.spawn([home.path / name, "-c", "kill -STOP $$", *arguments], cwd=home.path / "app")
    wait_for(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
    return process


def found(processes, project):
    live = processes.working_in(lambda directory: is_same_folder(directory, str(project)), fresh=True)
    return live and live.pid


def test_a_client_is_found_by_its_name_in_its_own_project_until_it_ends(home):
    processes, process = ClientProcesses("toy"), start(home, "toy")
    assert found(processes, home.path / "app") == process.pid
    assert found(processes, home.path) is None
    process.kill()
    assert wait_for(lambda: found(processes, home.path / "app") is None)


def test_a_client_is_found_by_the_script_that_node_runs(home):
    processes = ClientProcesses("toy", is_script=lambda argument: argument.endswith("/toy.js"))
    start(home, "nodejs", "/opt/server.js")
    start(home, "vi", "/opt/toy.js")
    assert found(processes, home.path / "app") is None
    process = start(home, "node", "/opt/toy.js")
    assert found(processes, home.path / "app") == process.pid


def test_a_project_that_was_recorded_through_a_symlink_is_the_same(home):
    process = start(home, "toy")
    (home.path / "link").symlink_to("app")
    assert found(ClientProcesses("toy"), home.path / "link") == process.pid
