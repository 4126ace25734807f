"""Damages riffd's own files between ordinary steps, and holds riffd to promise 7."""

import shutil
from contextlib import ExitStack, suppress
from functools import partial

import pytest
import zstandard
from anyio.from_thread import start_blocking_portal
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from riffd.base.errors import RiffdError
from riffd.storage.load_settings import load_settings
from tests.acting import FULL_SIZE, append, exported, undo
from tests.builder import Transcript
from tests.facade import open_service, perform
from tests.judging import records_in

names = st.sampled_from(["one", "two"])
PARTS = {
    "journal*.jsonl": "journal",
    "archive/*/[0-9].zst": "archive",
    "archive/*/patch-*": "archive",
    "archive/*/index.json": "archive",
    "archive/*/index*.json": "archive",
    "format*.json": "data folder",
}


def readable(path):
    """What a person gets out of a version with plain zstd."""
    with suppress(zstandard.ZstdError):
        return zstandard.ZstdDecompressor().stream_reader(path.read_bytes(), read_across_frames=True).read()
    return b""


class Records(RuleBasedStateMachine):
    def __init__(self, home, portal):
        super().__init__()
        for folder in (home.data, home.projects):
            shutil.rmtree(folder, ignore_errors=True)
        self.home, self.portal, self.stack = home, portal, ExitStack()
        self.writers = {name: Transcript(session=name) for name in ("one", "two")}
        self.archived = {name: set() for name in self.writers}
        self.earlier = {}
        self.restart()

    def path(self, name):
        return self.home.project / f"{name}.jsonl"

    def ask(self, operation, **arguments):
        return self.portal.call(perform, self.service, operation, arguments)

    @initialize()
    def begin_with_a_repair(self):
        for name in self.writers:
            self.go_on(name, is_broken=False)
        self.go_on("one", is_broken=True)

    @rule()
    def restart(self):
        self.stack.close()
        self.service = self.stack.enter_context(
            self.portal.wrap_async_context_manager(open_service(load_settings(), "command"))
        )

    def catch_up(self):
        before = {name: self.path(name).read_bytes() for name in self.writers if self.path(name).exists()}
        self.portal.call(self.service.catch_up)
        for name, data in before.items():
            self.archived[name] |= {data, self.path(name).read_bytes()}
        for path in (path for pattern in PARTS for path in self.home.data.glob(pattern)):
            self.earlier.setdefault(path, path.read_bytes())

    @rule(name=names, is_broken=st.booleans())
    def go_on(self, name, is_broken):
        writer = self.writers[name]
        number, writer.records = writer.last and writer.last["uuid"][:8], []
        self.home.project.mkdir(parents=True, exist_ok=True)
        append(self.path(name), writer.turn(number, **({"parent": "lost"} if is_broken else {})))
        self.catch_up()

    @rule(name=names, kept=st.sampled_from([None, 5]))
    def delete_or_cut(self, name, kept):
        if (path := self.path(name)).exists():
            path.write_bytes(b"".join(path.read_bytes().splitlines(True)[:kept])) if kept else path.unlink()

    @rule()
    def undo_the_last_repair(self):
        for repair in self.ask("repairs", limit=1)["repairs"]:
            self.portal.call(undo, self.service, repair["id"])

    @rule(
        pattern=st.sampled_from(list(PARTS)),
        harm=st.sampled_from(["flip", "cut", "empty", "delete", "roll back", "copy"]),
        choice=st.integers(0, 1 << 20),
        is_stopped=st.booleans(),
        verify=st.booleans(),
    )
    def damage(self, pattern, harm, choice, is_stopped, verify):
        if not (files := [path for path in sorted(self.home.data.glob(pattern)) if path.stat().st_size]):
            return
        path = files[choice % len(files)]
        data, position = path.read_bytes(), choice % path.stat().st_size
        damaged = {
            "flip": data[:position] + bytes([data[position] ^ 0x40]) + data[position + 1 :],
            "cut": data[: position // 2],
            "roll back": self.earlier.get(path, data),
            "copy": files[(choice + 1) % len(files)].read_bytes(),
        }.get(harm, b"")
        held = readable(path)
        if is_stopped:
            self.stack.close()
        path.unlink() if harm == "delete" else path.write_bytes(damaged)
        # What a crash leaves, and what changes no meaning, is no damage.
        if path.suffix == ".zst":
            is_damage = harm == "delete" or not readable(path).startswith(held)
        else:
            is_damage = harm in ("cut", "empty", "delete") or (harm == "flip" and path.name.startswith("journal"))
        owed = {name: self.with_an_intact_source(name) for name in self.writers}
        if is_stopped:
            self.restart()
        if verify:
            parts = {problem["part"] for problem in self.ask("verify")["problems"]}
            assert PARTS[pattern] in parts or not is_damage, path
            self.check_exports(owed)

    def with_an_intact_source(self, name):
        sources = [readable(path) for path in self.home.data.glob(f"archive/{name}.*/[0-9]*.zst")]
        self.archived[name] = {data for data in self.archived[name] if any(s.startswith(data) for s in sources)}
        on_disk = {self.path(name).read_bytes()} if self.path(name).exists() else set()
        return self.archived[name] | on_disk

    def check_exports(self, owed):
        self.catch_up()
        self.ask("verify")
        for name, wanted in owed.items():
            exports = []
            for session in (each for each in self.ask("sessions")["sessions"] if each["id"] == name):
                for version in session["versions"]:
                    with suppress(RiffdError):
                        exporting = partial(exported, self.service, session["path"], version=version["version"])
                        exports.append(self.portal.call(exporting))
            assert [len(data) for data in wanted if not any(each.startswith(data) for each in exports)] == []

    @invariant()
    def no_transcript_is_torn(self):
        for data in (path.read_bytes() for path in self.home.project.glob("*.jsonl")):
            assert len(records_in(data)) == data.count(b"\n")

    def teardown(self):
        with self.stack:
            self.check_exports({name: set(owed) for name, owed in self.archived.items()})


@pytest.mark.timeout(3600)
@pytest.mark.slow
def test_whatever_has_one_intact_source_is_exported_and_verify_names_the_damage(home):
    size = settings(max_examples=150 if FULL_SIZE else 8, stateful_step_count=20, phases=[Phase.generate])
    with start_blocking_portal() as portal:
        run_state_machine_as_test(lambda: Records(home, portal), settings=size)
