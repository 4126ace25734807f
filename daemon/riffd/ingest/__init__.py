"""Watches the agents' folders, and checks and archives each file as it grows."""
