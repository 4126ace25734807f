"""Replaces what honestly differs between two runs. An id is named after what it stands for, so equal ids stay equal."""

import json
import re
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import PurePath

_CHARTED_DAYS = 14
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|\+00:00)?")
# Each is the end of the way down to a value, without the positions in lists.
_VARYING_FIELDS = (
    *("pid", "uptime_seconds", "bytes_read", "example_config", "key", "session/sync"),
    *("time_ago_seconds", "time_ago_human", "signature"),  # The hook's. A signature derives from the path.
    *("seconds_since_seen", "bytes_sent", "bytes_taken", "session_taken [^/]*/size"),  # A size includes paths.
    *("search_index/bytes", "database/bytes", "build"),
    *("read/session", "next/session"),  # Keys, in the answers of MCP tools.
    *("archive/bytes", "archive_bytes", "riffd_archive_bytes", "chunk/data"),  # Compressed.
    *("detection_latency/counts", "detection_latency/total_seconds", "riffd_detection_latency_seconds_[^/]*"),
)
_VARYING = re.compile(f".*/({'|'.join(_VARYING_FIELDS)})")
_VARYING_TEXT = {
    r"`<origin>`": "<origin>",  # SurrealDB quotes an id that starts with a digit.
    r"riffd-demo-\w+": "riffd-demo",
    r"settings\.json\.[\w.-]*\w": "settings.json.<backup>",
    r"\S*/(python[\d.]*|hook\.py)\b": r"<installed>/\1",
}
_VARYING_WORDING = {
    r"just now|\d+ ?[a-z]+( \d+ ?[a-z]+)? ago": "<ago>",
    r"pid \d+(, up [^,]+)?": "pid <pid>",
    r"\S*riffd\.example\.toml": "<installed>/riffd.example.toml",
    r'data-pulse="[^"]*"': 'data-pulse="<pulse>"',
    r"(/sessions/[\w-]+)\.[0-9a-f]{8}": r"\1.<key>",
    r">[^<>]*(<ago>)?</time>": "></time>",
    r"[\d.]+ \w+ in the archive</span>": "<compressed> in the archive</span>",
    r"(Archive +)[\d.]+ \w+": r"\1<compressed>",
    r"(?m)^(riffd_archive_bytes|riffd_detection_latency_seconds_\S+) .*": r"\1 <varies>",
    r"(?<=\S) {2,}": "  ",  # A column is as wide as the values that were replaced.
}


def _objects(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _objects(child)


def _short(path):
    return PurePath(path).stem.partition("-")[0]


def _names_of_ids(facts):
    names, repairs = {}, {}
    for each in _objects(facts):
        identifier = str(each.get("id"))
        if "origin" in each:
            names[each["origin"]] = "<origin>"
        if "is_this" in each:
            names[identifier] = f"<machine {each['host']}>"
        if "moved" in each and each.get("id"):
            names[identifier] = f"<move of {PurePath(each['old']).name}>"
        if "from" in each and "branch" in each:
            names[each["session"]] = "<copy>"
        if "event_id" in each and "line" in each:
            names[each["event_id"]] = f"<{each['stage']} duplicate at line {each['line']}>"
        if identifier.startswith("session:"):
            names[identifier.removeprefix("session:")] = f"<session {_short(each['path'])}>"
        elif identifier.startswith("issue:"):
            names[re.findall(r"\w+", identifier)[-1]] = f"<{each['rule']} at line {each['line']}>"
        elif "hash_before" in each and each["id"]:
            repairs[identifier.removeprefix("repair:")] = (datetime.fromisoformat(each["at"]), _short(each["path"]))
    numbers = Counter()
    for identifier, (_, session) in sorted(repairs.items(), key=lambda item: item[1]):
        numbers[session] += 1
        names[identifier] = f"<change {numbers[session]} of {session}>"
    return names


class Placeholders:
    def __init__(self, facts, home, version, began, *, has_fixed_input, names):
        """The demo dates its own sessions from today, so that all their times and hashes vary."""
        # Claude Code and pi each name a folder after the project's path.
        slugs = {re.sub(pattern, "-", str(home)): "<home as a name>" for pattern in ("[^A-Za-z0-9]", "/")}
        self._names = {str(home): "<home>", **slugs, **names, **_names_of_ids(facts)}
        self._version = re.compile(rf"(?<![\d.]){re.escape(version)}(?![\d.])")
        self._has_fixed_input = has_fixed_input
        self._run = (began - 60, time.time())  # Some times are given to the minute.

    def _time(self, match):
        moment = datetime.fromisoformat(match[0]).replace(tzinfo=UTC).timestamp()
        is_fixed = self._has_fixed_input and not self._run[0] <= moment <= self._run[1]
        return match[0] if is_fixed else "<time>" if match[0].endswith("Z") else "<time without Z>"

    def text(self, text):
        for actual, name in self._names.items():
            text = text.replace(actual, name)
        for pattern, name in _VARYING_TEXT.items():
            text = re.sub(pattern, name, text)
        return _TIME.sub(self._time, self._version.sub("<version>", text))

    def wording(self, text):
        text = self.text(text)
        for days in range(_CHARTED_DAYS):
            day = datetime.now(UTC).date() - timedelta(days)
            text = re.sub(rf"{day}(?![T ]\d\d:)", f"<today - {days}>", text)
        for pattern, name in _VARYING_WORDING.items():
            text = re.sub(pattern, name, text)
        return text

    def facts(self, value, way=""):
        is_hash = "/hash_" in way and not self._has_fixed_input
        if value is not None and (is_hash or _VARYING.fullmatch(way)):
            return f"<{'number' if isinstance(value, int | float) else type(value).__name__}>"
        if isinstance(value, dict):
            return {self.text(name): self.facts(each, f"{way}/{name}") for name, each in value.items()}
        if not isinstance(value, list):
            return self.text(value) if isinstance(value, str) else value
        items = [self.facts(each, way) for each in value]
        # The demo's daemon repairs its samples in the order in which it comes upon them.
        if re.fullmatch(r".*/tables/\w+|/riffd demo.*/repairs", way):
            return sorted(items, key=lambda row: row["id"])
        return _ties_by_name(items) if way.endswith("/by_session") else items


def _ties_by_name(rows):
    """Sessions with equal figures come in the order of their keys, which derive from the origin."""
    figures = [json.dumps([each for each in row.values() if not isinstance(each, str)]) for row in rows]
    places = [(figures.index(each), row["name"]) for each, row in zip(figures, rows, strict=True)]
    return [row for _, row in sorted(zip(places, rows, strict=True), key=lambda pair: pair[0])]
