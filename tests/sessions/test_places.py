import pytest

from riffd.sessions.places import kind_of, owner_of
from riffd.sessions.scope import Scope
from riffd.transcript.agent import Kind


@pytest.mark.parametrize(
    ("path", "kind", "owner"),
    [
        ("/p/s.jsonl", Kind.TRANSCRIPT, None),
        ("/p/s/subagents/agent-1.jsonl", Kind.TRANSCRIPT, "/p/s.jsonl"),
        ("/p/s/subagents/workflows/run/agent-1.jsonl", Kind.TRANSCRIPT, "/p/s.jsonl"),
        ("/p/s/subagents/agent-1.meta.json", Kind.SIDE_FILE, "/p/s.jsonl"),
        ("/p/s/tool-results/output.jsonl", Kind.SIDE_FILE, "/p/s.jsonl"),
        ("/p/s.orphaned-17-ab.jsonl", Kind.SIDE_FILE, "/p/s.jsonl"),
        ("/p/s.jsonl.superseded-17", Kind.SIDE_FILE, "/p/s.jsonl"),
        ("/subagents/projects/p/s.jsonl", Kind.TRANSCRIPT, None),
        ("/p/memory/notes.md", None, None),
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
