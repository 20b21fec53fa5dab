"""A stored web rollout, which every release must read. The file is never made again."""

import json
import tarfile
from pathlib import Path

import pytest

from gaft import Action, ActionKind, ElementRef, Point, read_run


@pytest.fixture
def folder(tmp_path):
    with tarfile.open(Path(__file__).with_name("web-rollout-1.tar.xz")) as archive:
        archive.extractall(tmp_path, **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))
    return tmp_path / "ask" / "ask-1"


def test_it_is_read_whole(folder):
    run = read_run(folder)
    first, last = run.steps
    assert (run.status, run.score, run.answer, run.warnings) == ("scored", 1, "Lamp", ())
    assert first.actions == (
        Action(ActionKind.click, Point(54, 58), element=ElementRef("2", "link", "Add a product")),
    )
    assert last.url.endswith("/new") and [each.id for each in last.elements if each.name == "Save"] == ["5"]
    assert json.loads(first.exchanges[0].request)["documents"] == ["Lamp"] and first.before.is_file()


@pytest.mark.parametrize(
    ("record", "warning"),
    [('{"harvest_run": 99}', "Upgrade Harvest"), ('{"harvest_run": 1}', "damaged"), ("", "JSON")],
)
def test_without_its_record_it_is_read_from_osworlds_files_with_a_warning(folder, record, warning):
    (folder / "run.json").write_text(record)
    run = read_run(folder)
    assert (run.score, run.answer, len(run.steps)) == (1, "Lamp", 2) and warning in run.warnings[0]
