"""Warnings about rows on a database server that need a decision from the user."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from riffd.base.text import counted
from riffd.features.tables.erasure_marks import ErasureMark


def old_text_warnings(sessions: int, paths_without_source: Sequence[str]) -> Iterator[str]:
    if sessions:
        yield (
            f"The database server still holds conversation text of {counted(sessions, 'session')}, though riffd no "
            "longer sends it any by default. `store_text = true` under [database] keeps it and sends new text too. "
            "`riffd rebuild` removes it."
        )
    for path in paths_without_source:
        yield (
            f"The database server holds conversation text of {path}, which the archive does not have. "
            f"`riffd forget {shlex.quote(path)}` removes it."
        )


def missed_job_warnings(marks_by_path: Mapping[str, ErasureMark]) -> Iterator[str]:
    for path, mark in sorted(marks_by_path.items()):
        what, remedy = (
            ("was forgotten", f"`riffd forget {shlex.quote(path)}` erases it again")
            if mark.is_forget
            else ("had a secret redacted", "`riffd redact` with that secret removes it again")
        )
        yield (
            f"According to the database server, {path} {what}, and this data folder has no record of that, as after "
            f"a restore from a backup. Its rows are not stored. {remedy}."
        )
