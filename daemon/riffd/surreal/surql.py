"""What can be told from a query's text without running it. Nothing that keeps the data safe rests on this."""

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
    """The keyword of the first statement that plainly writes."""
    write = _WRITE.search(_QUOTED.sub(lambda match: " " if match[0].startswith(_COMMENTS) else "''", statements))
    return write[1].upper() if write else None


def columns_of(statements: str) -> list[str]:
    """The names that the last statement asks for, in its order, with `*` for all others. The engine sorts them."""
    tokens = [token for token in _TOKEN.findall(statements) if not token.startswith(_COMMENTS)]
    last = next((each for each in reversed(list(_split(tokens, ";"))) if each), [])
    for position, token in enumerate(last):
        if token == "{" and _word(last, position + 1) not in ("SELECT", "RETURN"):
            members = next(_split(last[position + 1 :], "}"))
            return [_unquoted(member[0]) for member in _split(members, ",") if member]
        if token.upper() == "SELECT" and _word(last, position + 1) != "VALUE":
            selection = next(_split(next(_split(last[position + 1 :], "FROM")), "OMIT"))
            if selection != ["*"] or _word(last, position + 3) != "(":  # Else those of its subquery.
                return [_name(field) for field in _split(selection, ",") if field]
    return []


def _word(tokens: list[str], position: int) -> str:
    return "".join(tokens[position : position + 1]).upper()


def _split(tokens: list[str], separator: str) -> Iterator[list[str]]:
    """Not within brackets."""
    depth = start = 0
    for position, token in enumerate(tokens):
        if depth == 0 and token.upper() == separator:
            yield tokens[start:position]
            start = position + 1
        else:
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
    yield tokens[start:]


def _name(field: list[str]) -> str:
    """Its alias, or how it starts: `a.b` comes back within `a`, and `count()` as `count`."""
    named = list(_split(field, "AS"))[-1] or field
    return "".join(named[:2]) if named[0] in ("->", "<-", "<->") else _unquoted(named[0]).removeprefix("$")


def _unquoted(token: str) -> str:
    return token[1:-1] if token[0] in "`⟨'\"" else token
