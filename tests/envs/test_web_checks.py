"""The checks of a web task. One that cannot run is never a score."""

import json
from contextlib import closing

import pytest

from harvest.errors import InfrastructureError
from support.web import ADD, PASSWORD, shop, task, write_shop

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with closing(shop(folder := write_shop(tmp_path_factory.mktemp("shop")))) as web:
        yield folder, web


def score(running, check, answer=None, more=""):
    folder, web = running
    (folder / "tasks/one.toml").write_text(task(check, more))
    web.reset(shop(folder).load_task("one", "one-1" if "parameters" in more else "one"))
    return web.evaluate(answer)


@pytest.mark.parametrize(
    ("check", "answer", "expected"),
    [
        ('read = "answer", equals = "Lamp"', " lamp. ", 1),
        ('read = "answer", contains = 12', "There are 12.", 1),
        ('read = "answer", contains = 12', "There are 112, 12.5 or 1,12.", 0),
        ('read = "answer", lacks = "x"', None, 0),
        ('read = "url", matches = ":[0-9]{4,5}/$"', None, 1),
        ('read = "page", contains = ["Lamp", "Add a product"], lacks = "Desk"', None, 1),
        ('selector = "li", equals = "lamp"', None, 0),
        ('selector = "table"', None, 0),
        ('http = "report.csv", contains = "Lamp,12"', None, 1),
        ('http = "no-such-page"', None, 0),
        ('sql = "SELECT name, gift FROM products", equals = "Lamp|0"', None, 1),
        ('command = "test -f shop.db"', None, 1),
        ('command = "test {SHOP_PASSWORD} = \\"$SHOP_PASSWORD\\""', None, 1),
        (
            """sql = "SELECT length('{SHOP_PASSWORD}'), '{SHOP_PASSWORD}'", equals = "17|{SHOP_PASSWORD}" """,
            None,
            1,
        ),
        ('command = "grep -q lamp"', "A desk; $(exit 0)", 0),
        ('command = "tr a-z A-Z", equals = "A LAMP"', "a lamp", 1),
    ],
)
def test_each_kind_of_check(running, check, answer, expected):
    assert score(running, check, answer) == expected


@pytest.mark.parametrize(
    "check",
    [
        """sql = "SELECT '{v}'", equals = "{v}" """,
        'command = "printf %s {v}", equals = "{v}"',
        'read = "answer", matches = "^{v}$"',
    ],
)
def test_a_parameter_stays_text_in_sql_a_command_and_a_pattern(running, check):
    value = """O'Neill "(x" $HOME; *"""
    assert score(running, check, value, f"parameters = [{{ v = {json.dumps(value)} }}]") == 1


@pytest.mark.parametrize(
    ("check", "more", "message"),
    [
        ('sql = "SELECT nothing FROM products", equals = ""', "", "cannot run: near|no such column"),
        ('sql = "DELETE FROM products", equals = ""', "", "readonly database"),
        ('selector = "li >>> ["', "", "check 1 cannot run"),
        ('http = "broken"', "", "HTTP 500"),
        ('command = "no-such-program"', "", "exit status 127"),
        ('command = "{python} -c 1/0"', "", "(?s)exit status 1.*ZeroDivisionError"),
        ('command = "true"', 'start = "typo"', "HTTP 404. Correct url, or the task's start"),
        ('command = "true"', 'setup = "false"', "setup ended with exit status 1"),
    ],
)
def test_a_check_that_cannot_run_is_never_a_score(running, check, more, message):
    folder, web = running
    (folder / "tasks/one.toml").write_text(task(check, more))
    # Caught inside the session, or each case would pay for a new application and browser.
    with web.session() as session, pytest.raises(InfrastructureError, match=message):  # noqa: PT012
        session.start_task(shop(folder).tasks["one", "one"].file, {})
        session.failure_reason()


def test_only_giving_up_passes_a_task_that_cannot_be_done(running):
    assert score(running, 'command = "true"', more="feasible = false") == 0
    assert running[1].step("report_infeasible('No such product.')").done and running[1].evaluate() == 1
    assert score(running, 'command = "true"') == 1
    assert running[1].step("FAIL").done and running[1].evaluate() == 0


def test_evaluate_raises_for_a_check_that_cannot_run(running):
    with pytest.raises(InfrastructureError, match="check 1 cannot run"):
        score(running, 'command = "no-such-program"')


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("stages", "problem"),
    [
        ('{ selector = "[name=name]", equals = "{name}" }, { read = "page", contains = "{name}" }', None),
        ('{ read = "page", contains = "Product" }', "stage 1 holds before any step"),
        ('{ selector = "li" }, { selector = "form" }', "the reference never reaches stage 2"),
        ('{ sql = "SELECT x FROM y", equals = 1 }', "stage 1 cannot run: no such table: y."),
    ],
)
def test_the_reference_must_reach_each_stage_in_order(running, stages, problem):
    folder, web = running
    (folder / "tasks/staged.toml").write_text(f"stage = [{stages}]\n{ADD}")
    name = "staged", "staged-1"
    assert web.prove_file(name, shop(folder).tasks[name], None).problems == (problem,) * bool(problem)
