"""Results that changed on purpose since a release, each with its reason. A recording itself is never edited."""

import json
from pathlib import Path

from tests.compatibility.promise import Correction

RECORDINGS = Path(__file__).parent / "released"


def released(scene, release="021a846"):
    return json.loads((RECORDINGS / release / f"{scene}.json").read_bytes())


_TOO_LONG = "the session has carried on without that history, and it may no longer fit in the context"
_REWOUND = "the user may have gone back on purpose, and it would bring back what they withdrew"
_RULES = [
    *(
        Correction("interface", place, [_TOO_LONG], [_TOO_LONG, _REWOUND], "The fix revived a withdrawn first prompt.")
        for place in (
            "riffd rules --json/json/rules/broken-chain/unsafe_when",
            "riffd rules broken-chain --json/json/rules/0/unsafe_when",
        )
    ),
    Correction(
        "interface",
        "riffd rules --json/json/rules/dangling-compaction/severities",
        ["loses_history", "minor"],
        ["loses_history"],
        "Its minor case flagged compactions that lose nothing.",
    ),
]

_KEPT = "The repair of session 2da35ed0 deleted the text of its torn line 8, which is now kept as one more record."
_TORN = next(Path(__file__).parent.glob("samples/*/2da35ed0*")).read_text().splitlines()[7]
_FRAGMENT = json.dumps(
    {"type": "riffd-fragment", "riffd": {"made": "unreadable-line"}, "text": _TORN}, separators=(",", ":")
)
_GROWTH = len(_FRAGMENT) + 1
_SIZES = (5099, 5099 + _GROWTH)
_HASHES = (
    "f9796d0e504323ccea607bd706605305559f4698e74da2308180edb728c40c88",
    "730a61caffe73240012b1b99d9e83a7bce1460b5ae4c4d58ab518aef965bf992",
)


def _rows_with_the_fragment(scene, step):
    changes = [
        ("repair/0/hash_after", *_HASHES),
        ("repair/0/size_after", *_SIZES),
        ("session/1/size", *_SIZES),
        ("session/1/lines", 11, 12),
    ]
    for row, line, offset in ((11, 9, 3687), (12, 10, 4188), (14, 11, 4579)):
        ids = (f"message:['<session 2da35ed0>', {each}]" for each in (offset, offset + _GROWTH))
        changes += [(f"message/{row}/line", line, line + 1), (f"message/{row}/id", *ids)]
    return [Correction(scene, f"{step}/tables/{place}", was, now, _KEPT) for place, was, now in changes]


def _text_with_the_fragment():
    recording = released("with_a_daemon")
    export = "riffd export 2da35ed0 --from-database (with a daemon)"
    lines = recording[export]["lines"]
    shown = "riffd repairs <change 1 of 2da35ed0> --json (with a daemon)"
    diff = recording[shown]["json"]["repairs"][0]["diff"]
    # With as many lines on each side, a diff pairs them and leaves out the end that a pair shares.
    *start, removed, added = diff.replace("@@ -8,2 +9,1 @@", "@@ -8,2 +9,2 @@").split("\n")
    removed, added = (line[: line.index('"role":"') + 8] + "…" for line in (removed, added))
    return [
        Correction("with_a_daemon", f"{export}/lines", lines, [*lines[:8], _FRAGMENT, *lines[8:]], _KEPT),
        Correction(
            "with_a_daemon",
            f"{shown}/json/repairs/0/diff",
            diff,
            "\n".join([*start, removed, f"+{_FRAGMENT}", added]),
            _KEPT,
        ),
    ]


_FRAGMENTS = [
    *(
        Correction(scene, place, *values, _KEPT)
        for scene, place, values in (
            ("demo", "riffd demo --json/json/sessions/3/versions/1/size", _SIZES),
            ("without_a_daemon", "riffd sessions --versions --json/json/sessions/2/versions/1/size", _SIZES),
            ("without_a_daemon", "riffd status --json/json/latest_repairs/0/hash_after", _HASHES),
            ("without_a_daemon", "riffd repairs --json/json/repairs/0/hash_after", _HASHES),
            ("with_a_daemon", "riffd sessions --json (with a daemon)/json/sessions/3/versions/1/size", _SIZES),
            ("with_a_daemon", "riffd status --json (with a daemon)/json/latest_repairs/0/hash_after", _HASHES),
            ("with_a_daemon", "riffd repairs *--json (with a daemon)/json/repairs/0/hash_after", _HASHES),
            ("with_a_daemon", "riffd repairs --json (with a daemon) again/json/repairs/5/hash_after", _HASHES),
        )
    ),
    *_rows_with_the_fragment("without_a_daemon", "tables"),
    *_rows_with_the_fragment("with_a_daemon", "tables (with a daemon)"),
    *_text_with_the_fragment(),
]

_SEARCHES = [
    Correction("without_a_daemon", "riffd search index --json/json/total", 1, 2, "It missed a word in a tool call."),
    Correction("released_data", "riffd search USER_1 --json*/matches/0/1", 4, 6, "It marked only USER of USER_1."),
]

_NO_TEXT_ON_A_SERVER = [
    Correction(
        "sync_group", f"*riffd sync {command} *json/store_text", True, False, "It is off by default for a server."
    )
    for command in ("init", "join", "rekey")
]

_NO_MODEL = "Codex's responses were counted under no model."
_TALLY = released("four_agents", "041d2cb")["tables (with a daemon)"]["tables"]["response_tally"][4]["counts"]
_CODEX = [
    Correction(
        "interface",
        "riffd rules --json/json/rules/codex-lost-item/severities",
        ["loses_history"],
        ["loses_history", "minor"],
        "Torn reasoning was not reported.",
    ),
    Correction("four_agents", "tables (with a daemon)/tables/response/1[78]/model", "unknown", "gpt-5.5", _NO_MODEL),
    Correction(
        "four_agents",
        "tables (with a daemon)/tables/response_tally/4/counts",
        _TALLY,
        _TALLY.replace("unknown", "gpt-5.5"),
        _NO_MODEL,
    ),
]

_SCHEMA = [
    Correction(scene, place, 2, 3, "The schema has a third migration, which only adds.")
    for scene, place in {
        "four_agents": "tables (with a daemon)/tables/machine/0/schema",
        "released_data": "tables (with a daemon)/tables/machine/0/schema",
        "with_a_daemon": "tables (with a daemon)/tables/machine/0/schema",
        "without_a_daemon": "tables/tables/machine/0/schema",
    }.items()
]

CORRECTIONS = {"021a846": [*_SEARCHES, *_RULES, *_FRAGMENTS], "041d2cb": [*_NO_TEXT_ON_A_SERVER, *_CODEX, *_SCHEMA]}
"""By release."""
