"""`make lint` checks the layers. These tests check what its contracts cannot."""

import graphlib
import re
import subprocess
import sys

import grimp
import pytest

from riffd.cli.main import riffd
from riffd.storage.data_folder import FORMATS
from riffd.surreal.schema import MIGRATIONS
from tests.builder import broken_chain, turns

_LISTING_MODULES = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from riffd.__main__ import main
main()
"""


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside functions and for type checking count too."""
    graph = grimp.build_graph("riffd", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(graph.modules)


def imported_by(home, *command):
    process = home.spawn(
        [sys.executable, "-c", _LISTING_MODULES, *command], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    printed, modules = process.communicate()
    assert printed
    return set(modules.split())


@pytest.mark.parametrize("command", [["status"], ["sessions"], ["search", "USER_1"]], ids=" ".join)
def test_a_command_without_a_daemon_imports_at_most_100_modules(home, command):
    home.write(turns())
    home.write(broken_chain())
    home.riffd("run", "--once")
    home.riffd("search", "USER_1")
    (home.scan_for_secrets().data / "secrets").mkdir()
    modules = {name for name in imported_by(home, *command) if name.split(".")[0] == "riffd"}
    assert "riffd.storage.catalog" in modules
    assert len(modules) <= 100


def test_the_help_imports_no_command(home):
    assert [name for name in imported_by(home, "--help") if name.endswith((".commands", ".requests", "agents"))] == []


def test_the_help_says_of_each_command_what_the_command_says(home):
    listed = dict(re.findall(r"^  ([a-z]+)  +(.+)$", home.riffd("--help").out, re.M))
    assert listed == {name: riffd.get_command(None, name).get_short_help_str(200) for name in riffd.list_commands(None)}


def test_the_schemas_format_version_counts_its_migrations():
    assert FORMATS["schema"] == len(MIGRATIONS)
