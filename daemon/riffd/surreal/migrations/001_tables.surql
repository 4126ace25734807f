-- docs/reference/database.md describes the tables. Rows are written whole by one writer, so no field is checked here.
DEFINE TABLE IF NOT EXISTS session SCHEMALESS;
DEFINE TABLE IF NOT EXISTS message SCHEMALESS;
DEFINE TABLE IF NOT EXISTS issue SCHEMALESS;
DEFINE TABLE IF NOT EXISTS repair SCHEMALESS;
DEFINE TABLE IF NOT EXISTS chunk SCHEMALESS;
DEFINE TABLE IF NOT EXISTS reread SCHEMALESS;
DEFINE TABLE IF NOT EXISTS duplicate SCHEMALESS;
DEFINE TABLE IF NOT EXISTS response SCHEMALESS;
DEFINE TABLE IF NOT EXISTS response_tally SCHEMALESS;

DEFINE EVENT IF NOT EXISTS append_only ON repair WHEN $event != "CREATE" THEN {
    THROW "the repair table is append-only"
}
