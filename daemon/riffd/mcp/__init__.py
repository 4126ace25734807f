"""`riffd mcp`: the archive as read-only tools for an agent. It needs the extra `mcp`."""
