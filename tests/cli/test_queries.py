import csv
import io
import json
import re
import shutil
import sys
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

import harvest
from harvest.campaign.queries import open_ledgers
from harvest.cli import cli
from ledger.records import Stop
from ledger.writer import Ledger
from support.ledgers import SECOND, write_story
from support.logs import clicks, write_log
from support.version1 import unpack

GUIDE = (Path(__file__).parents[2] / "docs" / "queries.md").read_text()
*FIVE, PECULIAR, PREDICTIONS = re.findall(r"```sql\n(.*?)```", GUIDE, re.DOTALL)
FORMULA = '=SUM(A1:A2), "quoted"\nand @more'


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    root = tmp_path_factory.mktemp("it's")
    write_story(root / "large", "local:large", FORMULA, other_mode="drift")
    return write_story(root / "small", words=FORMULA)


def ask(folder, *arguments, **options):
    return CliRunner().invoke(cli, ["-C", str(folder), *arguments], catch_exceptions=False, **options)


def rows(folder, *arguments):
    answer = ask(folder, *arguments, "--json")
    assert answer.exit_code == 0, answer.output
    return [list(row.values()) for row in json.loads(answer.stdout)]


@pytest.fixture(scope="module")
def diagnosis(tmp_path_factory):
    """Two arms of four tasks. After the change, two tasks point off the screen, and one stays flaky."""
    root, outside = tmp_path_factory.mktemp("logs"), "pyautogui.click(900, 60)"
    scores = {"broken": ("111", "000"), "worse": ("111", "110"), "flaky": ("100", "100"), "fine": ("1", "1")}
    last = {"action": "DONE", "response": "It is at https://me:hunter22@example.org\0 " + "and so on " * 200}
    for task, sides in scores.items():
        for arm, side in zip(("before", "after"), sides, strict=True):
            for repeat, score in enumerate(side):
                second = outside if score == "0" and task != "flaky" else clicks(2)[1]
                steps = (
                    clicks(1)[0],
                    {"action": f"# The menu\n{second}", "response": "I open the menu."},
                    last,
                )
                folder = root / arm / str(repeat) / "forms" / task
                write_log(
                    folder,
                    *steps,
                    screens="abbb" if second == outside else "abcc",
                    score=score,
                    instruction=f"Do {task}.",
                )
    found = harvest.diagnose(
        root / "before", root / "after", out=root / "out", cache=False, log=io.StringIO()
    )
    assert found.report.is_file() and len(found.inspected.runs) == 20
    return root / "out"


@pytest.mark.slow
def test_the_five_questions_are_answered_alike_by_the_command_and_by_duckdb(diagnosis, small):
    answers = [rows(diagnosis, "sql", query) for query in FIVE]
    cost, trend, regressions, flaky, steps = answers
    label, rest = cost[0][1], "Unexplained (in no mode)"
    assert cost == [[1, label, pytest.approx(100 / 3), 2], [1, rest, pytest.approx(100 / 6), 1]]
    assert [[round(x or 0) for x in row[2:]] for row in trend] == [
        [1, 0, 0],
        [2, 33, 33],
        [1, 17, 0],
        [2, 17, 0],
    ]
    assert regressions[0] == ["after", "broken", 1, 0, 0.05, True]
    assert [[row[1], row[5]] for row in regressions[1:]] == [["worse", False]]
    assert flaky == [[1, "flaky", ["1/3", "1/3"], "Do flaky."], [1, "worse", ["3/3", "2/3"], "Do worse."]]
    blamed = [row for row in steps if row[2]]
    assert len(steps) == 8 and {(row[1], *row[4:6]) for row in blamed} == {
        (2, 2, "# The menu\npyautogui.click(900, 60)")
    }
    assert (
        diagnosis / "state" / blamed[0][6]
    ).resolve() == diagnosis.parent / "after/0/forms/broken/step_1.png"
    with duckdb.connect(diagnosis / "state" / "ledger.duckdb", read_only=True) as own:
        assert [[list(row) for row in own.sql(query).fetchall()] for query in FIVE] == answers
    with open_ledgers([diagnosis, small]) as both:
        for query, alone in zip(FIVE, answers, strict=True):
            assert [list(row) for row in both.query(query).rows][: len(alone)] == alone


