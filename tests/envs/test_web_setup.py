"""Settings and task files of a web application. What is wrong is said before any rollout."""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaft import Element
from harvest.envs.task_files import fill_placeholders
from harvest.envs.web.app import free_port
from harvest.envs.web.taskfile import WebSolutionStep, read_task, read_web_suite
from harvest.errors import InfrastructureError, InputError
from harvest.progress import Progress
from support.campaigns import harvest
from support.kills import wait_until_gone
from support.web import ADD, ASK, OPTIONS, PASSWORD, make_web_campaign, shop, task, write_shop

IDLE = "class Agent:\n    def run(self, instruction, env): return 'A lamp.'"


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)


def listens(port):
    with socket.socket() as link:
        return link.connect_ex(("127.0.0.1", port)) == 0


def adds_a_desk(web):
    """Whether the task is not passed at first, and is after its reference."""
    wanted = web.tasks["add", "add-1"]
    with web.session() as session:
        session.start_task(wanted.file, wanted.row)
        return (
            bool(session.failure_reason())
            and session.run_steps(wanted.file.reference) is session.failure_reason() is None
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ADD.replace("start =", "strat ="), "strat is not a known key. Did you mean start"),
        (ADD.replace("{colour}.", "{color}."), r"\{color\} has no value. Did you mean \{colour\}"),
        (
            ADD.replace(", code = 2 },\n]", " },\n]"),
            "rows 1 and 3 of parameters differ: only one of them has code",
        ),
        (ADD.replace("Shelf", "Desk"), "row 3 of parameters repeats an earlier one"),
        (ADD.replace('equals = "{code}"', ""), "say what must hold"),
        (ADD.replace('{ click = "Save" },', '{ click = "Save", text = "x" },'), "text goes with fill"),
        (ADD.partition("[[check]]")[0], "needs at least one .*, or judge = true"),
        (task('read = "url", matches = "("'), "not a regular expression"),
        (task('read = "url", sql = "x", equals = ""'), "give exactly one of"),
        (task('command = "true"', 'files = { "../a" = "x" }'), "files"),
        (task('read = "page", lacks = "Lamp"'), "lacks alone would pass on a blank page"),
        (ADD.replace("[[check]]", "[check]"), "in double brackets"),
        (f"{ADD}feasible = true", "Move it above the first"),
        ("format = 2", "Upgrade Harvest"),
    ],
)
def test_a_wrong_task_file_is_named_with_its_fault(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"(?s)bad\.toml.*{message}"):
        shop(write_shop(tmp_path, {"bad": text})).load_task("bad", "bad-1")


def test_a_task_changes_with_its_own_row_and_checks_alone(tmp_path):
    def contents(text):
        web = shop(write_shop(tmp_path, {"add": text}))
        return [web.load_task("add", f"add-{number}").content for number in (1, 2, 3)]

    first = contents(ADD)
    assert contents(ADD.replace('"Save"', '"Store"')) == first, "A solution is no part of the task."
    assert [a == b for a, b in zip(first, contents(ADD.replace("Shelf", "Bin")), strict=True)] == [
        True,
        True,
        False,
    ]
    assert not set(first) & set(contents(ADD.replace("SELECT colour", "SELECT gift")))


def test_a_step_finds_a_label_whatever_its_case_colon_and_quotes():
    button = Element("button", "Yes, I\u2019m sure:", 0, 0, 9, 9, True, True, id="4")
    assert WebSolutionStep(click="yes, I'm sure").as_action([button], {}) == "click('4')"


def test_files_as_people_save_them_and_in_folders(tmp_path):
    clean = read_task(write_shop(tmp_path) / "tasks/add.toml")
    (saved := tmp_path / "tasks/stock/new.toml").parent.mkdir()
    saved.write_bytes(ADD.replace("\n", "\r\n").encode("utf-8-sig"))
    (tmp_path / "tasks/._add.toml").write_bytes(b"\0\5")
    assert read_task(saved) == clean
    assert read_web_suite(tmp_path / "tasks").domains["stock"] == ("new-1", "new-2", "new-3")


