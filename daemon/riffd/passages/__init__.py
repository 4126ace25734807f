"""Finds text that is said again. It knows no agent, and does no I/O."""
