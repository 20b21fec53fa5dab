"""Each page and heading of the manual that the source names exists."""

import re
import subprocess

from support.docs import ROOT, anchors

CITATION = re.compile(r"(?<![\w/.-])(?:\.\./)*(docs/[\w-]+\.(?:md|png|svg))(?:#([\w-]+))?")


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
    search = ["git", "grep", "--untracked", "-I", "docs/", "--", ".", ":!tests/formats"]
    lines = subprocess.run(search, cwd=ROOT, check=True, capture_output=True, text=True).stdout.splitlines()
    assert not [(line.partition(":")[0], name) for line in lines for name in broken(line.partition(":")[2])]
