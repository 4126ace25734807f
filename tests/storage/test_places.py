import pytest

from riffd.storage.places import kind_of, owner_of
from riffd.storage.scope import Scope
from riffd.transcript.agent import FileKind
from tests.builder import SESSION


@pytest.mark.parametrize(
    ("path", "kind", "owner"),
    [
        ("/p/s.jsonl", FileKind.TRANSCRIPT, None),
        ("/p/s/subagents/agent-1.jsonl", FileKind.TRANSCRIPT, "/p/s.jsonl"),
        ("/p/s/subagents/workflows/run/agent-1.jsonl", FileKind.TRANSCRIPT, "/p/s.jsonl"),
        ("/p/s/subagents/agent-1.meta.json", FileKind.SIDE_FILE, "/p/s.jsonl"),
        ("/p/s/tool-results/output.jsonl", FileKind.SIDE_FILE, "/p/s.jsonl"),
        ("/p/s.orphaned-17-ab.jsonl", FileKind.SIDE_FILE, "/p/s.jsonl"),
        ("/p/s.jsonl.superseded-17", FileKind.SIDE_FILE, "/p/s.jsonl"),
        ("/subagents/projects/p/s.jsonl", FileKind.TRANSCRIPT, None),
        ("/p/memory/notes.md", FileKind.SIDE_FILE, None),
        ("/-p/memory/topics/log.jsonl", FileKind.SIDE_FILE, None),
        ("/memory/projects/p/s.jsonl", FileKind.TRANSCRIPT, None),
        ("/workflows/p/s.jsonl", FileKind.TRANSCRIPT, None),
        (f"/{SESSION}/tool-results/projects/p/s.jsonl", FileKind.TRANSCRIPT, None),
        ("/p/s/tool-results/pdf-1/page-1.jpg", FileKind.SIDE_FILE, "/p/s.jsonl"),
        ("/p/s/workflows/scripts/run.js", FileKind.SIDE_FILE, "/p/s.jsonl"),
        ("/p/s/subagents/workflows/run/journal.jsonl", FileKind.SIDE_FILE, "/p/s.jsonl"),
        (f"/p/{SESSION}/workflows/run/log.jsonl", FileKind.SIDE_FILE, f"/p/{SESSION}.jsonl"),
        (f"/c/file-history/{SESSION}/0a1b@v1", FileKind.SIDE_FILE, None),
        (f"/c/tasks/{SESSION}/1.json", FileKind.SIDE_FILE, None),
        ("/c/plans/calm-green-fox.md", FileKind.SIDE_FILE, None),
        (f"/-p/{SESSION}/session-memory/summary.md", FileKind.SIDE_FILE, f"/-p/{SESSION}.jsonl"),
        (f"/-p/{SESSION}/scratch/s.jsonl", FileKind.TRANSCRIPT, None),
        ("/p/notes.md", None, None),
        ("/p/.riffd-0123.old", None, None),
    ],
)
def test_a_file_is_known_by_its_place(path, kind, owner):
    assert kind_of(path) == kind
    assert owner_of(path) == owner


@pytest.mark.parametrize(
    "pattern", ["/home/dev/my.app", "/home/dev/*", "-home-dev-my-app", "*my-app*", "/w/-home-dev-my-app/"]
)
def test_a_project_is_excluded_by_its_directory_its_folder_or_a_pattern(pattern):
    scope = Scope(["/w"], [pattern])
    assert not scope.covers("/w/-home-dev-my-app/s.jsonl")
    assert scope.covers("/w/-srv-other/s.jsonl")


@pytest.mark.parametrize("folder", ["-home-dev-app-src", "-home-dev-app--claude-worktrees-x"])
def test_an_excluded_directory_covers_its_subfolders_and_worktrees(folder):
    scope = Scope(["/w"], ["/home/dev/app"])
    assert not scope.covers(f"/w/{folder}/s.jsonl")
    assert scope.covers("/w/-home-dev-apple/s.jsonl")
