import errno
import logging
import shutil
from functools import partial
from types import SimpleNamespace

import pytest
from watchdog.events import EventsLostEvent
from watchdog.observers.api import BaseObserver

from riffd.ingest.watcher import Watcher
from tests.home import wait_for


@pytest.fixture
def seen():
    return SimpleNamespace(changes=[], doubts=[])


def watching(folder, seen):
    return Watcher([str(folder)], seen.changes.append, lambda: seen.doubts.append(True))


def test_a_folder_that_appears_later_or_is_made_again_is_watched(tmp_path, seen):
    def is_noticed(watcher, path):
        watcher.refresh()
        path.write_text("x")
        return str(path) in seen.changes

    folder = tmp_path / "projects"
    with watching(folder, seen) as watcher:
        assert watcher.folders[0].state == "not there yet"
        for name in ("first.jsonl", "second.jsonl"):
            folder.mkdir()
            wait_for(partial(is_noticed, watcher, folder / name))
            shutil.rmtree(folder)


def test_lost_events_ask_for_a_sweep(tmp_path, seen):
    with watching(tmp_path, seen) as watcher:
        seen.doubts.clear()
        watcher.dispatch(EventsLostEvent(str(tmp_path), is_directory=True))
        assert seen.doubts


def test_at_the_watch_limit_a_folder_is_polled(tmp_path, seen, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr(BaseObserver, "schedule", refuse)
    with watching(tmp_path, seen) as watcher:
        assert watcher.needs_polling
        assert "max_user_watches" in watcher.folders[0].state


def test_a_limit_that_is_hit_later_also_starts_polling(tmp_path, seen):
    with watching(tmp_path, seen) as watcher:
        assert not watcher.needs_polling
        logging.getLogger("watchdog.observers.inotify").warning("Unable to watch %r: %s", "/new", "limit reached")
        assert watcher.needs_polling
