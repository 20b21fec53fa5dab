"""Write docs/settings.md from the classes that read the settings: `python scripts/write_settings.py`.

A key's meaning is the docstring under its field. The page's own words are in settings.md.jinja.
"""

import ast
import inspect
import itertools
import json
import math
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any
from unittest import mock

import jinja2
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from harvest.config import Config
from harvest.config.impact import Impact, impact_of
from harvest.importing import load_class

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
CHANGES = {Impact.SCORE: "rerun", Impact.SEARCH: "fixed", Impact.NONE: "free", None: "free"}


def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """Return the docstring under each of the model's fields, inherited ones included."""
    found = {}
    for owner in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        [definition] = ast.parse(inspect.getsource(owner)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in itertools.pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = " ".join(text.split())
    return found


def default_text(field: FieldInfo) -> str:
    """Return the default as TOML writes it. It is empty where there is no value to write."""
    if field.is_required():
        return "required"
    with mock.patch.dict(os.environ, clear=True):  # a default may come from a variable
        value = field.get_default(call_default_factory=True, validated_data={})
    if value in (None, "", (), [], {}, math.inf) or isinstance(value, BaseModel | Path):
        return ""
    return f"`{json.dumps(value)}`"


def rows(model: type[BaseModel], skip: Collection[str] = (), table: str | None = None) -> str:
    """Return a Markdown row for each key. For a `table` of harvest.toml, add what changing the key does."""
    meanings, lines = descriptions(model), []
    for key, field in model.model_fields.items():
        if key in skip:
            continue
        if key not in meanings:
            raise ValueError(f"{model.__name__}.{key} has no description. Write a docstring under it.")
        cells = [f"`{key}`", default_text(field), meanings[key].replace("|", "\\|")]
        if table:
            cells.append(CHANGES[impact_of(model, key) or impact_of(Config, table)])
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def render() -> str:
    def model(path: str) -> Any:
        return load_class(f"harvest.{path}", {}, "settings")

    source = Path(__file__).with_name("settings.md.jinja").read_text(encoding="utf-8")
    templates = jinja2.Environment(undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    return templates.from_string(source).render(config=Config, model=model, rows=rows)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
