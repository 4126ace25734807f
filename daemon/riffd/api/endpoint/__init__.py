"""`riffd serve`: a read-only front to the database that speaks SurrealDB's own protocol."""
