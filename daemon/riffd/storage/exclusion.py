"""The one answer to "is this excluded?", for every agent and for every kind of file.

A session is excluded by the working directory in its records, and by the repository that this directory is in. The
name of its project folder counts only if no record explains that name.
"""

import glob
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

import msgspec

from riffd.agents import agent_of
from riffd.base import durable
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.source import BytesSource, Source, lines
from riffd.storage.entry import Entry
from riffd.storage.exclude_rules import ExcludeRule
from riffd.storage.places import conversation_of, kind_of, original_of, owner_of
from riffd.storage.repositories import Checkout, checkouts_near, checkouts_of
from riffd.transcript.agent import Agent, FileKind, Inspector
from riffd.transcript.reading import reader_of
from riffd.transcript.summary import NO_SUMMARY, Summary

if TYPE_CHECKING:
    from riffd.storage.catalog import Catalog

_LINES_TRIED = 100
_NEIGHBOURS_TRIED = 50
_CACHE_SECONDS = 60
_UNDECIDED_SECONDS = 30
"""A client may write a prompt just before the first record that names the working directory."""


class Exclusion:
    """`spellings` gives the paths by which a file is reached through the watched folders' symlinks."""

    def __init__(
        self, entries: Iterable[str], spellings: Callable[[str], Iterable[str]], catalog: "Catalog | None"
    ) -> None:
        self.rules = list(map(ExcludeRule, dict.fromkeys(entries)))
        self._spellings, self._catalog = spellings, catalog
        self._first_directories: dict[str, str] = {}
        self._by_directory: dict[str, list[ExcludeRule]] = {}
        self._by_folder: dict[str, list[str]] = {}
        self._suspects: dict[str, list[Checkout] | None] = {}
        self._examined: set[tuple[object, ...]] = set()
        self._first_summaries: dict[str, Summary] = {}
        self._cached_at = time.monotonic()
        self._checkouts: dict[str, list[Checkout]] = {}
        """The excluded worktrees and clones that have been seen, which stay excluded after they are deleted."""
        self._file = catalog and catalog.folder.with_name("excluded-checkouts.json")
        if self._file and self.rules:
            with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
                self._checkouts = msgspec.json.decode(self._file.read_bytes(), type=dict[str, list[Checkout]])
        self._saved = dict(self._checkouts)

    def save(self) -> None:
        """Only the process that owns the data folder may call this."""
        if self._file and self._checkouts != self._saved:
            with suppress(OSError, UnicodeEncodeError):  # The next call tries again.
                durable.write_durably(self._file, [msgspec.json.encode(checkouts := dict(self._checkouts))])
                self._saved = checkouts

    def excludes(self, path: str, project: str | None = None) -> bool:
        """`project` is the working directory of a file that is about to be put at this path."""
        return bool(self.rules) and (any(self.rules_for(path, project)) or self._is_undecided(path))

    def excludes_directory(self, directory: str) -> bool:
        return bool(self.rules and self._rules_for_directory(directory))

    def excludes_checkout(self, checkout: Checkout, *, has_place: bool) -> bool:
        """Whether another machine's folder is in an excluded repository.

        A clone that merely lies in an excluded folder may be a spare one. It counts only if the folder has no other
        place on this machine.
        """
        if any(rule.covers_checkout(checkout) for rule in self.rules):
            return True
        clones = (clone for rule in self.rules if not has_place for clone in rule.clones)
        return any(self.excludes_directory(c.top + checkout.inside) for c in clones if c.is_same_repository(checkout))

    def rules_for(self, path: str, project: str | None = None) -> Iterator[ExcludeRule]:
        """The entries of `exclude` that cover a file, whether it is on the disk or in the archive."""
        if time.monotonic() - self._cached_at > _CACHE_SECONDS:
            self._by_directory, self._by_folder, self._cached_at = {}, {}, time.monotonic()
            self._suspects, self._examined = {}, set()
        agent, entry = agent_of(path), self._entry_at(path)
        paths = [path, *(entry.former_paths if entry else ())]
        yield from (
            r for each in paths for spelling in self._spellings(each) for r in self.rules if r.matches_path(spelling)
        )
        if (
            agent.projects.project_folder_of(original_of(path) or path) is None
        ):  # Only the sessions that use the file can decide.
            for user in self._catalog.users_of(conversation_of(path)) if self._catalog else ():
                yield from self.rules_for(user.path)
            return
        directories = [*filter(None, [project]), *self._directories_of(path)]
        yield from (rule for directory in directories for rule in self._rules_for_directory(directory))
        for each in filter(agent.projects.has_project_folder, paths):
            yield from self._rules_for_folder(agent, each, directories)

    def _entry_at(self, path: str) -> Entry | None:
        return self._catalog.at(path) if self._catalog else None

    def _rules_for_directory(self, directory: str) -> list[ExcludeRule]:
        if (rules := self._by_directory.get(directory)) is None:
            checkouts = list(checkouts_of(directory)) if directory.startswith("/") else []
            if not os.path.isdir(directory):
                checkouts += self._checkouts.get(directory, [])
            rules = [rule for rule in self.rules if rule.matches_directory(directory, checkouts)]
            if rules and not all(rule.matches_directory(directory, ()) for rule in rules):
                self._checkouts[directory] = list(dict.fromkeys(checkouts))
            self._by_directory[directory] = rules
        return rules

    def _rules_for_folder(self, agent: Agent, path: str, directories: list[str]) -> list[ExcludeRule]:
        """Decide by the project folder's name.

        A project's memory has no records, and a session may have been copied into a project folder by hand.
        """
        spellings = list(self._spellings(path))
        guessed = [rule for rule in self.rules if any(map(rule.may_match_folder, spellings))]
        if directories and not guessed:
            return []
        names = {os.path.basename(agent.projects.project_folder_of(each) or "") for each in spellings}
        if any(agent.projects.project_folder_for(directory) in names for directory in directories):
            return []
        named = [
            each for each in self._directories_beside(agent, path) if agent.projects.project_folder_for(each) in names
        ]
        return [rule for directory in named for rule in self._rules_for_directory(directory)] if named else guessed

    def _directories_of(self, path: str) -> list[str]:
        """Return the current and the first working directory of the file's session."""
        entry = self._entry_at(path)
        found = []
        for each in dict.fromkeys([path, entry.owner if entry else owner_of(path) or path]):
            known = self._entry_at(each)
            found.append(current := known.summary.project if known else None)
            if not (known and known.summary.project) or known.former_paths:
                found.append(self._first_directory(each))
            if directory := current or found[-1]:
                self._examine_deleted(directory, each, known)
        return list(filter(None, found))

    def _examine_deleted(self, directory: str, path: str, entry: Entry | None) -> None:
        """Exclude a deleted working directory if one of its sessions shows that it was in an excluded repository."""
        if (suspects := self._suspects_for(directory)) is None or self._rules_for_directory(directory):
            return
        seen, summary = (entry.checkout, entry.summary) if entry else (None, NO_SUMMARY)
        if suspects and not summary.project:
            summary = self._first_summary(path)
        if (evidence := (directory, seen, summary.branch, summary.remote)) in self._examined:
            return
        found = [seen] if seen else []
        if not (seen and seen.top):
            found += filter(None, (clone.former_worktree(directory, summary) for clone in suspects))
        if found and any(rule.matches_directory(directory, found) for rule in self.rules):
            self._checkouts[directory] = list(dict.fromkeys([*self._checkouts.get(directory, []), *found]))
            self._by_directory.pop(directory, None)
        self._examined.add(evidence)

    def _suspects_for(self, directory: str) -> list[Checkout] | None:
        """Return the excluded clones of which a deleted directory may have been a worktree, or None if it exists."""
        if directory not in (known := self._suspects):
            suspects = None
            if directory.startswith("/") and not os.path.isdir(directory):
                near = (each for each in checkouts_near(directory) if self.excludes_directory(each.top))
                suspects = [*(clone for rule in self.rules for clone in rule.clones), *near]
            known[directory] = suspects
        return known[directory]

    def _first_summary(self, path: str) -> Summary:
        """Summarise the start of a transcript that has no entry, for the branch and the remote that it names."""
        if path not in self._first_summaries and kind_of(path) is FileKind.TRANSCRIPT:
            with suppress(OSError, RiffdError), open_file(path) as file:
                start = BytesSource(b"".join(line for _, line in islice(lines(file), _LINES_TRIED)))
                if (summary := Inspector(agent_of(path), ()).read(start).summarise(start)).project:
                    self._first_summaries[path] = Summary(branch=summary.branch, remote=summary.remote)
        return self._first_summaries.get(path, NO_SUMMARY)

    def _directories_beside(self, agent: Agent, path: str) -> list[str]:
        folder = agent.projects.project_folder_of(path) or ""
        if not (found := self._by_folder.get(folder)):
            neighbours = islice(glob.iglob(f"{glob.escape(folder)}/*.jsonl"), _NEIGHBOURS_TRIED)
            found = self._by_folder[folder] = [*{each for other in neighbours for each in self._directories_of(other)}]
        users = self._catalog.users_of(conversation_of(path)) if self._catalog else ()
        return [*{*found, *filter(None, (agent.projects.project_at(path), *(user.summary.project for user in users)))}]

    def _first_directory(self, path: str) -> str | None:
        if path not in self._first_directories and kind_of(path) is FileKind.TRANSCRIPT:
            with suppress(OSError, RiffdError):
                if directory := agent_of(path).projects.project_at(path) or self._read_first_directory(path):
                    self._first_directories[path] = directory
        return self._first_directories.get(path)

    def _read_first_directory(self, path: str) -> str | None:
        entry = self._entry_at(path)
        if self._catalog and entry and entry.best_version:
            with self._catalog.open(entry, entry.best_version) as stored:
                if directory := _first_directory_in(agent_of(path), stored):
                    return directory
        with open_file(path) as file:
            return _first_directory_in(agent_of(path), file)

    def _is_undecided(self, path: str) -> bool:
        """A new transcript waits briefly for the record that tells whether it is excluded."""
        if self._entry_at(path) or kind_of(path) is not FileKind.TRANSCRIPT:
            return False
        with suppress(OSError):
            return 0 <= time.time() - os.stat(path).st_mtime < _UNDECIDED_SECONDS and not self._directories_of(path)
        return False


def _first_directory_in(agent: Agent, source: Source) -> str | None:
    read = reader_of(agent.records)
    reads = (each for n, (at, line) in enumerate(islice(lines(source), _LINES_TRIED), 1) for each in read(line, at, n))
    return next((each.record.directory for each in reads if each.record.directory), None)
