"""Holds one recording to another: all that was there is still there, and anything may be added."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

ABSENT = "<absent>"
_PRIVATE = (*(f"tables*/tables/{name}" for name in ("meta", "prompt", "title")), "tables*/tables/session/*/sync")
# Where these hold several words they are for people, and any sentence will do.
_SENTENCES = {
    *("message", "reason", "action", "fix_summary", "risk_summary", "live_reason", "error", "notes"),
    *("advice", "documentation", "unsafe_when", "diff_error", "description", "notice"),
}
_OTHER_SENTENCES = ("riffd rules*/json/rules/*/title", "riffd rules*/json/rules/*/fix")
# Lists of what riffd offers. Every other list is a result, and keeps its length and order.
_GROWING = ("*/commands", "*/choices", "riffd rules --json/json/rules", "*/json/folders", "*/json/variables")
# The release searched prompts alone unless told otherwise. What it found must still be found.
_GROWING += ("riffd search index --json/json/sessions", "riffd search index --json/*/snippets")
# The releases sorted sessions by their files' last change, and the order is now that of their last messages.
_RESORTED = ("*riffd sessions *json/sessions", "riffd search USER_1 --json (with a daemon)/json/sessions")
# Recorded in the order of their ids as text, which one more line in a transcript can shuffle.
_MESSAGES = "tables*/tables/message"


@dataclass(frozen=True)
class Difference:
    place: str
    """The step's name, then the way down its JSON, joined by slashes."""
    released: object
    now: object


@dataclass(frozen=True)
class Correction:
    """A result that has changed on purpose since the release. `place` may hold `*`."""

    scene: str
    place: str
    released: object
    now: object
    reason: str

    def covers(self, difference):
        return _is_among(difference.place, [self.place]) and difference == Difference(
            difference.place, self.released, self.now
        )


def _is_among(place, patterns):
    return any(fnmatchcase(place, pattern) for pattern in patterns)


def _is_sentence(value, place):
    field = place.rstrip("/0123456789").rpartition("/")[2]
    return isinstance(value, str) and " " in value and (field in _SENTENCES or _is_among(place, _OTHER_SENTENCES))


def _by_name(items):
    return {item.get("name", item.get("path")) if isinstance(item, dict) else item: item for item in items}


def _paired(released, now):
    """Each message row, under the number of the released row with its uuid."""
    numbers = sorted(range(len(released)), key=lambda number: released[number]["uuid"])
    return dict(zip(numbers, sorted(now, key=lambda row: row.get("uuid", "")), strict=True))


def differences(released, now, place=""):
    if _is_among(place, _PRIVATE) or (_is_sentence(released, place) and _is_sentence(now, place)):
        return []
    if isinstance(released, list) and isinstance(now, list):
        if _is_among(place, _GROWING):
            released, now = _by_name(released), _by_name(now)
        elif len(released) == len(now):
            if _is_among(place, _RESORTED):
                order = {each["path"]: number for number, each in enumerate(released)}
                now = sorted(now, key=lambda each: order.get(each.get("path"), -1))
            now = _paired(released, now) if fnmatchcase(place, _MESSAGES) else dict(enumerate(now))
            released = dict(enumerate(released))
    if isinstance(released, dict) and isinstance(now, dict):
        return [
            difference
            for name, value in released.items()
            for difference in differences(value, now.get(name, ABSENT), f"{place}/{name}" if place else name)
        ]
    return [] if released == now and type(released) is type(now) else [Difference(place, released, now)]


def breaches(released, now, corrections):
    """A correction that covers nothing is one too, so that the list stays true."""
    found = differences(released, now)
    return [
        *(
            f"{each.place}: was {each.released!r}, is {each.now!r}"
            for each in found
            if not any(correction.covers(each) for correction in corrections)
        ),
        *(f"{each.place}: nothing needs this correction" for each in corrections if not any(map(each.covers, found))),
    ]
