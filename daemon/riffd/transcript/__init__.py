"""What every agent's transcripts have in common. This package is independent of any agent, and does no I/O."""
