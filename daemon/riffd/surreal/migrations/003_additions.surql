-- Sessions and their git repositories.
DEFINE FIELD OVERWRITE repository ON session TYPE option<string> COMMENT "The git remote as host/path, or else the root commit";
DEFINE FIELD OVERWRITE branch ON session TYPE option<string> COMMENT "The last known git branch";
DEFINE FIELD OVERWRITE machine ON session TYPE option<string> COMMENT "The name of the machine that wrote the last message";

-- Conversions.
DEFINE FIELD OVERWRITE converted_from ON session TYPE option<record<session>> COMMENT "For a copy that riffd convert wrote on this machine, its source"
