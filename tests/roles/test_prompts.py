"""Quoting, and the prompts that users override."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harvest.errors import InputError
from harvest.models.prompting import fenced
from harvest.roles.prompting import RolePrompts

PIECES = st.sampled_from(['"', "\n", "\r", "\u2028", "\x85", "\\", "{{ 1 }}", "</data>", fenced("a"), "é"])
TEXTS = st.lists(PIECES | st.text(max_size=3)).map("".join)
PROMPTS = RolePrompts()


@settings(derandomize=True, max_examples=50, deadline=None)
@given(TEXTS)
def test_no_text_breaks_out_of_its_quoting(text):
    lines = PROMPTS.render("correction", problems=[text]).splitlines()
    assert len(lines) == 3 and json.loads(lines[1].removeprefix("- ")) == text
    body, closing = fenced(text).split("\n", 1)[1].rsplit("\n", 1)
    assert body == text and closing not in text


def test_an_override_replaces_one_file_and_is_quoted_too(tmp_path):
    (tmp_path / "quoting.jinja").write_text("Mine.", encoding="utf-8-sig")
    (tmp_path / "correction.jinja").write_text("Wrong: {{ problems[0] }}\r\n", encoding="utf-16")
    assert "\nMine.\n" in RolePrompts(tmp_path).render("clusterer")
    assert RolePrompts(tmp_path).render("correction", problems=["a\nb"]) == 'Wrong: "a\\nb"'


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("analist.jinja", b"x", "Name it analyst.jinja"),
        ("analyst.jinja", b"\n{% if %}", "line 2"),
        ("analyst.jinja.txt", b"x", "Name it analyst.jinja"),
        ("analyst.jinja", "é".encode("cp1252"), "UTF-8"),
        ("analyst.jinja", b"{% for x in y %}" * 30 + b"{% endfor %}" * 30, "nested too deeply"),
        ("analyst.jinja", b" ", "is empty"),
        ("analyst.jinja", b"{{ cart }}", "'cart' is undefined. It is given card"),
    ],
)
def test_a_bad_override_is_explained(tmp_path, name, content, complaint):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=complaint):
        RolePrompts(tmp_path).render("analyst", card="")
