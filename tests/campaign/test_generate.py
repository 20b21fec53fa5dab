"""`harvest tasks generate`, on the shop in real Chromium, and on the real desktop."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from gaft import Element, parse_actions
from harvest.campaign.generate.application import NamedStep, RecordedStep
from harvest.campaign.generate.database import Database
from harvest.campaign.generate.documents import parse_document, to_toml
from harvest.campaign.generate.duplicates import outline_of
from harvest.campaign.generate.explorer import MAX_CONVERSATION_CHARS, _first_turn_that_fits
from harvest.campaign.generate.journal import Turn
from harvest.campaign.generate.web import WebApplication
from harvest.campaign.generate.web_steps import WebStepNamer
from harvest.cli import cli
from harvest.envs.browser.chromium import launch_chromium
from harvest.envs.desktop.taskfile import SHIPPED
from harvest.examples import _ROUNDUP
from harvest.masking import Masker
from splits import open_seal, read_split
from support.desktop import needs_desktop
from support.generator import MODEL, ScriptedGenerator, proposal, reply, trial
from support.web import ADD, ASK, OPTIONS, PASSWORD, make_web_campaign, task, toml, write_shop

ONE_ROW = re.sub(r'    \{ name = "(Desk|Shelf)".*\n', "", ADD)
KEYS = st.sampled_from(["reference", "check", "start", "a\n'b"])


def nested(values):
    return st.lists(values, max_size=3) | st.dictionaries(KEYS, values, max_size=3)


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)


def campaign(folder, kind="web"):
    options = OPTIONS if kind == "web" else {}
    shutil.rmtree(write_shop(folder) / "tasks")
    settings = {"backbone": {"model": "local:none"}, "environment": {"kind": kind, "options": options}}
    (folder / "harvest.toml").write_text("".join(f"{k} = {toml(v)}\n" for k, v in settings.items()))
    return folder


def harvest(folder, *arguments):
    return CliRunner().invoke(cli, ["-C", str(folder), *arguments], catch_exceptions=False)


def generate(folder, *arguments):
    done = harvest(folder, "tasks", "generate", "--json", *arguments)
    return json.loads(done.stdout) | {"exit_code": done.exit_code}


def by_model(folder, *replies, more=()):
    model = ScriptedGenerator.script(*replies)
    return generate(folder, "--model", MODEL, "--price", "1", "1", *more), model


@pytest.mark.slow
def test_a_model_is_told_why_a_proposal_is_refused_and_only_proved_tasks_are_written(tmp_path):
    marker = tmp_path / "ran"
    first = reply(
        proposal("shell", task(f'command = "touch {marker}"')),
        proposal("setup", task('read = "url", contains = "a"', f'setup = "touch {marker}"')),
        proposal("broken", "instruction = "),
        proposal("../add", ONE_ROW),
        proposal("again", ONE_ROW.replace("Add the product", "Put on sale an item called")),
        trials=[trial(f'setup = "touch {marker}"'), trial('start = "new"\nreference = [{ click = "Save" }]')],
        queries=["SELECT * FROM sessions", "DELETE FROM products"],
    )
    result, asked = by_model(campaign(tmp_path), first, reply(finished=True))
    causes = [each["cause"] for each in result["proposals"]]
    assert causes == ["not_allowed", "not_allowed", "invalid", None, "duplicate"]
    assert [result[key] for key in ("proposed", "kept", "dropped", "tasks", "turns")] == [5, 1, 4, 1, 2]
    assert (result["stop_reason"], result["exit_code"]) == ("no_ideas", 0) and result["dollars"] > 0
    told = asked[-1]
    assert "may not write a command" in told and "nearly the same task as add" in told
    assert (
        "products, row 2 added" in told and "sessions.cookie is hidden" in told and "not authorized" in told
    )
    assert "session=" not in told and "127.0.0.1" not in told and not marker.exists()
    (file,) = (tmp_path / "tasks").rglob("*.*")
    assert file == tmp_path / "tasks/shop/add.toml"
    assert tomllib.loads(file.read_text()) == tomllib.loads(ONE_ROW) | {"format": 1, "group": "add"}


@pytest.mark.slow
@pytest.mark.heavy
def test_it_resumes_without_paying_twice_and_its_files_are_checked_and_split(tmp_path, monkeypatch):
    (own := campaign(tmp_path) / "tasks/shop/add.toml").parent.mkdir(parents=True)
    own.write_text(ASK)
    lax = ONE_ROW.replace('equals = "{code}"', 'matches = "."')
    count = """instruction = "How many products are there?"
        setup_steps = [{ click = "Add a product" }, { fill = "Product", text = "Rug" }, { click = "Save" }]
        reference = [{ answer = "2" }]
        near_miss = [{ answer = "1" }]
        check = [{ read = "answer", equals = 2 }, { sql = "SELECT count(*) FROM products", equals = 2 }]"""
    replies = reply(proposal("lax", lax), proposal("count", count), proposal("add", ADD))
    proved, prove = [], WebApplication.why_unproved

    def interrupt_the_third(self, document):
        proved.append(document["group"])
        if len(proved) == 3:
            raise OSError("power cut")
        return prove(self, document)

    monkeypatch.setattr(WebApplication, "why_unproved", interrupt_the_third)
    ScriptedGenerator.script(replies)
    assert "power cut" in harvest(tmp_path, "tasks", "generate", "--model", MODEL, "--price", "1", "1").stderr
    result, asked = by_model(tmp_path, more=("--kinds", "2"))
    assert not asked and proved == ["lax", "count", "add-v2", "add-v2"] and own.read_text() == ASK
    assert result["proposals"][0]["reason"] == "with row 1, the near miss passes"
    assert (result["tasks"], result["stop_reason"]) == (4, "enough")

    capped, asked = by_model(tmp_path, more=("--dollars", "0.0001"))
    assert not asked and (capped["stop_reason"], capped["exit_code"], capped["kept"]) == ("budget", 1, 2)
    assert "1 of 1" in harvest(tmp_path, "tasks", "check", "--only", "count", "--workers", "1").stdout
    own.write_text('group = "ask"\n' + ASK)
    assert harvest(tmp_path, "split", "tasks", "--sizes", "2,2,3", "--out", "split").exit_code == 0
    split = read_split(tmp_path / "split")
    assert sorted(map(len, (split.search, split.validation, open_seal(tmp_path / "split")))) == [1, 3, 3]


@pytest.mark.parametrize(
    "check",
    [
        'http = "http://127.0.0.1:9/", contains = "a"',
        'http = "{to}", contains = "a"',
        'http = "login?next=%2F%2F127.0.0.1:9", contains = "a"',
        'http = "{url}@127.0.0.1:9", contains = "a"',
        'http = "echo?password={SHOP_PASSWORD}", contains = "a"',
        'sql = "SELECT 1", equals = 1',
    ],
)
def test_a_model_s_check_reaches_no_other_host_and_no_database_server(tmp_path, check):
    application = WebApplication(OPTIONS | {"sql_command": "psql"}, tmp_path)
    rows = 'parameters = [{ to = "new" }, { to = "//127.0.0.1:9/" }]'
    assert application.refusal(parse_document(task(check, rows))).startswith("check 1: ")
    assert application.refusal(parse_document(task('http = "new?a=b", contains = "a"', rows))) is None


@pytest.mark.parametrize("start", ["file:{campaign}/harvest.toml", "{to}", " view-source:new", "{url}//a/"])
def test_a_model_s_first_page_is_in_the_application(tmp_path, start):
    application = WebApplication(OPTIONS, tmp_path)
    document = parse_document(task('read = "url", contains = "a"', 'parameters = [{ to = "file:a" }]'))
    assert application.refusal(document | {"start": start}).startswith("start must be")
    assert application.refusal(document | {"start": "{url}new?a=b:c"}) is None


def test_queries_only_read_and_never_a_password(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "app.db")) as db:
        db.executescript(f"""CREATE TABLE users (name, password, note);
            INSERT INTO users VALUES ('Ann', 'hunter22', 'it is {PASSWORD}');
            CREATE VIEW accounts AS SELECT password AS word FROM users;""")
    database, content = Database(path, Masker({"{P}": PASSWORD})), path.read_bytes()
    assert database.query("SELECT * FROM users").splitlines()[1] == "Ann||it is {P}"
    assert "hunter22" not in database.query("SELECT * FROM accounts") + repr(database.snapshot())
    assert "users.password" in database.refusal("SELECT word FROM accounts")
    assert database.refusal("WITH n AS (SELECT name FROM users) SELECT * FROM n") is None
    copy = tmp_path / "copy.db"
    for sql in (f"VACUUM INTO '{copy}'", f"ATTACH '{copy}' AS b", "WITH n AS (SELECT 1) DELETE FROM users"):
        assert database.refusal(sql) and "cannot run" in database.query(sql)
    assert not copy.exists() and path.read_bytes() == content


@pytest.mark.parametrize(
    ("folder", "worded_alike"),
    [(SHIPPED, ("rename-file", "rename-folder")), (_ROUNDUP / "tasks", ("missing-priority", "set-priority"))],
)
def test_a_reworded_task_is_a_duplicate_and_other_kinds_are_not(folder, worded_alike):
    documents = {path.stem: tomllib.loads(path.read_text()) for path in folder.rglob("*.toml")}
    outlines = {name: outline_of(document) for name, document in documents.items()}
    pairs = {(a, b) for a in outlines for b in outlines if a < b and outlines[a].resembles(outlines[b])}
    assert pairs <= {worded_alike}
    for name in {"set-status", "rename-file"} & documents.keys():
        key = "request" if folder == SHIPPED else "instruction"
        reworded = documents[name] | {
            key: "Kindly see to this: " + documents[name][key].replace("e ", "e very ")
        }
        assert outline_of(reworded).resembles(outlines[name])


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.text("a.#=[{}'\"\\ \t\r\n\x00\x85é😀"))
def test_any_text_is_written_as_it_is(text):
    document = {
        "check": [{"sql": text}],
        "files": {text: text},
        "request": text,
        "reference": [{"type": text}],
    }
    assert parse_document(to_toml(document)) == document
    escape = {"request": "\x1b'\"", "reference": [{"type": "\x1b\x7f"}]}
    assert parse_document(to_toml(escape)) == escape


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.dictionaries(KEYS, st.recursive(KEYS | st.integers(0, 9), nested, max_leaves=6)))
def test_a_table_of_any_shape_is_written_as_it_is(document):
    assert parse_document(to_toml(document)) == document


def test_a_long_conversation_starts_again_from_its_last_turn():
    turn = Turn(reply=reply(), kinds_wanted=1, shown=["x" * (MAX_CONVERSATION_CHARS * 2 // 5)])
    assert [_first_turn_that_fits([turn] * count) for count in range(6)] == [0, 0, 0, 2, 2, 4]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "Give one of --model"),
        (("--demonstrate", "Do it.", "--kinds", "3"), "--kinds does not go with --demonstrate"),
        (("--from-runs", "nowhere"), "There are no runs"),
        (("--from-runs", ".", "--out", "harvest.toml"), "is a file"),
        (("--from-runs", ".", "--out", str(SHIPPED)), "holds no web tasks"),
        (("--demonstrate", "Do it.", "--start", "harvest.toml"), "sets no starting state"),
        (("--model", MODEL), "--price"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(tmp_path, arguments, words):
    done = harvest(campaign(tmp_path), "tasks", "generate", *arguments)
    assert done.exit_code == 2 and words in done.stderr


def test_an_empty_folder_makes_a_campaign_to_generate_for(tmp_path):
    (tmp_path / "tasks").mkdir()
    assert "tasks generate" in harvest(tmp_path, "init", "mine", "--tasks", "tasks").stderr
    assert (tmp_path / "mine/harvest.toml").exists() and not (tmp_path / "mine/split").exists()


AGENT = """
import re

