"""A read-only SurrealDB endpoint over WebSocket, for `riffd serve`."""