@pytest.mark.slow
@settings(derandomize=True, max_examples=100)
@given(st.text(), st.text())
def test_a_value_is_never_read_as_a_placeholder(first, second):
    values = {"a": f"{first}{{b}}", "b": second}
    assert (
        fill_placeholders("{a} {{a}} ${a} {c} {2} {b}", values)
        == f"{first}{{b}} {{a}} ${{a}} {{c}} {{2}} {second}"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "localhost:8000"}, "Write an address such as"),
        ({"hosts": ["https://cdn.example"]}, "Write HOST, HOST:PORT"),
        ({"start": None}, "need start"),
        (
            {"start": None, "app": None, "state": None, "url": "http://127.0.0.1:9/"},
            "give start, or else reset",
        ),
        ({"app": None}, "state needs app"),
        ({"logged_in": None}, "login and logged_in go together"),
        ({"secrets": []}, 'login uses {SHOP_PASSWORD}. Add "SHOP_PASSWORD" to secrets'),
        ({"secrets": ["SHOP_PASSWORD", "NOT_SET"]}, "NOT_SET, which is not set"),
        ({"prepare": f"echo '{PASSWORD}'"}, "holds the value of SHOP_PASSWORD"),
        ({"app": "nowhere"}, "There is no folder .*nowhere"),
        (
            {"prepare": "echo $SHOP_PASSWORD >&2; exit 3"},
            r"prepare ended with exit status 3: \{SHOP_PASSWORD\}",
        ),
        ({"start": "{python} missing.py"}, "(?s)did not start: it ended with exit status 2.*missing.py"),
        ({"start": "echo Waiting; sleep 99", "start_seconds": 0.5}, "does not answer .*Its output: Waiting"),
        ({"state": ["other.db"]}, "state names other.db"),
        (
            {"login": [{"click": "Login"}]},
            "step 1: the page has no control named 'Login'; the nearest is 'Log in'",
        ),
        ({"login": [{"click": "Log in"}]}, "The log-in failed.*The page says: User"),
        ({"logged_in": "Password"}, "before the log-in too"),
        ({"database": "none.db"}, r"add\.toml: check 1 cannot run: there is no none.db"),
        ({"url": f"http://127.0.0.1:{free_port()}/"}, "workers is 2, and episodes would disturb each other"),
    ],
)
def test_wrong_settings_are_bad_input(tmp_path, options, message):
    with pytest.raises(InputError, match=message), closing(web := shop(write_shop(tmp_path), **options)):
        web.preflight(2)


@pytest.mark.slow
def test_a_host_that_the_pages_cannot_reach_is_named_in_the_campaigns_log(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        place, log = f"127.0.0.1:{other.getsockname()[1]}", io.StringIO()
        needy = task('command = "true"', f'start = "spa?menu=1&from=http://{place}/app.js"')
        with closing(shop(write_shop(tmp_path, {"needy": needy}))) as web, Progress(log).activate():
            web.preflight(1)
    assert log.getvalue().startswith(f"The pages cannot reach {place}. List what")


@pytest.mark.slow
def test_an_application_that_dies_is_a_fault_and_is_started_again(tmp_path):
    write_shop(tmp_path)
    with closing(shop(tmp_path, start="echo $$ > {campaign}/pid; exec {python} shop.py {port}")) as web:
        web.reset(asking := web.load_task("ask", "ask-1"))
        os.kill(int((tmp_path / "pid").read_text()), 9)
        with pytest.raises(InfrastructureError, match="has stopped answering"):
            web.step("goto('/new')")
        web.reset(asking)
        assert web.evaluate("Lamp") == 1


@pytest.mark.slow
def test_with_no_word_on_its_state_the_whole_copy_is_put_back(tmp_path):
    with closing(shop(write_shop(tmp_path), state=None)) as web:
        assert adds_a_desk(web) and adds_a_desk(web)
    assert [path.name for path in (tmp_path / "shop").iterdir()] == ["shop.py"]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), 9)"], ids=["exit", "kill"])
def test_the_application_ends_with_the_process_that_started_it(tmp_path, ending):
    program = f"""
import contextlib, os, pathlib
from harvest.envs.web.app import WebApp
from harvest.envs.web.options import WebOptions
app = WebApp(WebOptions(**{OPTIONS!r}), pathlib.Path({str(write_shop(tmp_path))!r}), contextlib.ExitStack())
print(app.values["port"], flush=True)
{ending}
"""
    (temporary := tmp_path / "temporary").mkdir()
    variables = os.environ | {"TMPDIR": str(temporary)}
    done = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True, check=False)
    wait_until_gone(temporary)
    assert not listens(int(done.stdout))


@pytest.mark.slow
def test_a_server_that_keeps_its_database_open_is_restarted(tmp_path):
    with closing(shop(write_shop(tmp_path), start="{python} shop.py {port} pooled")) as web:
        assert adds_a_desk(web) and adds_a_desk(web)


@pytest.mark.slow
def test_a_linked_folder_is_copied_so_that_the_original_is_left_alone(tmp_path):
    (real := tmp_path / "real").mkdir()
    (write_shop(tmp_path) / "shop/data").symlink_to(real)
    (real / "back").symlink_to(tmp_path / "shop")
    options = {"start": "cd data && exec {python} ../shop.py {port}", "database": "data/shop.db"}
    with closing(shop(tmp_path, state=["data/shop.db"], **options)) as web:
        assert adds_a_desk(web)
    assert [path.name for path in real.iterdir()] == ["back"]


