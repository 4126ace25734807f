-- Types, comments, relations and functions. A riffd that knows only schema 1 may still be writing to this database, so
-- every row of its making passes these types, and events make the relations for its rows too. The tables stay
-- SCHEMALESS, so that a later release can add a field in the same way.
--
-- A new index lacks the rows that other machines write before its definition commits. So an index is never defined
-- with OVERWRITE: if two machines migrate at once, the slower would replace an index that the faster already uses.

DEFINE TABLE OVERWRITE meta SCHEMALESS COMMENT "Internal: revision is this schema, and version the oldest that may write to it";

DEFINE TABLE OVERWRITE machine SCHEMALESS COMMENT "One row per data folder that writes here. Its key is the origin";
DEFINE FIELD OVERWRITE origin ON machine TYPE string COMMENT "The id of its data folder, as in session and repair";
DEFINE FIELD OVERWRITE host ON machine TYPE option<string> COMMENT "Its name";
DEFINE FIELD OVERWRITE version ON machine TYPE option<string> COMMENT "The version of its riffd. Absent for one that knows only schema 1";
DEFINE FIELD OVERWRITE schema ON machine TYPE option<int> COMMENT "The schema that its riffd knows. Absent for 1";
DEFINE FIELD OVERWRITE store_text ON machine TYPE option<bool> COMMENT "Whether it stores conversation text";

DEFINE TABLE OVERWRITE project SCHEMALESS COMMENT "One row per working directory, which is its key. Follow ->has_session->session";
DEFINE FIELD OVERWRITE path ON project TYPE string COMMENT "The working directory";

-- During a rebuild a session's row has only its origin.
DEFINE TABLE OVERWRITE session SCHEMALESS COMMENT "One row per transcript file. Follow ->has_issue->issue, ->has_repair->repair and ->spawned->session";
DEFINE FIELD OVERWRITE session_id ON session TYPE option<string> COMMENT "The client's id, which the functions take";
DEFINE FIELD OVERWRITE agent ON session TYPE string DEFAULT ALWAYS "claude" COMMENT "claude, codex, gemini or pi";
DEFINE FIELD OVERWRITE path ON session TYPE option<string> COMMENT "The file";
DEFINE FIELD OVERWRITE host ON session TYPE option<string> COMMENT "The machine's name";
DEFINE FIELD OVERWRITE origin ON session TYPE string COMMENT "The id of the machine's data folder";
DEFINE FIELD OVERWRITE is_subagent ON session TYPE option<bool> COMMENT "Whether it is a subagent's transcript";
DEFINE FIELD OVERWRITE parent_session_id ON session TYPE option<string> COMMENT "For a subagent, the session that started it";
DEFINE FIELD OVERWRITE project ON session TYPE option<string> COMMENT "The working directory";
DEFINE FIELD OVERWRITE title ON session TYPE option<string> COMMENT "Its title, or how its first prompt starts";
DEFINE FIELD OVERWRITE client_version ON session TYPE option<string> COMMENT "The client that wrote it";
DEFINE FIELD OVERWRITE size ON session TYPE option<int> COMMENT "The file's bytes, as last read";
DEFINE FIELD OVERWRITE lines ON session TYPE option<int> COMMENT "The file's lines";
DEFINE FIELD OVERWRITE messages ON session TYPE option<int> COMMENT "Its user and assistant records";
DEFINE FIELD OVERWRITE started_at ON session TYPE option<datetime> COMMENT "The first record's time";
DEFINE FIELD OVERWRITE last_active_at ON session TYPE option<datetime> COMMENT "The last record's time";
DEFINE FIELD OVERWRITE modified_at ON session TYPE option<datetime> COMMENT "The file's time";
DEFINE FIELD OVERWRITE on_disk ON session TYPE option<bool> COMMENT "False once the file is deleted";
DEFINE FIELD OVERWRITE health ON session TYPE option<string> COMMENT "healthy, or the worst severity of its open issues";
DEFINE FIELD OVERWRITE issues_open ON session TYPE option<int> COMMENT "How many issues are open";
DEFINE FIELD OVERWRITE repairs ON session TYPE option<int> COMMENT "How many repairs it had, undone ones included";
DEFINE FIELD OVERWRITE sync ON session TYPE option<object> COMMENT "Internal: how far its rows have got";
DEFINE INDEX IF NOT EXISTS by_session_id ON session FIELDS session_id COMMENT "Finds a session's copies and a subagent's parent";
DEFINE INDEX IF NOT EXISTS by_parent ON session FIELDS parent_session_id COMMENT "Finds a session's subagents";