class Agent:
    def reset(self, *_, **__):
        self.steps = None

    def predict(self, instruction, obs):
        ids = {element["name"]: id for element, id in zip(obs["elements"], obs["element_ids"])}
        if self.steps is None:
            name = re.search('"(.*)"', instruction)[1]
            self.steps = [f"fill({ids['Product']!r}, {name!r})", f"select_option({ids['Colour']!r}, 'blue')"]
            self.steps += [f"click({ids['Save']!r})", "DONE"]
        return "", [self.steps.pop(0)]
"""


@pytest.mark.slow
@pytest.mark.heavy
def test_only_a_search_run_becomes_a_task_and_it_stays_with_its_source(tmp_path):
    make_web_campaign(tmp_path, AGENT, {"add": ADD})
    assert harvest(tmp_path, "run").exit_code == 3 and harvest(tmp_path, "test").exit_code == 0
    result = generate(tmp_path, "--from-runs", "state/rollouts")
    assert result["runs_left_out"] == {"that are not of this campaign's search tasks": 2}
    (made,) = result["proposals"]
    file = tomllib.loads((tmp_path / "tasks" / made["file"]).read_text())
    ((_, searched),) = read_split(tmp_path / "split").search
    name = tomllib.loads(ADD)["parameters"][int(searched[-1]) - 1]["name"]
    assert (file["group"], file["start"], file["parameters"]) == (searched, "new", [{"product": name}])
    assert file["instruction"] == 'Add the product "{product}" in blue.'
    assert "'{product}'" in file["check"][0]["sql"] and "'2'" in file["check"][0]["sql"]
    assert generate(tmp_path, "--from-runs", "state/rollouts")["proposals"][0]["cause"] == "duplicate"
    # The run was a search run, but its task is now held out.
    parts = [tmp_path / "split" / name for name in ("search.json", "validation.json")]
    for path, text in zip(parts, [path.read_text() for path in reversed(parts)], strict=True):
        path.write_text(text)
    assert generate(tmp_path, "--from-runs", "state/rollouts", "--out", "more")["proposed"] == 0


def demonstrate(folder, request, act, *more):
    """Run the command, and let `act` use its page in a browser as a person would."""
    command = [sys.executable, "-m", "harvest", "-C", folder, "tasks", "generate", "--json", *more]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--demonstrate", request], **pipes) as process, ExitStack() as running:
        running.callback(process.terminate)
        page = launch_chromium(running).new_page(viewport={"width": 1400, "height": 1000})
        page.goto(re.search(r"http\S+", process.stderr.readline())[0])
        page.get_by_text("Ready.").wait_for()
        assert page.request.post(page.url + "x", data={"kind": "finish"}).status == 404
        act(lambda x, y: page.get_by_role("img").click(position={"x": x, "y": y}), page.keyboard)
        page.get_by_role("button", name="Finish").click()
        output, errors = process.communicate(timeout=300)
    (made,) = json.loads(output)["proposals"]
    return tomllib.loads((folder / "tasks" / made["file"]).read_text()) if made["file"] else errors


@pytest.mark.slow
@pytest.mark.heavy
def test_a_demonstration_becomes_a_task(tmp_path):
    def act(click, keyboard):
        click(40, 50)  # Add a product
        click(120, 54)
        keyboard.type("Bed {xl}}")
        keyboard.press("Backspace")
        click(90, 79)
        click(100, 130)  # blue
        click(85, 104)  # Save

    file = demonstrate(campaign(tmp_path), 'Add "Bed {xl}" in blue.', act)
    assert (file["instruction"], file["parameters"]) == (
        'Add "{product}" in blue.',
        [{"product": "Bed {xl}"}],
    )
    steps = [
        {"fill": "Product", "text": "{product}"},
        {"select": "Colour", "text": "blue"},
        {"click": "Save"},
    ]
    assert file["reference"] == [{"click": "Add a product"}, *steps]


@pytest.mark.parametrize(("typed", "written"), [(PASSWORD, "{P}"), ("my own word", "{TYPED_PASSWORD}")])
def test_a_password_that_is_typed_in_pieces_is_not_written_down(typed, written):
    empty = Element("textbox", "Confirm", 0, 0, 9, 9, True, True, focused=True, id="3")
    filled = replace(empty, value="•" * 8)
    sources = [
        f"keyboard_type({typed[:4] + 'x'!r})",
        "keyboard_press('Backspace')",
        f"keyboard_type({typed[4:]!r})",
    ]
    recording = [
        RecordedStep(s, parse_actions(s), [filled if n else empty], [filled]) for n, s in enumerate(sources)
    ]
    steps = WebStepNamer("http://shop/", Masker({"{P}": PASSWORD}), ["Do it.", "{P}"]).name_all(recording)
    assert steps == [NamedStep({"fill": "Confirm", "text": written})]


@needs_desktop
@pytest.mark.slow
@pytest.mark.heavy
def test_on_the_desktop(tmp_path):
    shipped = (SHIPPED / "editor/append-line.toml").read_text()
    start = 'fixtures."Documents/a.txt" = "one"\nsetup = [{ open = ["mousepad", "Documents/a.txt"] }]\n'
    top = """request = 'Begin a.txt with "{word}".'
        parameters = [{ word = "zero" }]
        reference = [{ type = "{word}" }, { press = "ctrl+s" }]
        near_miss = [{ type = "{word}s" }, { press = "ctrl+s" }]
        verifier = [{ file = "Documents/a.txt", text = "{word}one" }]"""
    scripted = start + top.replace('{ press = "ctrl+s" }', '{ bash = "true" }')
    proposals = proposal("same", shipped), proposal("script", scripted), proposal("top", start + top)
    first = reply(*proposals, trials=[trial(start + 'reference = [{ type = "A" }, { press = "ctrl+s" }]')])
    result, asked = by_model(campaign(tmp_path, "desktop"), first, reply(finished=True))
    assert [each["cause"] for each in result["proposals"]] == ["duplicate", "not_allowed", None]
    assert "Exec=mousepad" in asked[0] and "'text': 'Aone'" in asked[1]

    def act(_, keyboard):
        keyboard.press("Control+a")
        keyboard.type("two")
        keyboard.press("Control+s")

    (tmp_path / "start.toml").write_text(start)
    file = demonstrate(tmp_path, "Make a.txt say two, and no more.", act, "--start", "start.toml")
    assert file["reference"] == [{"press": "ctrl+a"}, {"type": "{text}"}, {"press": "ctrl+s"}]
    assert file["verifier"] == [{"file": "Documents/a.txt", "text": "{text}"}]
