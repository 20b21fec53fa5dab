"""Each page, heading and command that the source names exists."""

import re
import subprocess

from harvest.cli import cli
from support.docs import ROOT, anchors

CITATION = re.compile(r"(?<![\w/.-])(?:\.\./)*(docs/[\w-]+\.(?:md|png|svg))(?:#([\w-]+))?")


def lines_with(text):
    search = ["git", "grep", "--untracked", "-IF", text, "--", ".", ":!tests/formats"]
    found = subprocess.run(search, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    return [line.partition(":")[::2] for line in found.splitlines()]


def broken(text):
    for match in CITATION.finditer(text):
        page, anchor = match.groups()
        if not (ROOT / page).exists() or (anchor and anchor not in anchors(page)):
            yield match[0]


def test_a_missing_page_or_heading_is_noticed():
    page = "docs/tutorial.md"
    missing = [f"{page}#uninstall", page.replace("tutorial", "nothing")]
    assert list(broken(f"See {page}#install, ../{page}, {missing[0]} and {missing[1]}.")) == missing


def test_what_the_source_cites_exists():
    assert not [(file, name) for file, line in lines_with("docs/") for name in broken(line)]


def test_the_commands_that_messages_advise_exist():
    command = re.compile(r"`harvest (?:-C \S+ )?([a-z][a-z-]*)")
    named = {(file, name) for file, line in lines_with("`harvest ") for name in command.findall(line)}
    assert named and not [(file, name) for file, name in named if name not in cli.commands]