DEFINE TABLE OVERWRITE issue SCHEMALESS COMMENT "One row per fault that was found in a transcript";
DEFINE FIELD OVERWRITE session ON issue TYPE record<session> COMMENT "Where it is, or was";
DEFINE FIELD OVERWRITE line ON issue TYPE int COMMENT "Its line in the file";
DEFINE FIELD OVERWRITE rule ON issue TYPE string COMMENT "As riffd rules lists them";
DEFINE FIELD OVERWRITE severity ON issue TYPE string COMMENT "blocks_resume, loses_history or minor";
DEFINE FIELD OVERWRITE message ON issue TYPE string COMMENT "What is wrong";
DEFINE FIELD OVERWRITE fix ON issue TYPE option<string> COMMENT "safe or unsafe. Absent if there is no fix";
DEFINE FIELD OVERWRITE fix_summary ON issue TYPE option<string> COMMENT "What the fix does";
DEFINE FIELD OVERWRITE status ON issue TYPE "open" | "repaired" | "resolved" COMMENT "resolved means that later lines cured it";
DEFINE FIELD OVERWRITE repair ON issue TYPE option<record<repair>> COMMENT "The repair that removed it";
DEFINE FIELD OVERWRITE detected_at ON issue TYPE option<datetime> COMMENT "When it was first stored";
DEFINE FIELD OVERWRITE closed_at ON issue TYPE option<datetime> COMMENT "When it stopped being open";
DEFINE INDEX IF NOT EXISTS by_status ON issue FIELDS status COMMENT "Finds the open and the repaired ones";

DEFINE TABLE OVERWRITE repair SCHEMALESS COMMENT "The audit trail: one row per repair or undo, append-only. Its key is what riffd undo takes";
DEFINE FIELD OVERWRITE kind ON repair TYPE string COMMENT "repair or undo";
DEFINE FIELD OVERWRITE undoes ON repair TYPE option<record<repair>> COMMENT "For an undo, its repair";
DEFINE FIELD OVERWRITE session ON repair TYPE record<session> COMMENT "Its row is gone if the session was forgotten";
DEFINE FIELD OVERWRITE path ON repair TYPE string COMMENT "Where the file was at the time";
DEFINE FIELD OVERWRITE host ON repair TYPE string COMMENT "The machine's name at the time";
DEFINE FIELD OVERWRITE origin ON repair TYPE string COMMENT "The id of the machine's data folder";
DEFINE FIELD OVERWRITE at ON repair TYPE datetime COMMENT "When";
DEFINE FIELD OVERWRITE actor ON repair TYPE string COMMENT "daemon or cli";
DEFINE FIELD OVERWRITE rules ON repair TYPE array<string> COMMENT "The rules whose fixes it applied";
DEFINE FIELD OVERWRITE issues ON repair TYPE array<record<issue>> COMMENT "The issues that it removed";
DEFINE FIELD OVERWRITE operations ON repair TYPE array<object> COMMENT "For each issue its rule, line, reason and action";
DEFINE FIELD OVERWRITE hash_before ON repair TYPE string COMMENT "The file's SHA-256 before";
DEFINE FIELD OVERWRITE hash_after ON repair TYPE string COMMENT "The file's SHA-256 after";
DEFINE FIELD OVERWRITE size_before ON repair TYPE int COMMENT "The file's bytes before";
DEFINE FIELD OVERWRITE size_after ON repair TYPE int COMMENT "The file's bytes after";
DEFINE FIELD OVERWRITE messages_back ON repair TYPE int COMMENT "How many more messages a resume loads";
DEFINE INDEX IF NOT EXISTS by_session ON repair FIELDS session COMMENT "Finds a session's audit trail";