@pytest.mark.slow
def test_steps_are_shortened_and_hold_no_password_and_a_finding_names_its_action(diagnosis):
    ((words,),) = rows(diagnosis, "sql", "SELECT DISTINCT words FROM steps WHERE kind = 'done'")
    assert words.startswith("It is at https://example.org") and "characters left out" in words
    did = rows(diagnosis, "sql", "SELECT DISTINCT did FROM findings WHERE mode IS NOT NULL")
    assert did == [["pyautogui.click(900, 60), saying: I open the menu."]]
    assert re.search(r"0\.0 > 33\.3 +0 > 2 *\n +Unexplained .* 16\.7 > 16\.7", ask(diagnosis, "modes").stdout)
    (mode,) = harvest.Campaign(diagnosis).modes()
    assert (mode["points"], mode["unexplained_points"]) == pytest.approx((100 / 3, 100 / 6))


@pytest.mark.slow
def test_the_first_releases_ledger_gets_the_steps_of_search_runs_and_is_left_unchanged(tmp_path):
    campaign = harvest.Campaign(unpack(tmp_path))
    before = (snapshot := campaign.folder / "state" / "ledger.duckdb").read_bytes()
    query = """
        SELECT split, sum(steps) AS taken, sum(stored) AS stored, count(instruction) AS told,
               max(frame) AS frame
        FROM rollouts LEFT JOIN (
            SELECT rollout AS id, count(*) AS stored, max(instruction) AS instruction, max(frame) AS frame
            FROM steps GROUP BY ALL
        ) USING (id) GROUP BY ALL ORDER BY ALL
    """
    search, *held_out = campaign.sql(query)
    assert search["taken"] == search["stored"] and (snapshot.parent / search["frame"]).is_file()
    assert [(row["stored"], row["told"]) for row in held_out] == [(None, 0)] * 2
    lost = "SELECT sum(points) / 100 + search AS whole FROM mode_costs JOIN harnesses USING (round)"
    assert [row["whole"] for row in campaign.sql(f"{lost} GROUP BY round, search")] == pytest.approx([1, 1])
    assert snapshot.read_bytes() == before


@pytest.mark.slow
def test_a_diagnosis_that_stored_no_steps_gets_them_from_the_logs(diagnosis):
    older = shutil.copytree(diagnosis, diagnosis.with_name("older"))
    with duckdb.connect(older / "state" / "ledger.duckdb") as file:
        file.execute("DELETE FROM records.run_steps; DELETE FROM records.step_texts")
    query = "FROM steps ORDER BY ALL"
    assert len(found := rows(older, "sql", query)) == 60 and found == rows(diagnosis, "sql", query)


@pytest.mark.slow
def test_the_further_questions_are_answered(small):
    assert rows(small, "sql", PREDICTIONS) == [[1, "Hopeless", FORMULA, 0, 1, 0]]
    together = rows(small, "sql", PECULIAR, "--with", "../large")
    assert together == [["local:large", "drift", "Drift", 2], ["local:small", "stall", "Stall", 2]]


def test_every_view_is_in_the_guide(small):
    assert {name for (name,) in rows(small, "sql", "SHOW TABLES")} - {"schema_version"} == set(
        re.findall(r"(?m)^\| `(\w+)` \|", GUIDE.partition("## Views")[2].partition("\n## ")[0])
    )


