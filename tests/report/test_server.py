"""`harvest view`'s server, and what it refuses."""

import json
import random
import signal
from http.client import HTTPConnection

import pytest
from click.testing import CliRunner

from harvest.cli import cli
from harvest.errors import InputError
from harvest.report.html import Redactor, task_id_pattern
from harvest.report.server import ViewServer
from support.campaigns import start

SEED = "a" * 40


def ask(port, path, method="GET", body=None, **headers):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request(method, path, body, {name.replace("_", "-"): text for name, text in headers.items()})
    with connection.getresponse() as response:
        return response.status, response.read(), response.headers


@pytest.fixture
def posted():
    return []


@pytest.fixture
def port(story, posted):
    story.words = "as in hidden-validation"
    story.run(SEED, "hidden-validation", 0, "validation")
    story.run(SEED, "hidden-validation", 0, repeat=1)  # an earlier split searched it
    story.round(1, SEED, [story.finding(story.run(SEED, "search-one", 0), 1)])
    story.ledger.publish()
    with ViewServer(
        story.state, forms={"note": lambda _, fields: posted.append(fields) or "Done."}
    ) as server:
        assert server.address[0] == "127.0.0.1"
        yield server.address[1]


def test_only_the_frames_and_words_of_search_runs_are_served(story, port):
    routes = [
        "/data?path=runs/{}",
        "/data?path=facts/{}",
        "/data?path=calls/{}/1",
        "/frames/{}/0",
        "/pictures/{}/1/0/after",
        "/data?path=partings/{}/x",
    ]
    for path in ("/", "/data?path=index", *(route.format("a-search-one-0") for route in routes)):
        status, body, headers = ask(port, path)
        assert status == 200 and b"hidden-validation" not in body, path
        assert "frame-ancestors 'none'" in headers["content-security-policy"]
        assert headers["cross-origin-resource-policy"] == "same-origin"
    assert ask(port, "/frames/a-search-one-0/0")[1] == story.frame("start", "search")
    held_out = [route.format(f"a-hidden-validation-{n}") for route in routes for n in (0, 1)]
    names = [
        "9",
        "-1",
        "run.json",
        "step_0.png",
        "..%2Fhidden-validation%2Fstep_0.png",
        "../../ledger.duckdb",
    ]
    for path in (*held_out, *(f"/frames/a-search-one-0/{name}" for name in names), "/state/ledger.duckdb"):
        assert ask(port, path)[0] == 404, path
    found = ask(port, "/matches?text=CLICK&runs=a-hidden-validation-0,a-search-one-0")[1]
    assert json.loads(found) == [False, True]


def test_another_sites_name_or_form_is_refused(port, posted):
    for host in ("example.test", f"example.test:{port}", f"localhost.example.test:{port}", ""):
        assert ask(port, "/", host=host)[0] == ask(port, "/version", host=host)[0] == 403
    assert ask(port, "/", host="localhost:8000")[0] == 200  # through a tunnel
    before = json.loads(ask(port, "/version")[1])
    own = {"origin": f"http://127.0.0.1:{port}", "x_harvest_token": before["token"]}
    wrong = [{"origin": "http://example.test"}, {"origin": "null"}, {"origin": "http://127.0.0.1:1"}]
    for headers in (
        {},
        *(own | each for each in [*wrong, {"x_harvest_token": ""}, {"x_harvest_token": "é"}]),
    ):
        assert ask(port, "/forms/note", "POST", "text=a", **headers)[0] == 403
    assert ask(port, "/forms/other", "POST", "text=a", **own)[0] == 404
    assert ask(port, "/forms/note", "POST", "a" * 1_000_001, **own)[0] == 413
    assert ask(port, "/forms/note?text=a")[0] == 404 and posted == []
    assert json.loads(ask(port, "/forms/note", "POST", "text=%C3%A9&why=", **own)[1]) == {"message": "Done."}
    assert posted == [{"text": ["é"], "why": [""]}]
    assert json.loads(ask(port, "/version")[1])["version"] != before["version"]


def test_the_page_follows_the_ledger_and_a_taken_port_names_the_fix(story, port):
    story.run(SEED, "search-two", 1)
    story.plan(1, 1, SEED)
    story.ledger.publish()
    assert b"title 1" in ask(port, "/")[1] and ask(port, "/data?path=runs/a-search-two-0")[0] == 200
    with pytest.raises(InputError, match="another --port"):
        ViewServer(story.state, port)


def test_the_headline_is_sent_before_the_runs_are_listed_and_a_later_failure_shows(story, monkeypatch):
    def fail(*_):
        raise InputError("<Unreadable>")

    story.round(1, SEED, [])
    story.ledger.publish()
    with monkeypatch.context() as broken:
        broken.setattr("ledger.listing.list_search_rollouts", fail)
        with ViewServer(story.state) as server:
            page = ask(server.address[1], "/")[1]
            assert b"The search is unfinished" in page and b"&lt;Unreadable&gt;" in page
            broken.undo()
            assert ask(server.address[1], "/")[1].rstrip().endswith(b"</html>")


@pytest.mark.heavy
@pytest.mark.slow
def test_the_command_prints_one_line_and_serves_until_interrupted(story, tmp_path):
    story.ledger.publish()
    with start(tmp_path, "view", "--json") as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            assert ask(int(url.removeprefix("http://127.0.0.1:").strip("/")), "/")[0] == 200
        finally:
            process.send_signal(signal.SIGINT)
        assert process.communicate() == ("", "") and process.returncode == 0


def test_a_folder_without_a_ledger_names_the_fix(tmp_path):
    done = CliRunner().invoke(cli, ["-C", str(tmp_path), "view"])
    assert done.exit_code == 2 and "-C DIR" in done.output


def test_redaction_skips_only_texts_that_name_no_held_out_task():
    chance, parts = random.Random(0), ["form", "FORM", "12", "-", "_", " ", "é", "登录", "/"]
    for _ in range(300):
        ids = ["".join(chance.choices(parts, k=4)) for _ in range(2)]
        text = "".join(chance.choices([*parts, *ids, ids[0].upper()], k=4))
        assert Redactor(ids).text(text) == task_id_pattern(ids).sub("[held-out task]", text)