DEFINE TABLE OVERWRITE move SCHEMALESS COMMENT "One row per riffd move, or undo of one. Its key is what riffd undo takes";
DEFINE FIELD OVERWRITE at ON move TYPE datetime COMMENT "When";
DEFINE FIELD OVERWRITE old ON move TYPE string COMMENT "The project's folder before";
DEFINE FIELD OVERWRITE new ON move TYPE string COMMENT "The project's folder after";
DEFINE FIELD OVERWRITE sessions ON move TYPE int COMMENT "How many sessions it set out to move";
DEFINE FIELD OVERWRITE undoes ON move TYPE option<record<move>> COMMENT "For an undo, its move";
DEFINE FIELD OVERWRITE host ON move TYPE string COMMENT "The machine's name at the time";
DEFINE FIELD OVERWRITE origin ON move TYPE string COMMENT "The id of the machine's data folder";

DEFINE TABLE OVERWRITE duplicate SCHEMALESS COMMENT "One row per passage that a model said twice";
DEFINE FIELD OVERWRITE session ON duplicate TYPE record<session> COMMENT "Where it is, or was";
DEFINE FIELD OVERWRITE event_id ON duplicate TYPE string COMMENT "It stays the same when lines move";
DEFINE FIELD OVERWRITE line ON duplicate TYPE int COMMENT "The line of the record that repeats";
DEFINE FIELD OVERWRITE uuid ON duplicate TYPE string COMMENT "That record's id";
DEFINE FIELD OVERWRITE response ON duplicate TYPE option<string> COMMENT "Its response's id";
DEFINE FIELD OVERWRITE model ON duplicate TYPE option<string> COMMENT "The model that answered";
DEFINE FIELD OVERWRITE at ON duplicate TYPE datetime COMMENT "The record's time";
DEFINE FIELD OVERWRITE type ON duplicate TYPE string COMMENT "What kind of repeat it is";
DEFINE FIELD OVERWRITE method ON duplicate TYPE string COMMENT "How it was found";
DEFINE FIELD OVERWRITE stage ON duplicate TYPE string COMMENT "Where it probably arose";
DEFINE FIELD OVERWRITE position ON duplicate TYPE int COMMENT "Where the repeat starts, in characters";
DEFINE FIELD OVERWRITE length ON duplicate TYPE int COMMENT "Its characters";
DEFINE FIELD OVERWRITE preview ON duplicate TYPE option<string> COMMENT "How it starts";
DEFINE FIELD OVERWRITE advice ON duplicate TYPE option<string> COMMENT "What to do about it";
DEFINE FIELD OVERWRITE status ON duplicate TYPE "open" | "resolved" COMMENT "resolved once a repair has removed it";
DEFINE FIELD OVERWRITE repair ON duplicate TYPE option<record<repair>> COMMENT "That repair";

