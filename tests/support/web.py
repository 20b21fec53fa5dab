"""Campaign folders for the shop in shop.py. Its password is in the variable SHOP_PASSWORD."""

import json
import shutil
import textwrap
from pathlib import Path

from harvest.envs.web.environment import WebEnvironment
from harvest.envs.web.taskfile import read_web_suite
from splits import Sizes, stratified_split, write_split

PASSWORD = "open & se+same/42"
OPTIONS = {
    "app": "shop",
    "start": "{python} shop.py {port}",
    "url": "http://127.0.0.1:{port}/",
    "state": ["shop.db"],
    "database": "shop.db",
    "secrets": ["SHOP_PASSWORD"],
    "login": [{"fill": "Password", "text": "{SHOP_PASSWORD}"}, {"click": "Log in"}],
    "logged_in": "Log out",
    "viewport": [640, 400],
}
ADD = """
instruction = 'Add the product "{name}" in {colour}.'
start = "new"
parameters = [
    { name = "Desk", colour = "blue", code = 2 },
    { name = "O'Neill chair", colour = "blue", code = 2 },
    { name = "Shelf", colour = "blue", code = 2 },
]
reference = [
    { fill = "Product", text = "{name}" },
    { select = "Colour", text = "{colour}" },
    { click = "Save" },
]
near_miss = [{ fill = "Product", text = "{name}" }, { click = "Save" }]

[[check]]
sql = "SELECT colour FROM products WHERE name = '{name}'"
equals = "{code}"
"""
ASK = """
instruction = "Which product is in the shop? ({asker} asks.)"
parameters = [{ asker = "Ann" }, { asker = "Bo" }, { asker = "Cy" }]
reference = [{ answer = "It is the lamp." }]
near_miss = [{ answer = "Lamps and desks" }]

[[check]]
read = "answer"
contains = "Lamp"
"""


def task(check, more=""):
    """The text of a task file with one check."""
    return f'instruction = "Do it."\n{more}\ncheck = [{{ {check} }}]'


def write_shop(folder, tasks=None):
    """`tasks` are the texts of task files, by name."""
    (folder / "shop").mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).with_name("shop.py"), folder / "shop")
    (folder / "tasks").mkdir(exist_ok=True)
    for name, text in (tasks or {"add": ADD, "ask": ASK}).items():
        (folder / "tasks" / f"{name}.toml").write_text(textwrap.dedent(text))
    return folder


def shop(folder, **options):
    """An option that is None is left out."""
    return WebEnvironment({k: v for k, v in (OPTIONS | options).items() if v is not None}, folder)


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {toml(inner)}" for key, inner in value.items()) + " }"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def make_web_campaign(folder, agent, tasks=None, **settings):
    """One task of each file for search, validation and test. `settings` are sections of harvest.toml."""
    suite = read_web_suite(write_shop(folder, tasks) / "tasks")
    write_split(stratified_split(suite, Sizes(*[len(suite.domains)] * 3), 0), folder / "split")
    (folder / "harness").mkdir()
    (folder / "harness" / "agent.py").write_text(textwrap.dedent(agent))
    (folder / "harness" / "HARNESS.md").write_text("# An agent\n")
    sections = {
        "backbone": {"model": "support.world.SharedWords:none", "temperature": 0},
        "environment": {"kind": "web", "max_steps": 5, "options": OPTIONS},
        "search": {"gate": "paper", "repeats": 1, "rounds": 1, "attempts": 1},
        "rollouts": {"workers": 1, "deadline_seconds": 120},
    }
    lines = [
        f"{name} = {toml(sections.get(name, {}) | settings.get(name, {}))}" for name in sections | settings
    ]
    (folder / "harvest.toml").write_text("\n".join(lines) + "\n")
    return folder
