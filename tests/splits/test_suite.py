import json

import pytest

from harvest import InputError
from splits import Suite, read_suite, write_suite
from splits.suite import MAX_SUITE_BYTES

DOMAINS = {"writer": ["w2", "w1"], "表計算": ["é1"], "chrome": ["c1"]}
TEXT = json.dumps(DOMAINS, indent=2, ensure_ascii=False)


def test_a_suite_is_sorted_and_drops_empty_domains():
    suite = Suite.of({"b": ["3", "2"], "empty": [], "a": iter(["9"])})
    assert list(suite) == [("a", "9"), ("b", "2"), ("b", "3")]
    assert len(suite) == 3
    assert suite.domains == {"a": ("9",), "b": ("2", "3")}
    assert suite == Suite.of({"a": ["9"], "b": ["2", "3"]})


def test_a_suite_shares_nothing_with_its_input_or_output():
    ids = ["1"]
    suite = Suite.of({"a": ids})
    ids.append("2")
    suite.to_json()["a"].append("3")
    assert suite.to_json() == {"a": ["1"]}


def test_a_written_suite_is_plain_osworld_json(tmp_path):
    path = tmp_path / "new" / "suite.json"
    write_suite(Suite.of(DOMAINS), path)
    assert json.loads(path.read_bytes()) == {"chrome": ["c1"], "writer": ["w1", "w2"], "表計算": ["é1"]}
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encoding_and_line_ends_do_not_matter(tmp_path, encoding, newline):
    path = tmp_path / "suite.json"
    mark = "\ufeff" if encoding.endswith("e") else ""  # these two codecs write none themselves
    path.write_text(mark + TEXT, encoding=encoding, newline=newline)
    assert read_suite(path) == Suite.of(DOMAINS)


BAD_FILES = {
    "empty": (b"", "is empty"),
    "cut short": (b'{"a":\n["1"', "line 2"),
    "trailing comma": (b'{"a": ["1",\n]}', "line [12] column .* trailing commas"),
    "comment": (b'{"a": ["1"] // mine\n}', "line 1 column 13.* no comments"),
    "single quotes": (b"{'a': ['1']}", "double quotes"),
    "curly quotes": ('{"a": [“1”]}'.encode(), "line 1 column 8.* straight double quotes"),
    "pasted space": ('{"a":\xa0["1"]}'.encode(), "line 1 column 6.* Retype"),
    "spreadsheet": (b"PK\3\4\x14\0\6\0", "zero byte, so it is not UTF-8 text"),
    "legacy encoding": ('{"a": ["é"]}'.encode("cp1252"), "Save it as UTF-8"),
    "unmarked UTF-16": (TEXT.encode("utf-16-le"), "Save it as UTF-8"),
    "list": (b'["1"]', "not an object"),
    "task file": (b'{"id": "abc"}', "'id' holds 'abc', not a list"),
    "nested object": (b'{"a": {"1": true}}', "not a list"),
    "null": (b'{"a": null}', "not a list"),
    "number": (b'{"a": [7]}', "7 is not a string"),
    "repeated key": (b'{"a": ["1"], "a": ["2"]}', "key 'a' appears twice"),
    "repeated id": (b'{"a": ["x", "x"]}', "'x' appears twice, in 'a'"),
    "id in two domains": (b'{"a": ["x"], "b": ["X"]}', "appears twice, in 'a' and 'b'"),
    "id in two compositions": ('{"a": ["\xe9", "e\u0301"]}'.encode(), "appears twice"),
    "domain in two cases": (b'{"os": ["1"], "OS": ["2"]}', "differ only in case"),
    "deep": (b"[" * 200_000 + b"]" * 200_000, "nested too deeply"),
}


@pytest.mark.parametrize(("data", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_refused_by_name_and_cause(tmp_path, data, cause):
    path = tmp_path / "suite.json"
    path.write_bytes(data)
    with pytest.raises(InputError, match=cause) as raised:
        read_suite(path)
    assert str(raised.value).startswith(f"{path}: ")


def test_an_oversize_file_is_refused(tmp_path):
    path = tmp_path / "suite.json"
    path.write_bytes(b"{}" + b" " * MAX_SUITE_BYTES)
    with pytest.raises(InputError, match="larger than 16 MiB"):
        read_suite(path)


@pytest.mark.parametrize("name", ["absent.json", "."])
def test_a_path_that_is_no_file_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="cannot be read"):
        read_suite(tmp_path / name)


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(InputError, match="cannot be written"):
        write_suite(Suite.of(DOMAINS), tmp_path / "taken")
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]


@pytest.mark.parametrize(
    "name",
    ["", "..", "a/b", "a\\b", "c:", " a", "a ", "a\n", "a\0", "\ud800", "NUL.txt", "é" * 101],
    ids=ascii,
)
def test_names_must_be_usable_as_folders(name):
    for domains in ({"a": [name]}, {name: ["1"]}):
        with pytest.raises(InputError, match="cannot name a folder"):
            Suite.of(domains)
