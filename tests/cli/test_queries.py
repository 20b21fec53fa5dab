import csv
import io
import json
import re
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

from harvest.cli import cli
from ledger.records import Stop
from ledger.writer import Ledger
from support.ledgers import SECOND, write_story

GUIDE = (Path(__file__).parents[2] / "docs" / "queries.md").read_text()
WORKED = re.findall(r"```sql\n(.*?)```", GUIDE, re.DOTALL)
FORMULA = '=SUM(A1:A2), "quoted"\nand @more'
# For the small backbone's ledger alone.
ANSWERS = [
    [[1, "First", "Loop", 2, 0, True]],
    [[1, 3, "Loop", 1]],
    [],
    [[1, "Hopeless", FORMULA, 0, 1, 0]],
    [[1, 50.0, 0.5, 0.24]],
    [[1, "Stall", 2, 0], [1, "Loop", 1, 3]],
    [["loop", "forms", 1]],
    [[1, 1, "search-two", 3, "action_no_effect", FORMULA, 1]],
    [[1, "First", "search-two", 1.0, 0.5]],
    [["local:small", "search-two", "bbbbbbbb", 2, 0.5]],
]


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


@pytest.mark.slow
@pytest.mark.parametrize("number", range(10))
def test_a_worked_query_answers_its_question(small, number):
    query, expected = WORKED[number], ANSWERS[number]
    assert rows(small, "sql", query) == expected
    with duckdb.connect(small / "state" / "ledger.duckdb", read_only=True) as own:
        assert [list(row) for row in own.sql(query).fetchall()] == expected
    together = rows(small, "sql", query, "--with", "../large")
    if number == 2:
        assert together == [["local:large", "drift", "Drift", 2], ["local:small", "stall", "Stall", 2]]
    else:
        assert all(row in together for row in expected)
        assert len(together) == len(expected) * (1 if number == 6 else 2)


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
    from support.campaigns import harvest

    write_story(tmp_path)
    notebook = duckdb.connect(tmp_path / "state" / "ledger.duckdb", read_only=True)
    with notebook, Ledger(tmp_path / "state") as ledger:
        ledger.add(Stop(campaign=1, reason="patience", selected=SECOND))
        ledger.publish()
        answer = harvest(tmp_path, "sql", "SELECT title FROM harnesses WHERE selected", "--json")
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
