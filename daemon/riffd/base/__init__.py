"""Errors, paths, settings, logs, durable writes, and platform differences."""
