"""What every agent's transcripts have in common. It knows no agent, and does no I/O."""