DEFINE TABLE OVERWRITE reread SCHEMALESS COMMENT "One row per Read, Grep or Glob that repeats an earlier one";
DEFINE FIELD OVERWRITE session ON reread TYPE record<session> COMMENT "Where the call was made";
DEFINE FIELD OVERWRITE project ON reread TYPE option<string> COMMENT "That session's working directory";
DEFINE FIELD OVERWRITE at ON reread TYPE datetime COMMENT "When the call was made";
DEFINE FIELD OVERWRITE tool ON reread TYPE string COMMENT "The tool's name";
DEFINE FIELD OVERWRITE file_path ON reread TYPE string COMMENT "The file or folder";
DEFINE FIELD OVERWRITE pattern ON reread TYPE option<string> COMMENT "What a search looked for";
DEFINE FIELD OVERWRITE wasted ON reread TYPE bool COMMENT "Whether it was for nothing";
DEFINE FIELD OVERWRITE reason ON reread TYPE option<string> COMMENT "Why it was legitimate. Absent for waste";
DEFINE FIELD OVERWRITE tokens ON reread TYPE int COMMENT "Wasted tokens";
DEFINE FIELD OVERWRITE blocked ON reread TYPE bool COMMENT "Whether the hook denied it";
DEFINE FIELD OVERWRITE signalled ON reread TYPE option<bool> COMMENT "True if the transcript shows that the agent was told of the waste";
DEFINE FIELD OVERWRITE changed ON reread TYPE option<bool> COMMENT "Whether the output changed with no edit by the agent. Absent where the call says nothing of that";
DEFINE FIELD OVERWRITE insists_on ON reread TYPE option<string> COMMENT "The id of the signalled or blocked call that it makes again";
DEFINE FIELD OVERWRITE previous_call ON reread TYPE option<string> COMMENT "The id of the call that it repeats";
DEFINE FIELD OVERWRITE seconds_since ON reread TYPE number COMMENT "The time between the two";
DEFINE FIELD OVERWRITE source ON reread TYPE string COMMENT "hook, until its result is read from the transcript";

-- These have many rows, and checking types would make each cost half as much again.
DEFINE TABLE OVERWRITE message SCHEMALESS COMMENT "One row per user or assistant record of a recent or repaired session, on every branch. Key: [session key, byte offset]. Fields: session, line, uuid, parent, role, at, response, model, calls, results, text (up to 1,000 characters), clipped, made_by_riffd";
DEFINE TABLE OVERWRITE long_message SCHEMALESS COMMENT "The whole text of a repaired session's clipped message, under that message's key. Fields: text";
DEFINE TABLE OVERWRITE response SCHEMALESS COMMENT "One row per response of a recent or repaired session. Fields: session, model, chunks, duplicate_chunks, rate";
DEFINE TABLE OVERWRITE chunk SCHEMALESS COMMENT "The exact bytes that a repair left. Fields: session, repair, number, data (a zstd frame)";
DEFINE TABLE OVERWRITE outline SCHEMALESS COMMENT "Internal: what a resume loads and how a session starts, for fn::conversation and fn::forks";
DEFINE TABLE OVERWRITE response_tally SCHEMALESS COMMENT "Internal: counts for riffd duplicates";

-- Relations. The engine deletes an edge with either of its ends.

DEFINE TABLE OVERWRITE has_issue TYPE RELATION IN session OUT issue SCHEMALESS COMMENT "session->has_issue->issue";
DEFINE TABLE OVERWRITE has_repair TYPE RELATION IN session OUT repair SCHEMALESS COMMENT "session->has_repair->repair, undos included";
DEFINE TABLE OVERWRITE spawned TYPE RELATION IN session OUT session SCHEMALESS COMMENT "session->spawned->session: its subagents on the same machine";
DEFINE TABLE OVERWRITE has_session TYPE RELATION IN project OUT session SCHEMALESS COMMENT "project->has_session->session, on every machine, without subagents";