@pytest.mark.slow
def test_python_gets_a_file_or_a_data_frame(small, tmp_path, monkeypatch):
    campaign, query = harvest.Campaign(small), "SELECT attempt, title FROM attempts ORDER BY attempt"
    campaign.save_rows(query, tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_text().splitlines()[:2] == ["attempt,title", "1,First"]
    with monkeypatch.context() as patched:
        patched.setitem(sys.modules, "pandas", None)
        with pytest.raises(harvest.InputError, match="pip install pandas"):
            campaign.data_frame(query)
    pytest.importorskip("pandas")
    assert campaign.data_frame(query)["title"].tolist() == ["First", "Hopeless", "Second"]


@pytest.mark.slow
def test_modes_shows_sizes_by_round(small):
    assert re.search(r"Stall .* - > 2 > 2 *\n.*Loop .* 2 > 0 > 1", ask(small, "modes").stdout)
    assert [row[:4] for row in rows(small, "modes", "--with", "../large")] == [
        ["small", 1, "local:small", "stall"],
        ["small", 1, "local:small", "loop"],
        ["large", 1001, "local:large", "drift"],
        ["large", 1001, "local:large", "loop"],
    ]
    assert "No failure modes are recorded for campaign 7" in ask(small, "modes", "--campaign", "7").stdout


def test_formulas_stay_text_in_csv_and_numbers_stay_numbers(small):
    query = (
        """SELECT mechanism AS "=name", -1.5 AS n, ' +1' AS a, '-x' AS b, '@y' AS c, modes FROM attempts"""
    )
    header, first, *_ = csv.reader(io.StringIO(ask(small, "sql", query, "--format", "csv").stdout))
    assert header[0] == "'=name"
    assert first == [f"'{FORMULA}", "-1.5", "' +1", "'-x", "'@y", '["loop"]']


def test_parquet_keeps_types_and_text(small, tmp_path):
    out = tmp_path / "new" / "rows.parquet"
    query = "SELECT mechanism, modes, attempt FROM attempts WHERE title != 'é;' ORDER BY attempt; -- a remark"
    assert ask(small, "sql", "-", "--with", "../large", "--out", str(out), input=query).exit_code == 0
    assert duckdb.read_parquet(str(out)).fetchall()[3] == (FORMULA, ["loop"], 1001)


def test_json_is_valid_and_loses_no_column(small):
    answer = ask(small, "sql", "SELECT 1.5 AS a, 'nan'::DOUBLE AS a, DATE '2020-01-02' AS a_1", "--json")
    assert json.loads(answer.stdout) == [{"a": 1.5, "a_2": None, "a_1": "2020-01-02"}]


@pytest.mark.slow
@pytest.mark.parametrize("how", [[], ["--with", "../large"], ["--out", "rows.parquet"]])
def test_a_query_neither_writes_nor_reaches_other_files(small, how):
    other, snapshot = small / "other.csv", small / "state" / "ledger.duckdb"
    other.write_text("a\n1\n")
    before = snapshot.read_bytes()
    for query in [
        f"FROM read_csv($${other}$$)",
        "DELETE FROM records.modes",
        "SELECT 1; SELECT 2",
        f"EXPLAIN ANALYZE COPY (SELECT 1) TO $${snapshot}$$ (FORMAT csv, USE_TMP_FILE false)",
        "",
    ]:
        assert ask(small, "sql", query, *how).exit_code == 2, query
    assert snapshot.read_bytes() == before and not (small / "rows.parquet").exists()


def test_the_views_can_be_listed_and_a_query_explained(small):
    for query in ("SHOW TABLES", "DESCRIBE modes", "EXPLAIN SELECT * FROM modes", "FROM records.plans"):
        assert rows(small, "sql", query)
    assert ["modes"] in rows(small, "sql", "SHOW TABLES", "--with", "../large")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--format", "parquet"], "--out"),
        (["--out", "rows.xlsx"], "--format"),
        (["--json", "--format", "csv"], "disagree"),
        (["--with", "."], "twice"),
        (["--with", "nowhere"], "no ledger"),
        (["--format", "csv", "--out", "state/ledger.duckdb"], "state folder"),
    ],
)
def test_bad_arguments_are_explained(small, arguments, advice):
    answer = ask(small, "sql", "SELECT 1", *arguments)
    assert answer.exit_code == 2 and advice in answer.stderr


@pytest.mark.slow
def test_queries_and_an_open_notebook_do_not_stall_a_writer(tmp_path):
    from support import campaigns

    write_story(tmp_path)
    notebook = duckdb.connect(tmp_path / "state" / "ledger.duckdb", read_only=True)
    with notebook, Ledger(tmp_path / "state") as ledger:
        ledger.add(Stop(campaign=1, reason="patience", selected=SECOND))
        ledger.publish()
        answer = campaigns.harvest(tmp_path, "sql", "SELECT title FROM harnesses WHERE selected", "--json")
        assert json.loads(answer.stdout) == [{"title": "Second"}]
        assert notebook.sql("SELECT count(*) FROM records.stops").fetchall() == [(0,)]


def test_a_query_file_is_read_as_editors_save_it(small):
    query = "SELECT 'é' AS letter;\r\n"
    for encoding in ("utf-8-sig", "utf-16"):
        assert "é" in ask(small, "sql", "-", input=query.encode(encoding)).stdout
    assert "is empty" in ask(small, "sql", "-", input="\n").stderr
    assert "larger than 2 MiB" in ask(small, "sql", "-", input=query + " " * 2**21).stderr
    assert "curly quotes" in ask(small, "sql", "SELECT \u2018a\u2019").stderr
    assert "Save it as UTF-8" in ask(small, "sql", "-", input=query.encode("latin-1")).stderr
