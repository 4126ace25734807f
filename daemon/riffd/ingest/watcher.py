"""File events for the watched folders. They are only hints: a sweep finds whatever they miss."""

import errno
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from riffd.base.errors import describe

# Without this filter riffd's own reads would wake it.
_WANTED: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileAttribEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]
_AT_LIMIT = "polled, because the inotify limit is reached (raise fs.inotify.max_user_watches or max_user_instances)"


@dataclass(slots=True)
class WatchedFolder:
    path: str
    state: str = "not there yet"
    is_polled: bool = False
    watch: ObservedWatch | None = None
    inode: int | None = None


class Watcher(events.FileSystemEventHandler):
    """Calls both callbacks from another thread. After `on_invalidate`, any file may have changed."""

    def __init__(
        self, folders: Iterable[str], on_change: Callable[[str], None], on_invalidate: Callable[[], None]
    ) -> None:
        self.folders = [WatchedFolder(path) for path in folders]
        self._on_change = on_change
        self._on_invalidate = on_invalidate
        self._observer = Observer()
        self._warnings = _WarningHandler(self._poll_everything)

    def __enter__(self) -> "Watcher":
        # When the limit is hit after the start, watchdog only logs a warning.
        logging.getLogger("watchdog").addHandler(self._warnings)
        self._observer.start()
        self.refresh()
        return self

    def __exit__(self, *exc_info: object) -> None:
        logging.getLogger("watchdog").removeHandler(self._warnings)
        self._observer.stop()
        self._observer.join()

    @property
    def needs_polling(self) -> bool:
        return any(folder.is_polled for folder in self.folders)

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        if event.is_directory:
            self._on_invalidate()
        else:
            for path in filter(None, (event.dest_path, event.src_path)):
                self._on_change(os.fsdecode(path))

    def watch_only(self, paths: Sequence[str]) -> None:
        known = {folder.path: folder for folder in self.folders}
        for path in known.keys() - set(paths):
            self._rewatch(known[path], None)
        self.folders = [known.get(path) or WatchedFolder(path) for path in paths]

    def refresh(self) -> None:
        """Watch folders that have appeared or been replaced. A watch dies silently with its folder."""
        alive = {emitter.watch for emitter in self._observer.emitters if emitter.is_alive()}
        for folder in self.folders:
            try:
                inode = os.stat(folder.path).st_ino
            except OSError:
                inode = None
            if inode != folder.inode or (folder.watch is not None and folder.watch not in alive):
                self._rewatch(folder, inode)
                self._on_invalidate()

    def _rewatch(self, folder: WatchedFolder, inode: int | None) -> None:
        if folder.watch is not None:
            self._observer.unschedule(folder.watch)
        folder.inode, folder.watch, folder.is_polled, folder.state = inode, None, False, "not there yet"
        if inode is None:
            return
        try:
            folder.watch = self._observer.schedule(self, folder.path, recursive=True, event_filter=_WANTED)
            folder.state = "watched"
        except OSError as error:
            at_limit = error.errno in (errno.ENOSPC, errno.EMFILE)
            folder.is_polled, folder.state = True, _AT_LIMIT if at_limit else f"polled ({describe(error)})"

    def _poll_everything(self) -> None:
        for folder in self.folders:
            if folder.watch is not None:
                folder.is_polled, folder.state = True, _AT_LIMIT


class _WarningHandler(logging.Handler):
    def __init__(self, on_limit: Callable[[], None]) -> None:
        super().__init__(logging.WARNING)
        self._on_limit = on_limit

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith("Unable to watch"):
            self._on_limit()
