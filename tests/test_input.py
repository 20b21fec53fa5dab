"""Files as people really save them give the same result, or a message with the file, the key and the fix."""

import json
import random
import re
from functools import partial

import pytest

from harvest.campaign.seed import require_valid_seed
from harvest.config import Config, read_config
from harvest.envs import open_environment
from harvest.envs.desktop.taskfile import read_task
from harvest.envs.osworld.environment import OSWorldEnvironment
from harvest.errors import InputError
from harvest.workspace import Workspace
from splits import read_suite

BACKBONE = '[backbone]\nmodel = "openai:m"\n'
CONFIG = BACKBONE + '[harness]\npath = "é"\n[prices]\n"openai:m" = { input = 2, output = 0.5 }\n'
DESKTOP = 'format = 1\nrequest = """Café\nnow"""\n[fixtures]\n"a.txt" = "é"\n[[verifier]]\nfile = "a.txt"\n'
OSWORLD = {"id": "job", "instruction": "Café", "config": [], "evaluator": {"func": "check"}}


def osworld_task(folder):
    return OSWorldEnvironment({"python": "p", "checkout": "c", "tasks": folder}).load_task("own", "job")


KINDS = {
    "harvest.toml": (CONFIG, read_config),
    "own/job.toml": (DESKTOP, partial(read_task, domain="own", task_id="job")),
    "own/job.json": (json.dumps(OSWORLD, indent=1, ensure_ascii=False), osworld_task),
    "suite.json": ('{\n"é": ["a"]\n}\n', lambda folder: read_suite(folder / "suite.json")),
}


def read(folder, name, content):
    (path := folder / name).parent.mkdir(exist_ok=True)
    if callable(content):
        content(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return KINDS[name][1](folder)


def error_message(folder, name, content):
    with pytest.raises(InputError) as raised:
        read(folder, name, content)
    assert str(raised.value).startswith(f"{folder / name}: ")
    return str(raised.value)


@pytest.mark.parametrize("name", KINDS)
def test_encodings_and_line_ends_make_no_difference(tmp_path, name):
    plain = read(tmp_path, name, text := KINDS[name][0])
    for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
        for end in ("\n", "\r\n", "\r"):
            assert read(tmp_path, name, ("\ufeff" + text.replace("\n", end)).encode(encoding)) == plain


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_utf_32_and_unmarked_utf_16_are_refused(tmp_path, name, encoding):
    for text in (KINDS[name][0], KINDS[name][0].replace("é", "e")):
        assert "not UTF-8 text. Save it as UTF-8" in error_message(tmp_path, name, text.encode(encoding))


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: " \n", "is empty"),
        (lambda text: text.encode("cp1252"), "Save it as UTF-8"),
        (lambda text: text.replace('"', "“", 1), r"line [12],? column .* straight"),
        (lambda text: f"```\n{text}\n```", r"is not valid .*line 1,? column 1\b"),
        (lambda text: "\u200b" + text, r"line 1,? column 1\b.* Retype"),
        (lambda text: text + " " * 2**24, "is larger than"),
        (lambda text: lambda path: path.mkdir(), "Is a directory"),
        (lambda text: lambda path: path.symlink_to("gone"), "is a link to gone"),
        (lambda text: lambda path: path.symlink_to(path.name), "leads to no file"),
    ],
)
def test_an_unreadable_file_is_named_with_its_cause(tmp_path, name, damage, words):
    assert re.search(words, error_message(tmp_path, name, damage(KINDS[name][0])))


@pytest.mark.parametrize("depth", [65, 100_000])
def test_deep_nesting_is_refused(tmp_path, depth):
    lists, key = "[" * depth + "]" * depth, ".".join("a" * depth)
    for text in (f"a = {lists}", f"{key} = 1", f"[{key}]", f"a = {{ {key} = 1 }}"):
        assert "within 64 levels" in error_message(tmp_path, "harvest.toml", text)
    assert "within 64 levels" in error_message(tmp_path, "own/job.json", lists)


