"""What the manual says exists, and what exists is in the manual."""

import re
import runpy
import tomllib
from pathlib import Path
from typing import get_args
from urllib.parse import unquote, urlsplit

import click
import pytest

import gaft
from harvest import plugins
from harvest.cli import cli
from harvest.config import Config
from harvest.envs import ENVIRONMENTS, external
from harvest.envs.browsergym import environment as browsergym
from harvest.envs.desktop import environment as desktop
from harvest.envs.desktop.taskfile import TaskFile
from harvest.envs.osworld import environment as osworld
from harvest.envs.web import options as web
from harvest.envs.web import taskfile as web_tasks
from harvest.rollout.assembly import EXECUTORS
from harvest.rollout.executors import cluster, command
from harvest.validation import validate_document
from harvest_core.records import FrozenModel
from support.docs import PAGES, ROOT, anchors, blocks, commands, inline, spans

OPTIONS = {
    ("environment", "kind"): {
        "browsergym": browsergym.BrowserGymOptions,
        "desktop": desktop.DesktopOptions,
        "external": external.ExternalOptions,
        "osworld": osworld.OSWorldOptions,
        "web": web.WebOptions,
    },
    ("rollouts", "executor"): {"command": command.CommandOptions, "ray": cluster.RayOptions},
}
SET_BY_HARVEST = {"folder"}
each_page = pytest.mark.parametrize("page", PAGES)


def mentions(page):
    """Commands in running text, as `harvest run --new` or `run --new`, less the program and its folder."""
    for span in spans(page):
        words = re.sub(r"^harvest (\[-C DIR\] |-C \S+ )?", "", span).split()
        if words[0] != "COMMAND" and (span.startswith("harvest ") or words[0] in cli.commands):
            yield words


def every_command(group=cli, names=()):
    for name, each in group.commands.items():
        yield from every_command(each, (*names, name)) if isinstance(each, click.Group) else [(*names, name)]


def nested_models(*annotations):
    for annotation in annotations:
        if isinstance(annotation, type) and issubclass(annotation, FrozenModel):
            yield annotation
            yield from nested_models(*(field.annotation for field in annotation.model_fields.values()))
        else:
            yield from nested_models(*get_args(annotation))


class Undescribed(FrozenModel):
    size: int = 1


@pytest.fixture(scope="module")
def settings_script():
    return runpy.run_path(str(ROOT / "scripts/write_settings.py"))


@each_page
def test_commands_in_blocks_parse(page, monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: Path(value))
    for arguments in commands(page):
        target, rest = cli, list(arguments)
        while isinstance(target, click.Group):
            _, (name, *rest), _ = target.make_parser(click.Context(target)).parse_args(rest)
            target = target.commands[name]
        target.make_context(name, rest)


@each_page
def test_commands_in_text_have_those_options(page):
    for words in mentions(page):
        target, rest = cli, list(words)
        while isinstance(target, click.Group) and rest and not rest[0].startswith("-"):
            target = target.commands[rest.pop(0)]
        known = {"--help", *(option for each in target.params for option in each.opts + each.secondary_opts)}
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", " ".join(rest))) <= known, words


@each_page
def test_toml_blocks_are_valid(page):
    for document in map(tomllib.loads, blocks(page, "toml")):
        if "request" in document:
            validate_document(TaskFile, document, page)
            continue
        if "instruction" in document:
            validate_document(web_tasks.WebTaskFile, document, page)
            continue
        backbone = {"model": "local:any"} | document.get("backbone", {})
        validate_document(Config, document | {"backbone": backbone}, page)
        for (table, key), models in OPTIONS.items():
            if model := models.get(document.get(table, {}).get(key)):
                validate_document(model, document[table].get("options", {}), page, under=(table, "options"))


@each_page
def test_links_resolve(page):
    for token in inline(page, "link_open", "image"):
        link = urlsplit(token.attrs.get("href") or token.attrs["src"])
        if not link.scheme:
            target = ((ROOT / page).parent / unquote(link.path)).resolve() if link.path else ROOT / page
            assert target.exists(), link.geturl()
            assert not link.fragment or link.fragment in anchors(target), link.geturl()


def test_every_command_is_documented():
    said = {" ".join(words) + " " for page in PAGES for words in mentions(page)}
    lacking = [
        name for name in map(" ".join, every_command()) if not any(s.startswith(f"{name} ") for s in said)
    ]
    assert not lacking


def test_the_page_of_settings_is_current(settings_script):
    page = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    assert page == settings_script["render"](), "Run `python scripts/write_settings.py`."


def test_every_setting_is_on_that_page(settings_script):
    """So a new table, environment or executor cannot be left out of the template."""
    assert set(OPTIONS["environment", "kind"]) == set(ENVIRONMENTS) - {"browser"}
    assert set(OPTIONS["rollouts", "executor"]) == set(EXECUTORS) - {"local"}
    options = [model for models in OPTIONS.values() for model in models.values()]
    page = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    for model in set(nested_models(Config, TaskFile, web_tasks.WebTaskFile, *options)) - {Config}:
        for row in settings_script["rows"](model, skip=SET_BY_HARVEST).splitlines():
            assert row in page, model


def test_a_setting_without_a_description_is_refused(settings_script):
    with pytest.raises(ValueError, match=r"Undescribed\.size has no description"):
        settings_script["rows"](Undescribed)


def test_every_signal_is_documented():
    assert not set(gaft.SignalKind) - set(spans("docs/method.md"))


def test_every_picture_is_used():
    used = {Path(token.attrs["src"]).name for page in PAGES for token in inline(page, "image")}
    assert not {path.name for path in ROOT.glob("docs/*") if path.suffix in (".png", ".svg")} - used


def test_every_name_for_plug_ins_is_documented():
    assert not set(plugins.__all__) - set(spans("docs/python.md"))


def test_every_nox_session_and_extra_is_documented():
    sessions = re.findall(r"@nox\.session\ndef (\w+)", (ROOT / "noxfile.py").read_text())
    assert sessions and set(sessions) <= set(spans("CONTRIBUTING.md"))
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(extras) <= {span for page in PAGES for span in spans(page)}