@pytest.mark.slow
def test_an_application_that_runs_elsewhere_is_reset_by_a_command_and_logged_in_to_again(tmp_path):
    port, sql = free_port(), '{python} -c \'import sqlite3, sys; db = sqlite3.connect("shop/shop.db"); '
    options = dict.fromkeys(("app", "start", "state", "database")) | {
        "url": [f"http://127.0.0.1:{port}/"],
        "reset": sql + 'db.executescript("DELETE FROM products; DELETE FROM sessions")\'',
        "sql_command": sql + "[print(*row) for row in db.execute(sys.stdin.read())]'",
    }
    with pytest.raises(InputError, match="Start the application, or correct url"):
        shop(write_shop(tmp_path), **options).preflight(1)
    with subprocess.Popen([sys.executable, "shop.py", str(port)], cwd=tmp_path / "shop") as server:
        try:
            while not listens(port):
                assert server.poll() is None
            with closing(shop(tmp_path, **options)) as web:
                assert adds_a_desk(web) and adds_a_desk(web)
                with pytest.raises(InputError, match="Every address in url is in use"):
                    shop(tmp_path, **options).preflight(1)
        finally:
            server.kill()


@pytest.mark.slow
def test_a_change_to_the_application_starts_an_epoch_and_its_log_does_not(tmp_path):
    first = shop(write_shop(tmp_path)).fingerprint()
    (tmp_path / "shop/server.log").write_text("Started.")
    assert shop(shutil.copytree(tmp_path, tmp_path / "moved")).fingerprint() == first
    (tmp_path / "shop/style.css").write_text("p {}")
    assert shop(tmp_path).fingerprint() != first


@pytest.mark.slow
@pytest.mark.heavy
def test_run_pays_for_nothing_while_a_check_of_any_split_cannot_run(tmp_path):
    folder = make_web_campaign(tmp_path, IDLE)
    (folder / "tasks/add.toml").write_text(ADD.replace("FROM products", "FROM product"))
    refused = harvest(folder, "run")
    assert (
        refused.returncode == 2 and "add.toml: check 1 cannot run: no such table: product" in refused.stderr
    )
    assert not (folder / "state/rollouts").exists()

    (folder / "tasks/add.toml").write_text(ADD)
    temporary = Path(tempfile.mkdtemp())  # short, as sockets lie in it
    examined = json.loads(harvest(folder, "doctor", "--json", env={"TMPDIR": str(temporary)}).stdout)[
        "checks"
    ]
    assert all(each["ok"] for each in examined) and "scored 0; steps: 1" in examined[-1]["detail"]
    assert not (folder / "state/rollouts").exists()
    wait_until_gone(temporary)
    temporary.rmdir()


@pytest.mark.slow
@pytest.mark.heavy
def test_doctor_finds_a_harness_that_starts_and_cannot_play(tmp_path):
    folder = make_web_campaign(tmp_path, IDLE.replace("'A lamp.'", "env.click()"))
    examined = harvest(folder, "doctor")
    assert examined.returncode == 1 and "FAIL  episode: The harness crashed" in examined.stdout


@pytest.mark.slow
def test_a_harness_that_holds_a_secret_is_refused(tmp_path):
    refused = harvest(make_web_campaign(tmp_path, f"{IDLE}\nKEY = {PASSWORD!r}"), "run")
    assert refused.returncode == 2 and "agent.py holds one of [environment.options] secrets" in refused.stderr


@pytest.mark.slow
def test_tasks_check_proves_good_checks_and_names_the_others(tmp_path):
    tasks = {
        "add": ADD,
        "lax": ADD.replace('equals = "{code}"', 'matches = "[12]"'),
        "free": ADD.replace('equals = "{code}"', 'lacks = "1"'),
        "lost": ASK.replace('{ answer = "It is the lamp." }', '{ click = "Catalogue" }'),
    }
    folder = make_web_campaign(tmp_path, IDLE, tasks)
    (folder / "tasks/judged.toml").write_text('instruction = "Tidy up."\njudge = true')
    only = [f"--only={name}" for name in ("add", "lax-1", "free-1", "lost-1", "judged")]
    checked = harvest(folder, "tasks", "check", *only, "--json", "--screenshots", "shots")
    found = {each["task_id"]: each["problems"] for each in json.loads(checked.stdout)["tasks"]}
    assert checked.returncode == 1 and "1 left out" in checked.stderr
    assert found.pop("lost-1")[0].startswith("the reference stops at step 1: the page has no control named")
    unproved = {"lax-1": ["the near miss passes"], "free-1": ["the untouched state passes"]}
    assert found == {f"add-{number}": [] for number in (1, 2, 3)} | unproved
    assert (folder / "shots/add-2-near-miss.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_tasks_check_finds_a_reset_that_misses_the_data(tmp_path):
    options = OPTIONS | {"state": ["shop.py"]}
    checked = harvest(
        make_web_campaign(tmp_path, IDLE, environment={"options": options}), "tasks", "check", "--only=add-1"
    )
    assert "a reset does not undo the reference" in checked.stdout