def test_nesting_up_to_the_limit_is_read(tmp_path):
    deep = OSWORLD | {"more": json.loads("[" * 63 + "]" * 63)}
    assert read(tmp_path, "own/job.json", json.dumps(deep)).spec == deep


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ('model = "b"', ["line 3, column 12", "Cannot overwrite a value"]),
        ("[backbone]", ["line 3, column 10", "Cannot declare ('backbone',) twice"]),
        ("effort = high", ["Invalid value (at line 3, column 10)", 'a = "text"']),
        ("temperature: 1", ["line 3, column 12", "Expected '=' after a key"]),
        ("temperature = 0,5", ["after a statement (at line 3, column 16)", "b = 0.5"]),
        ("temperature = .5", ["Invalid value (at line 3, column 15)", "b = 0.5"]),
        ("temperature = 1,", ["line 3, column 16", "Expected newline"]),
        ("top_p = None", ["Invalid value (at line 3, column 9)", "Retype that line"]),
        ("// cold", ["line 3, column 1", "Invalid statement"]),
        ("[budget]\ndollars = $20", ["Invalid value (at line 4, column 11)", "b = 0.5"]),
        ("[sandbox]\nrequired = True", ["Invalid value (at line 4, column 12)", "c = true"]),
        ('[harness]\npath = "C:\\Users"', ["line 4, column 13", "Invalid hex value", "each \\ twice"]),
        ("[models.openai:m]", ["line 3, column 15", '[models."openai:NAME"]']),
        ("[prices]\nopenai:m = { input = 1, output = 1 }", ["line 4, column 7", '"openai:NAME"']),
        ('[prices]\n"a:b" = { input = 1, output = 1, }', ["line 4, column 34", "Invalid initial character"]),
        ("max_tokens = " + "9" * 5000, ["thousands of digits"]),
        ("temperature = true", ["backbone.temperature: Input should be a number, not true or false."]),
        ('max_tokens = "many"', ["backbone.max_tokens: Input should be a valid integer"]),
        ("max_tokens = 0", ["backbone.max_tokens: Input should be greater than or equal to 1."]),
        ('[harness]\neditable = "*.py"', ["harness.editable: Input should be a valid tuple. Write a list"]),
        ("[harness]\neditable = [1]", ["harness.editable.1: Input should be a valid string"]),
        ('[harness]\nentry = "agent.py"', ["harness.entry", "module:Class"]),
        ("[[search]]", ["search: Input should be a valid dictionary", "Write a table"]),
        ('[search]\ngate = "stagd"', ["'staged' or 'paper'"]),
        ('[prices]\n"a:b" = 3', ['prices."a:b"', "{ input = 2, output = 10 }"]),
        (
            '[prices]\n"a:b" = { input = "$3", output = 1 }',
            ['prices."a:b".input: Input should be a valid number'],
        ),
        ('[prices]\n"a:b" = { input = 3 }', ['prices."a:b".output: Field required. Add it.']),
        ('[environment]\nfolder = "a"', ["environment.folder is not a known key"]),
        ("[search]\nzzz = 1", ["Remove it, or use one of strategy, options, gate"]),
    ],
)
def test_a_mistake_in_the_config_gets_its_key_and_fix(tmp_path, lines, words):
    message = error_message(tmp_path, "harvest.toml", BACKBONE + lines)
    assert [word for word in words if word not in message] == []


@pytest.mark.parametrize(
    ("lines", "meant"),
    [
        ("[serach]", "search"),
        ("Max-Tokens = 5", "backbone.max_tokens"),
        ("repeats = 5", "search.repeats"),
        ("[search]\nmax_steps = 5", "environment.max_steps"),
        ('[backbone.grounding]\nmodle = "a:b"', "backbone.grounding.model"),
        ("[sandbox.engineer]\nwriteable = []", "sandbox.engineer.writable"),
        ('[models."openai:m-4.1"]\nbaseurl = "http://a"', 'models."openai:m-4.1".base_url'),
        ('[prices]\n"a:b" = { input = 1, ouput = 1 }', 'prices."a:b".output'),
        ('[models."opnai:m"]', 'models."openai:m"'),
        ("[prices]\nm = { input = 1, output = 1 }", 'prices."openai:m"'),
    ],
)
def test_a_misspelt_or_misplaced_key_gets_one_suggestion(tmp_path, lines, meant):
    (line,) = error_message(tmp_path, "harvest.toml", BACKBONE + lines).splitlines()
    assert line.endswith(f"Did you mean {meant}?")


def test_other_models_may_be_described(tmp_path):
    config = read(tmp_path, "harvest.toml", BACKBONE + '[models."local:m"]\n[models."openai:m2"]')
    assert list(config.models) == ["local:m", "openai:m2"]


@pytest.mark.parametrize(
    ("kind", "line", "words"),
    [
        ("desktop", "widht = 800", "Did you mean environment.options.width?"),
        ("desktop", "height = true", "environment.options.height: Input should be greater than"),
        ("browser", "max_steps = 5", "Did you mean environment.max_steps?"),
        ("external", 'task = "a"', "Did you mean environment.options.tasks?"),
        ("osworld", 'python = "p"\nchekout = "c"', "Did you mean environment.options.checkout?"),
    ],
)
def test_an_environments_options_are_explained_too(tmp_path, kind, line, words):
    text = f'{BACKBONE}[environment]\nkind = "{kind}"\n[environment.options]\n{line}'
    with pytest.raises(InputError, match=r"\Aharvest\.toml: .*\Z") as raised:
        open_environment(read(tmp_path, "harvest.toml", text).environment)
    assert words in str(raised.value)


