-- Sessions and their git repositories.
DEFINE FIELD OVERWRITE repository ON session TYPE option<string> COMMENT "The git remote as host/path, or else the root commit";
DEFINE FIELD OVERWRITE branch ON session TYPE option<string> COMMENT "The last known git branch";
DEFINE FIELD OVERWRITE machine ON session TYPE option<string> COMMENT "The name of the machine that wrote the last message";

-- Conversions.
DEFINE FIELD OVERWRITE converted_from ON session TYPE option<record<session>> COMMENT "For a copy that riffd convert wrote on this machine, its source";

-- A huge session has no message rows either.
DEFINE FUNCTION OVERWRITE fn::conversation($id: string | uuid | record<session>) -> array<object> {
    LET $row = fn::session($id);
    LET $key = record::id($row);
    LET $outline = type::record("outline", [$key, 0]).*;
    IF $row.sync.has_messages = false {
        THROW "only the archive has the messages of " + $row.session_id + ", which is too old or too long; set database.message_days = 'all' to store them";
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
} COMMENT "The message rows that a resume loads, in its order. Those of a repaired session have their whole text"
