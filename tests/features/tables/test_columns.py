import pytest

from riffd.surreal.surql import columns_of
from tests.builder import broken_chain


@pytest.mark.parametrize(
    ("statements", "columns"),
    [
        ("SELECT path, at, id FROM repair", ["path", "at", "id"]),
        ("select rule, count() from issue group by rule;", ["rule", "count"]),
        ("SELECT time::format(at, '%d, %m') AS day, math::sum(n), at FROM a", ["day", "math::sum", "at"]),
        ("SELECT session.path, line, `odd, name`, 1 AS ⟨from⟩ FROM issue", ["session", "line", "odd, name", "from"]),
        ("SELECT z, *, a OMIT b FROM t", ["z", "*", "a"]),
        ("SELECT z, (SELECT b, c FROM u) AS inner, a.from FROM t", ["z", "inner", "a"]),
        ("SELECT * FROM (SELECT z, a FROM t)", ["z", "a"]),
        ("LET $a = (SELECT x FROM t); -- y; \nSELECT z, /* q, */ a FROM $a; ", ["z", "a"]),
        ("RETURN { z: (SELECT q FROM t), 'a b': 1 }", ["z", "a b"]),
        ("fn::audit('x').{kind, at}", ["kind", "at"]),
        ("SELECT title, ->has_issue->issue FROM session", ["title", "->has_issue"]),
        *((text, []) for text in ("", "SELECT", "SELECT VALUE a FROM t", "{", "INFO FOR DB", "'open")),
    ],
)
def test_the_names_that_a_query_asks_for(statements, columns):
    assert columns_of(statements) == columns


def test_columns_come_in_the_order_that_was_asked_for(home):
    home.write(broken_chain())
    home.riffd("run", "--once")
    text = "\N{BYTE ORDER MARK}SELECT status, rule AS why, id, line FROM issue\r\n"
    assert home.riffd("query", "-", stdin=text.encode()).out.split()[:4] == ["status", "why", "id", "line"]
    assert home.riffd("query", "--json", "-- A comment is no option.\nRETURN 1").json == 1
    (row,) = home.riffd("query", "--json", "SELECT status, *, line FROM issue").json
    assert [*row][:2] == ["status", "id"]
    assert [*row][-1] == "line"