@pytest.mark.parametrize(
    "line",
    ["api_key = SECRET", 'api_key = "SECRET"', "token = “SECRET”", '[models]\n"a:b" = ["SECRET"]'],
)
def test_a_message_never_repeats_what_may_be_a_key(tmp_path, line):
    assert "SECRET" not in error_message(tmp_path, "harvest.toml", BACKBONE + line)


@pytest.mark.parametrize("lines", ["[LONG]\n[LONG]", "LONG = 1", 'max_tokens = "LONG"'])
def test_a_message_never_repeats_a_huge_key_or_value(tmp_path, lines):
    assert len(error_message(tmp_path, "harvest.toml", BACKBONE + lines.replace("LONG", "x" * 10**5))) < 600


def test_a_config_that_notepad_renamed_is_pointed_out(tmp_path):
    (tmp_path / "harvest.toml.txt").write_text(CONFIG)
    with pytest.raises(InputError, match=r"Rename harvest\.toml\.txt"):
        read_config(tmp_path)


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("own/job.toml", '"é"', '{ txt = "é" }', 'Did you mean fixtures."a.txt".text?'),
        (
            "own/job.toml",
            '"é"',
            "{ sheets = { A = [[1, {}]] } }",
            "sheets.A.1.2: Input should be a valid string",
        ),
        ("own/job.toml", '"é"', "{ sheets = { A = [[true]] } }", "sheets.A.1.1: Input should be a number"),
        ("own/job.toml", "[[verifier]]", "[verifier]", "verifier: Input should be a valid list"),
        ("own/job.toml", "request", "requst", "Did you mean request?"),
        ("own/job.json", "instruction", "instrution", "Did you mean instruction?"),
        ("own/job.json", "config", "confg", "Did you mean config?"),
        ("own/job.json", "func", "Func", "Did you mean evaluator.func?"),
        ("own/job.json", '"check"', "3", "evaluator.func: Input should be a valid string"),
        ("own/job.json", '"check"', '"check",', "trailing commas"),
        ("own/job.json", "config", "id", "'id' appears twice"),
        ("own/job.json", "Café", " ", "instruction: String should match pattern '\\S'. It is blank"),
        ("own/job.json", "[]", "None", "Expecting value: line 4 column 12"),
        ("own/job.json", "Café", "C:\\Users", "Invalid \\escape: line 3 column 20"),
    ],
)
def test_a_mistake_in_a_task_gets_its_key_and_fix(tmp_path, name, old, new, words):
    (line,) = error_message(tmp_path, name, KINDS[name][0].replace(old, new)).splitlines()
    assert words in line


def test_a_misnamed_task_file_is_pointed_out(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "Job.json").write_text("{}")
    with pytest.raises(InputError, match=r"The nearest is own/Job\.json"):
        osworld_task(tmp_path)


def test_any_value_at_any_key_is_read_or_explained(tmp_path):
    values = [
        "true",
        "-1",
        "nan",
        "0x" + "f" * 4000,
        '""',
        "2026-01-01",
        "[[1]]",
        "[{}]",
        "{ a = { b = 1 } }",
    ]
    keys = [
        f"{table}.{key}"
        for table, field in Config.model_fields.items()
        for key in getattr(field.annotation, "model_fields", ['"a:b"', '"a:b".input', '"a:b".api'])
    ]
    rng, refused = random.Random(1), []
    for key in keys * 4:
        text = f"{key} = {rng.choice(values)}\n" + 'backbone.model = "a:b"' * (key != "backbone.model")
        try:
            read(tmp_path, "harvest.toml", text).model_dump_json()
        except InputError as error:
            refused.append(key.partition(".")[0] in str(error))
    assert all(refused) and len(refused) > 3 * len(keys)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("HARNESS.md", "Card".encode("utf-16"), "Save it as UTF-8"),
        ("HARNESS.md", "Café".encode("cp1252"), "Save it as UTF-8"),
        ("HARNESS.md", b"a" * 2**22, "larger than 2 MiB"),
        ("harness.md", b"Card", "Rename harness.md"),
    ],
    ids=["utf-16", "cp1252", "large", "case"],
)
def test_a_card_that_patches_would_garble_is_refused(tmp_path, name, content, words):
    (tmp_path / "harness").mkdir()
    (tmp_path / "harness" / name).write_bytes(content)
    workspace = Workspace(tmp_path / "store.git")
    seed = workspace.freeze(tmp_path / "harness", "Seed")
    with pytest.raises(InputError, match=words):
        require_valid_seed(workspace, seed, Config(backbone={"model": "a:b"}))
