from riffd.web.charts import daily
from riffd.web.diffs import hunks


def days(**values):
    return [{"name": name[1:].replace("_", "-"), "tokens": value} for name, value in values.items()]


def test_a_chart_has_a_point_for_every_day_and_leaves_out_the_distant_past():
    points = daily(days(_2020_01_01=9, _2026_02_01=5, _2026_03_01=7, _unknown=1), "tokens")
    assert len(points) == 29
    assert points[:2] == [("2026-02-01", 5), ("2026-02-02", None)]
    assert points[-1] == ("2026-03-01", 7)


def test_a_chart_copes_with_the_first_day_of_the_calendar():
    assert daily(days(_0001_01_01=1), "tokens") == [("0001-01-01", 1)]


def test_a_diff_points_out_the_whole_value_that_changed():
    changed, added = hunks('--- a\n+++ b\n@@ -3,1 +3,1 @@\n-{"id":"ab-1c"}\n+{"id":"ab-2c"}\n@@ -9,0 +9,1 @@\n+new')
    assert changed.before == [('{"id":"', "ab-1c", '"}')]
    assert changed.after == [('{"id":"', "ab-2c", '"}')]
    assert added.line_after == 9
    assert added.before == []
    assert added.after == [("new", "", "")]
