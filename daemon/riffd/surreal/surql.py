"""Inspects a query's text without running it. The safety of the data never depends on this module."""

import re
from collections.abc import Iterator

_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|⟨[^⟩]*⟩|(?:--|//|#).*|/\*[\s\S]*?\*/""")
_WRITE = re.compile(
    r"(?:^|[;({\[]|=|\b(?:THEN|ELSE|RETURN|FROM))\s*"
    r"(CREATE|UPDATE|UPSERT|DELETE|INSERT|RELATE|DEFINE|REMOVE|ALTER|REBUILD|USE|OPTION)\s+[\w$'(\[{]",
    re.IGNORECASE,
)
_TOKEN = re.compile(rf"{_QUOTED.pattern}|[$.]?\w+(?:::\w+)*|<->|->|<-|\S")
_COMMENTS = ("--", "//", "#", "/*")


def write_in(statements: str) -> str | None:
    """Return the keyword of the first statement that obviously writes."""
    write = _WRITE.search(_QUOTED.sub(lambda match: " " if match[0].startswith(_COMMENTS) else "''", statements))
    return write[1].upper() if write else None


def columns_of(statements: str) -> list[str]:
    """Return the last statement's column names in query order, which the engine loses. `*` stands for all others."""
    tokens = [token for token in _TOKEN.findall(statements) if not token.startswith(_COMMENTS)]
    last = next((each for each in reversed(list(_split(tokens, ";"))) if each), [])
    for position, token in enumerate(last):
        if token == "{" and _word(last, position + 1) not in ("SELECT", "RETURN"):
            members = next(_split(last[position + 1 :], "}"))
            return [_unquoted(member[0]) for member in _split(members, ",") if member]
        if token.upper() == "SELECT" and _word(last, position + 1) != "VALUE":
            selection = next(_split(next(_split(last[position + 1 :], "FROM")), "OMIT"))
            if selection != ["*"] or _word(last, position + 3) != "(":  # Otherwise the subquery's columns apply.
                return [_name(field) for field in _split(selection, ",") if field]
    return []


def _word(tokens: list[str], position: int) -> str:
    return "".join(tokens[position : position + 1]).upper()


def _split(tokens: list[str], separator: str) -> Iterator[list[str]]:
    """Split the tokens at each separator that is not inside brackets."""
    depth = start = 0
    for position, token in enumerate(tokens):
        if depth == 0 and token.upper() == separator:
            yield tokens[start:position]
            start = position + 1
        else:
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
    yield tokens[start:]


def _name(field: list[str]) -> str:
    """Return the field's alias, or else its first token: `a.b` is returned inside `a`, and `count()` as `count`."""
    named = list(_split(field, "AS"))[-1] or field
    return "".join(named[:2]) if named[0] in ("->", "<-", "<->") else _unquoted(named[0]).removeprefix("$")


def _unquoted(token: str) -> str:
    return token[1:-1] if token[0] in "`⟨'\"" else token
