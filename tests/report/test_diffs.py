from harvest.report.diffs import MAX_LINES, parse_diff


def header(path):
    return f"diff --git a/{path} b/{path}\nindex 1..2 100644\n--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n"


def test_changed_lines_that_look_like_headers_are_still_changes():
    diff = parse_diff(header("lib/a b.sql") + "--- a comment\n+++ more\n" + header("b.py") + " same\n")
    assert [path for path, _ in diff.files] == ["lib/a b.sql", "b.py"]
    assert [kind for kind, _ in diff.files[0][1]] == ["hunk", "removed", "added"]
    assert (diff.added, diff.removed, diff.left_out) == (1, 1, 0)


def test_a_long_diff_is_cut_but_counted_in_full():
    diff = parse_diff(header("a.py") + "+x\n" * MAX_LINES + header("b.py") + "+y\n")
    assert [len(lines) for _, lines in diff.files] == [MAX_LINES]
    assert (diff.added, diff.left_out) == (MAX_LINES + 1, 3)
