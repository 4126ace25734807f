"""Codex CLI: a rollout is a list of records, and other files hold byte offsets into it."""
