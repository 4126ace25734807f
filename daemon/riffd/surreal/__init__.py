"""The only code that talks to SurrealDB: the engine, the connection and the schema."""