-- Each selection is named first, since FOR fails on one that is written in place and finds nothing.
DEFINE FUNCTION OVERWRITE fn::internal::relate($row: object) {
    LET $key = record::id($row.id);
    LET $issues = SELECT VALUE id FROM issue:[$key, NONE]..=[$key, ..];
    FOR $issue IN $issues {
        INSERT RELATION IGNORE INTO has_issue { id: record::id($issue), in: $row.id, out: $issue } RETURN NONE;
    };
    LET $link = $row.id;
    LET $repairs = SELECT VALUE id FROM repair WHERE session = $link;
    FOR $repair IN $repairs {
        INSERT RELATION IGNORE INTO has_repair { id: record::id($repair), in: $link, out: $repair } RETURN NONE;
    };
    LET $origin = $row.origin;
    IF $row.is_subagent {
        LET $name = $row.parent_session_id ?? "";
        -- With a `!` in the condition, the engine would scan the table.
        LET $others = SELECT VALUE id FROM session WHERE session_id = $name AND origin = $origin AND is_subagent = false;
        FOR $other IN $others {
            INSERT RELATION IGNORE INTO spawned { id: [record::id($other), $key], in: $other, out: $link } RETURN NONE;
        };
    } ELSE {
        LET $name = $row.session_id;
        LET $others = SELECT VALUE id FROM session WHERE parent_session_id = $name AND origin = $origin;
        FOR $other IN $others {
            INSERT RELATION IGNORE INTO spawned { id: [$key, record::id($other)], in: $link, out: $other } RETURN NONE;
        };
        -- Anything longer is no path, and would not do as a key.
        IF $row.project AND string::len($row.project) <= 1024 {
            LET $project = type::record("project", $row.project);
            IF !record::exists($project) { CREATE $project SET path = $row.project RETURN NONE };
            INSERT RELATION IGNORE INTO has_session { id: $key, in: $project, out: $link } RETURN NONE;
        };
    };
    LET $machine = type::record("machine", $origin);
    IF !record::exists($machine) { CREATE $machine SET origin = $origin, host = $row.host RETURN NONE };
} COMMENT "Internal: makes a session's edges";

DEFINE EVENT OVERWRITE keep_edges ON session
WHEN $before.session_id != $after.session_id OR $before.project != $after.project
    OR $before.parent_session_id != $after.parent_session_id OR $before.is_subagent != $after.is_subagent
THEN {
    IF $before.session_id {
        IF $after { LET $link = $after.id; DELETE $link<-has_session, $link<->spawned };
        IF $before.project AND string::len($before.project) <= 1024 {
            LET $project = type::record("project", $before.project);
            LET $link = $before.id;
            IF !(SELECT VALUE id FROM $project->has_session WHERE out != $link LIMIT 1) { DELETE $project };
        };
    };
    IF $after.session_id { fn::internal::relate($after) };
};

DEFINE EVENT OVERWRITE keep_edges ON issue WHEN $event = "CREATE" THEN {
    INSERT RELATION IGNORE INTO has_issue { id: record::id($after.id), in: $after.session, out: $after.id } RETURN NONE
};

DEFINE EVENT OVERWRITE keep_edges ON repair WHEN $event = "CREATE" THEN {
    INSERT RELATION IGNORE INTO has_repair { id: record::id($after.id), in: $after.session, out: $after.id } RETURN NONE
};

-- Functions. Each takes a session id, the start of one, a transcript's path, or a link to a session's row.

DEFINE FUNCTION OVERWRITE fn::internal::named($id: string | uuid | record<session>) -> array<record<session>> {
    IF type::is_record($id) {
        IF !record::exists($id) { THROW "there is no " + <string> $id };
        RETURN [$id];
    };
    LET $given = string::trim(<string> $id);
    LET $start = string::lowercase($given);
    LET $alike = SELECT id, session_id, path, last_active_at, size FROM session
        WHERE $start AND (path = $given OR string::starts_with(string::lowercase(session_id ?? ""), $start))
        ORDER BY last_active_at DESC, size DESC;
    LET $found = $alike[WHERE path = $given OR session_id = $given] ?: $alike;
    IF !$found { THROW "no session is named " + $given };
    LET $names = array::distinct($found.session_id);
    IF array::len($names) > 1 {
        THROW $given + " names several sessions, such as " + array::join(array::slice($names, 0, 3), ", ");
    };
    RETURN $found.id;
} COMMENT "Internal: every row that an id stands for, the one that was active last first";

DEFINE FUNCTION OVERWRITE fn::session($id: string | uuid | record<session>) -> record<session> {
    RETURN fn::internal::named($id)[0];
} COMMENT "The row of a session id, the start of one, or a path. Of several copies, the one that was active last";

