import pytest

from riffd.storage.places import kind_of, original_of, owner_of
from riffd.storage.scope import Scope
from riffd.transcript.agent import FileKind

ID = "0a1b2c3d-1111-4222-8333-444455556666"
MAIN, AGENT = f"/w/p/{ID}.jsonl", f"/w/p/{ID}/subagents/agent-a1.jsonl"
CONFLICTS = [
    *(
        (f"/w/p/{ID}{ending}", MAIN)
        for ending in (
            ".sync-conflict-20260101-120000-ABCDEFG.jsonl",
            ".sync-conflict-20260101-120000-ABCDEFG.sync-conflict-20260102-120000-HIJKLMN.jsonl",
            " (Ann's conflicted copy 2026-01-01).jsonl",
            " (mac.local's conflicted copy 2026-01-01 (1)).jsonl",
            " (conflicted copy 2026-01-01 120000).jsonl",
            " (conflict #2_on_2026-01-01).jsonl",
            " (SFConflict ann@example.com 2026-01-01-12-00-00).jsonl",
            " [conflicted].jsonl",
            "_conflict-20260101-120000.jsonl",
            "_laptop_Jan-01-120000-2026_Conflict.jsonl",
            ".Conflict.jsonl",
            ".jsonl.conflict1",
            ".jsonl..path2",
            " (1).jsonl",
            " 2.jsonl",
            "-DESKTOP-4F2.jsonl",
        )
    ),
    (f"/w/p/{ID}/subagents/agent-a1.sync-conflict-20260101-120000-ABCDEFG.jsonl", AGENT),
    (f"/w/p/{ID} (conflicted copy 2026-01-01)/subagents/agent-a1.jsonl", AGENT),
    (f"/w/p/{ID}/subagents.Conflict/agent-a1.jsonl", AGENT),
    (f"/w/p (Selective Sync Conflict)/{ID}.jsonl", MAIN),
]
SPARES = [
    (f"/w/.stversions/p/{ID}~20260101-120000.jsonl", MAIN),
    (f"/w/.stversions/p/{ID}.jsonl", MAIN),
    (f"/w/.stversions/p/{ID}.sync-conflict-20260101-120000-ABCDEFG~20260102-120000.jsonl", MAIN),
    (f"/w/.stversions/p/{ID}/subagents/agent-a1~20260101-120000.jsonl", AGENT),
    (f"/w/.sync/Archive/p/{ID}.1.jsonl", MAIN),
    (f"/w/.zfs/snapshot/daily/p/{ID}.jsonl", MAIN),
    (f"/w/.Trash-1000/files/p/{ID}.jsonl", MAIN),
    (f"/w/p/.rsync-partial/{ID}.jsonl", MAIN),
    (f"/w/p/.~tmp~/{ID}.jsonl", MAIN),
    (f"/w/p/.{ID}.jsonl.Xy12Zq", MAIN),
    (f"/w/p/._{ID}.jsonl", MAIN),
    (f"/w/p/{ID}.jsonl.1a2b3c4d.partial", MAIN),
    (f"/w/.unison.p.0123abcd.unison.tmp/{ID}.jsonl", MAIN),
    (f"/w/p/{ID}/subagents/.syncthing.agent-a1.jsonl.tmp", AGENT),
]


@pytest.mark.parametrize(("path", "original"), CONFLICTS + SPARES)
def test_a_copy_leads_to_its_original(path, original):
    assert original_of(path) == original


@pytest.mark.parametrize("path", dict(CONFLICTS))
def test_a_conflict_copy_is_a_side_file_of_its_session(path):
    assert kind_of(path) is FileKind.SIDE_FILE
    assert owner_of(path) == MAIN


@pytest.mark.parametrize("path", dict(SPARES))
def test_old_versions_trash_and_unfinished_transfers_are_ignored(path):
    assert kind_of(path) is None


@pytest.mark.parametrize(
    "path",
    [
        MAIN,
        AGENT,
        "s.jsonl",
        "/w/-home-a-sync-conflict-tool/s.jsonl",
        "/Dropbox (Work)/p 2/run 2.jsonl",
        "/.sync/s.jsonl",
    ],
)
def test_an_ordinary_transcript_is_no_copy(path):
    assert original_of(path) is None
    assert kind_of(path) is FileKind.TRANSCRIPT


@pytest.mark.parametrize("folder", ["/w/.stversions", "/w/p (conflicted copy)"])
def test_a_folder_that_the_user_chose_is_theirs(folder):
    scope = Scope(["/w", folder])
    assert scope.kind_of(f"{folder}/s.jsonl") is FileKind.TRANSCRIPT
    assert scope.kind_of(f"{folder}/.stversions/s.jsonl") is None
