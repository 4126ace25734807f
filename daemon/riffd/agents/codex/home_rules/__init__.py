"""The rules that check a rollout against the rest of its Codex home. Each takes a `HomeContext`."""
