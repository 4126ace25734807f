"""Each agent's calls, described as commands, edits, subagents and plans."""

import json

import pytest

from riffd.agents import AGENTS, agent_named
from riffd.transcript.actions import Command, Delegation, Edit, FileEdit, Plan, Replacement, Step
from riffd.transcript.records import Call

PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-old\n+new\n*** End Patch"
STRINGS, TEXTS = {"old_string": "old\n", "new_string": "new\n"}, {"oldText": "old\n", "newText": "new\n"}
EDIT = Edit([FileEdit("/app/a.py", "edit", [Replacement("old\n", "new\n")])])
WRITE = Edit([FileEdit("/app/a.py", "write", [Replacement("", "new\n")])])
STEPS = Plan(steps=[Step("Test", "completed")])
CALLS = [
    ("claude", "Bash", {"command": "ls", "description": "List"}, Command("ls", "List")),
    ("claude", "Edit", {"file_path": "/app/a.py", **STRINGS}, EDIT),
    ("claude", "MultiEdit", {"file_path": "a.py", "edits": [STRINGS]}, EDIT),
    ("claude", "Write", {"file_path": "a.py", "content": "new\n"}, WRITE),
    ("claude", "Agent", {"prompt": "Look", "description": "Scout"}, Delegation("Look", "Scout")),
    ("claude", "TodoWrite", {"todos": [{"content": "Test", "status": "completed"}]}, STEPS),
    ("claude", "ExitPlanMode", {"plan": "# Plan"}, Plan("# Plan")),
    ("claude", "Read", {"file_path": "a.py"}, None),
    ("codex", "exec_command", {"cmd": "ls"}, Command("ls")),
    ("codex", "shell", {"command": ["bash", "-lc", "ls | wc"]}, Command("ls | wc")),
    ("codex", "exec", 'const r = await tools.exec_command({"cmd": "ls"}); text(r.output);', Command("ls")),
    ("codex", "exec", "text(1 + 1)", Command("text(1 + 1)", language="javascript")),
    ("codex", "apply_patch", PATCH, EDIT),
    ("codex", "apply_patch", {"input": PATCH}, EDIT),
    ("codex", "shell", {"command": ["apply_patch", PATCH]}, EDIT),
    ("codex", "exec_command", {"cmd": f"apply_patch <<'EOF'\n{PATCH}\nEOF"}, EDIT),
    ("codex", "exec", f"await tools.apply_patch({json.dumps(PATCH)})", EDIT),
    ("codex", "exec", f"await tools.apply_patch(`{PATCH}`)", EDIT),
    ("codex", "spawn_agent", {"message": "Look", "task_name": "scout"}, Delegation("Look", "scout")),
    ("codex", "update_plan", {"plan": [{"step": "Test", "status": "completed"}]}, STEPS),
    ("gemini", "run_shell_command", {"command": "ls", "description": "List"}, Command("ls", "List")),
    ("gemini", "replace", {"file_path": "a.py", **STRINGS}, EDIT),
    ("gemini", "write_file", {"file_path": "a.py", "content": "new\n"}, WRITE),
    ("gemini", "invoke_agent", {"agent_name": "scout", "prompt": "Look"}, Delegation("Look", "scout")),
    ("gemini", "write_todos", {"todos": [{"description": "Test", "status": "completed"}]}, STEPS),
    ("pi", "bash", {"command": "ls"}, Command("ls")),
    ("pi", "edit", {"path": "a.py", "edits": [TEXTS]}, EDIT),
    ("pi", "edit", {"path": "@./a.py", **TEXTS}, EDIT),
    ("pi", "write", {"path": "a.py", "content": "new\n"}, WRITE),
]


def action_of(agent, name, arguments):
    return agent_named(agent).tools.action_of(Call("c1", name, arguments, ""), "/app")


@pytest.mark.parametrize(("agent", "name", "arguments", "expected"), CALLS)
def test_a_call_is_described(agent, name, arguments, expected):
    assert action_of(agent, name, arguments) == expected


def test_a_patch_may_add_move_and_delete_files():
    patch = (
        "*** Begin Patch\n*** Add File: new.py\n+one\n*** Update File: a.py\n*** Move to: b.py\n"
        "@@ def f():\n same\n-old\n+new\n@@\n+last\n*** End of File\n*** Delete File: gone.py\n*** End Patch\n"
    )

    assert action_of("codex", "apply_patch", patch).files == [
        FileEdit("/app/new.py", "write", [Replacement("", "one\n")]),
        FileEdit(
            "/app/a.py", "edit", [Replacement("same\nold\n", "same\nnew\n"), Replacement("", "last\n")], "/app/b.py"
        ),
        FileEdit("/app/gone.py", "delete", []),
    ]


@pytest.mark.parametrize("junk", [None, 7, [], [7], {"a": 7}])
def test_arguments_of_another_shape_are_not_described(junk):
    for agent, name, arguments, _ in CALLS:
        assert action_of(agent, name, junk) is None
        if isinstance(arguments, dict) and not isinstance(junk, list):
            assert action_of(agent, name, dict.fromkeys(arguments, junk)) is None


@pytest.mark.parametrize("line", [b"", b"{", b"[]", b'{"payload":7,"toolCalls":7}'])
def test_an_unreadable_line_names_no_subagent(line):
    for agent in AGENTS:
        assert agent.tools.subagent_started_by(Call("c1", "Agent", {}, ""), line, line) is None
        assert not any(agent.tools.subagent_names(line))
