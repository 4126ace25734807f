"""Moves archived versions between one person's machines, sealed, through a SurrealDB server."""