DEFINE FUNCTION OVERWRITE fn::copies($id: string | uuid | record<session>) -> array<record<session>> {
    LET $row = fn::session($id);
    LET $name = $row.session_id;
    LET $owner = $row.parent_session_id;
    RETURN SELECT VALUE id FROM session WHERE session_id = $name AND (parent_session_id ?? "") = ($owner ?? "");
} COMMENT "Every row with this session's id: on other machines, in other folders, and itself";

DEFINE FUNCTION OVERWRITE fn::forks($id: string | uuid | record<session>) -> array<record<session>> {
    LET $name = fn::session($id).session_id;
    LET $starts = array::flatten(fn::copies($id).map(|$copy| type::record("outline", [record::id($copy), 0]).starts ?? []));
    RETURN SELECT VALUE session FROM outline WHERE starts CONTAINSANY $starts AND session.session_id != $name;
} COMMENT "Sessions under another id that share this one's first message or a compaction: its forks, and what it is a fork of";

DEFINE FUNCTION OVERWRITE fn::conversation($id: string | uuid | record<session>) -> array<object> {
    LET $row = fn::session($id);
    LET $key = record::id($row);
    LET $outline = type::record("outline", [$key, 0]).*;
    IF $row.sync.has_messages = false {
        THROW "only the archive has the messages of " + $row.session_id + ", which is older than database.message_days";
    };
    IF $outline.runs = NONE {
        THROW IF type::record("machine", $row.origin).schema {
            ($row.session_id ?? "that session") + " is still being stored"
        } ELSE {
            "the riffd on " + $row.host + " does not store what a resume loads; upgrade it"
        };
    };
    -- The last run is what came since. A closure over the messages themselves would take quadratic time.
    RETURN array::flatten(array::append($outline.runs, [$outline.size, 9223372036854775807]).map(|$run| (
        SELECT VALUE IF clipped AND record::exists(type::record("long_message", record::id(id))) {
            object::remove($this, "clipped") + { text: type::record("long_message", record::id(id)).text }
        } ELSE { $this }
        FROM message:[$key, $run[0]]..=[$key, $run[1]]
    )));
} COMMENT "The message rows that a resume loads, in its order. Those of a repaired session have their whole text";

DEFINE FUNCTION OVERWRITE fn::audit($id: string | uuid | record<session>) -> array<object> {
    LET $rows = fn::internal::named($id);
    RETURN SELECT * FROM repair WHERE session IN $rows ORDER BY at;
} COMMENT "A session's repairs and undos, oldest first. An id stands for every copy, and a path for that file";

DEFINE FUNCTION OVERWRITE fn::needs_attention() -> array<object> {
    RETURN SELECT * OMIT rank FROM (
        SELECT session.session_id AS session_id, session.host AS host, session.path AS path, line, rule, severity, fix,
            array::find_index(["blocks_resume", "loses_history", "minor"], severity) AS rank
        FROM issue WHERE status = "open" ORDER BY rank, path, line
    );
} COMMENT "The open issues of every machine, the worst first";

COMMIT; BEGIN;

-- The first release may have written rows while the indexes were defined. Only that release sets no revision.
IF meta:schema.version AND !meta:schema.revision {
    REBUILD INDEX by_session_id ON session;
    REBUILD INDEX by_parent ON session;
    REBUILD INDEX by_status ON issue;
    REBUILD INDEX by_session ON repair;
};

-- An index can be read only once the transaction that fills it has committed.
COMMIT; BEGIN;

UPDATE session SET agent = "claude" WHERE agent = NONE RETURN NONE;
LET $rows = SELECT * FROM session WHERE session_id;
FOR $row IN $rows { fn::internal::relate($row) };

-- The first release kept its search index here, and may still write to `prompt`. Without the analyzer its look-up
-- fails, and it reads its archive instead.
REMOVE EVENT IF EXISTS index_title ON session;
REMOVE TABLE IF EXISTS title;
REMOVE TABLE IF EXISTS prompt;
REMOVE ANALYZER IF EXISTS stems;
DEFINE TABLE IF NOT EXISTS prompt SCHEMALESS COMMENT "Internal: written only by a riffd that knows only schema 1"
