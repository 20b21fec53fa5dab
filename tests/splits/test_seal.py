import hashlib
import json
import shutil

import pytest

from harvest import InputError
from splits import OpenSplit, Split, Suite, open_seal, read_split, write_split

SPLIT = Split(Suite.of({"a": ["s1", "s2"]}), Suite.of({"a": ["v1"]}), Suite.of({"a": ["t1"], "b": ["t2"]}))
OTHER = Suite.of({"a": ["other"]})
FILES = ["seal.json", "sealed/test.json", "search.json", "validation.json"]


@pytest.fixture
def folder(tmp_path):
    write_split(SPLIT, tmp_path / "split")
    return tmp_path / "split"


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_split_comes_back_as_written(tmp_path):
    seal = write_split(SPLIT, tmp_path)
    assert sorted(contents(tmp_path)) == FILES
    assert seal.count == 2
    assert read_split(tmp_path) == OpenSplit(SPLIT.search, SPLIT.validation, seal)
    assert open_seal(tmp_path) == SPLIT.test


def test_the_commitment_follows_the_documented_recipe(folder):
    salt = json.loads((folder / "sealed/test.json").read_text())["salt"]
    commitment = hashlib.sha256(salt.encode() + b':{"a":["t1"],"b":["t2"]}').hexdigest()
    assert json.loads((folder / "seal.json").read_text()) == {
        "format": 1,
        "count": 2,
        "commitment": commitment,
    }


def test_the_open_files_hold_neither_test_ids_nor_the_salt(folder):
    files = contents(folder)
    salt = json.loads(files.pop("sealed/test.json"))["salt"]
    assert not [secret for secret in ("t1", "t2", salt) if secret.encode() in b"".join(files.values())]


def test_every_seal_has_its_own_salt(folder, tmp_path):
    assert write_split(SPLIT, tmp_path / "again").commitment != read_split(folder).seal.commitment


def test_only_opening_needs_the_sealed_file(folder):
    shutil.rmtree(folder / "sealed")
    assert read_split(folder).search == SPLIT.search
    with pytest.raises(InputError, match=r"test\.json: cannot be read"):
        open_seal(folder)


def test_writing_the_same_split_again_changes_nothing(folder):
    before = contents(folder)
    assert write_split(SPLIT, folder) == read_split(folder).seal
    assert contents(folder) == before


@pytest.mark.parametrize("lost", ["search.json", "validation.json", "seal.json"])
def test_an_interrupted_write_is_finished(folder, lost):
    before = contents(folder)
    (folder / lost).unlink()
    write_split(SPLIT, folder)
    assert contents(folder) == before


@pytest.mark.parametrize("part", ["search", "validation", "test"])
def test_a_different_split_is_never_overwritten(folder, part):
    before = contents(folder)
    with pytest.raises(InputError, match="belongs to a different split"):
        write_split(Split(**vars(SPLIT) | {part: OTHER}), folder)
    assert contents(folder) == before


def test_a_seal_whose_file_is_kept_elsewhere_is_not_replaced(folder):
    shutil.rmtree(folder / "sealed")
    before = contents(folder)
    with pytest.raises(InputError, match="cannot be checked"):
        write_split(SPLIT, folder)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("sealed/test.json", {"tasks": {"a": ["t1"], "b": ["easier"]}}),
        ("sealed/test.json", {"tasks": {"a": ["t2"], "b": ["t1"]}}),
        ("sealed/test.json", {"salt": "0" * 64}),
        ("seal.json", {"commitment": "0" * 64}),
        ("seal.json", {"count": 3}),
    ],
)
def test_a_changed_seal_does_not_open(folder, name, changes):
    edit(folder / name, **changes)
    with pytest.raises(InputError, match="does not match the commitment"):
        open_seal(folder)


def test_files_saved_again_on_windows_still_open(folder):
    for name in FILES:
        (folder / name).write_text((folder / name).read_text(), encoding="utf-16", newline="\r\n")
    assert open_seal(folder) == SPLIT.test


def test_overlapping_open_parts_are_refused(folder):
    edit(folder / "validation.json", b=["s1"])
    with pytest.raises(InputError, match="'s1' is in both search and validation"):
        read_split(folder)


def test_a_test_task_added_to_search_is_caught_on_opening(folder):
    edit(folder / "search.json", b=["t2"])
    with pytest.raises(InputError, match="'t2' is in both search and test"):
        open_seal(folder)


def test_an_empty_part_is_neither_written_nor_read(folder):
    with pytest.raises(InputError, match="test part has no tasks"):
        Split(SPLIT.search, SPLIT.validation, Suite.of({}))
    edit(folder / "search.json", a=[])
    with pytest.raises(InputError, match="search part has no tasks"):
        read_split(folder)


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("seal.json", {"format": 2}, "Upgrade Harvest"),
        ("seal.json", {"format": "1"}, '"format"'),
        ("seal.json", {"count": True}, '"count"'),
        ("seal.json", {"commitment": "abc"}, '"commitment"'),
        ("sealed/test.json", {"format": 2}, "Upgrade Harvest"),
        ("sealed/test.json", {"salt": None}, '"salt"'),
        ("sealed/test.json", {"tasks": []}, "not an object"),
    ],
)
def test_a_malformed_or_newer_seal_is_named(folder, name, changes, cause):
    edit(folder / name, **changes)
    with pytest.raises(InputError, match=cause) as raised:
        open_seal(folder)
    assert str(raised.value).startswith(f"{folder / name}: ")
