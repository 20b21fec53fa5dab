"""`inspect` and `diagnose`, as a user runs them."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from harvest.cli import cli
from harvest.models.chat import Reply
from support.log_writers import Behaviour, inspect_sample, save_inspect_log
from support.logs import write_log

KEY = "sk-made-up-0123456789"
FAR = "pyautogui.click(500, 9)"


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    runs = {"far-1": (FAR, "0"), "far-2": (FAR, "0.5"), "quiet": ("DONE", "0"), "good": ("DONE", "1")}
    for name, (action, result) in (runs | {"crash": (FAR, None)}).items():
        folder = tmp_path / "results" / "chrome" / name
        folder.mkdir(parents=True)
        cv2.imwrite(str(folder / "step_0.png"), np.zeros((40, 60, 3), np.uint8))
        rows = [{"step_num": 1, "action": action, "response": f"<b>Go on</b> {KEY}"}]
        rows += [] if result else [{"Error": f"401: bad key {KEY}"}]
        (folder / "traj.jsonl").write_text("\n".join(map(json.dumps, rows)))
        if result:
            (folder / "result.txt").write_text(result)
    (tmp_path / "results" / "args.json").write_text(json.dumps({"max_steps": 1, "model_api_key": KEY}))
    return tmp_path / "results"


def harvest(*words):
    result = CliRunner().invoke(cli, [*words, "--json"], catch_exceptions=False)
    assert result.exit_code == 0 and KEY not in result.output, result.output
    return json.loads(result.stdout)


def test_a_report_finds_its_run_again_in_a_log_of_many(results, tmp_path):
    moves = [("click", (20, 50)), ("click", (90, 50))]
    behaviours = {"a": Behaviour((moves[0],) * 2, "AAA"), "b": Behaviour((moves[1],) * 2, "AAA")}
    save_inspect_log(tmp_path / "logs/shop.eval", [inspect_sample(b, name) for name, b in behaviours.items()])
    (tmp_path / "scores.csv").write_text("task_id,score\na,0\nb,1\n")
    page = Path(harvest("diagnose", "logs", "--scores", "scores.csv", "--out", "out")["report"])
    page.unlink()
    harvest("-C", "out", "report")
    shown = page.read_text().partition("</main>")[0]
    assert "[20, 50]" in shown and "[90, 50]" not in shown


def test_logs_without_scores_are_told_how_to_add_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reply = {"role": "assistant", "content": "Action: click('12')"}
    Path("logs").mkdir()
    Path("logs/a.json").write_text(json.dumps([{"role": "user", "content": "Add a desk."}, reply]))
    Path("scores.csv").write_text("task_id,score\na,0\n")
    command = ["diagnose", "logs", "--out", "out"]
    assert "Add --scores FILE" in CliRunner().invoke(cli, command).stdout
    scored = CliRunner().invoke(cli, [*command, "--scores", "scores.csv"]).stdout
    assert "1 failed" in scored and "--scores" not in scored


@pytest.mark.slow
def test_the_page_ranks_modes_and_opens_any_step_saved_or_served(results, tmp_path, view, serve):
    hopeless = write_log(results / "os" / "hopeless", *[FAR] * 2, "FAIL", screens="AAAB", instruction="Fly.")
    (hopeless / "config.json").write_text('{"instruction": "Fly.", "evaluator": {"func": "infeasible"}}')
    (results / "args.json").write_text(json.dumps({"model_api_key": KEY}))
    harvest("diagnose", "results", "--out", "out")
    for page in (view(tmp_path / "out" / "report.html"), serve(tmp_path / "out" / "state")):
        page.set_viewport_size({"width": 390, "height": 720})
        assert page.locator(".figures b").all_inner_texts()[:4] == ["30.0%", "1", "4", "1"]
        assert page.locator(".cost b").all_inner_texts() == ["40.0", "30.0"]
        page.evaluate(
            "document.querySelectorAll('details').forEach(each => each.open = each.id == 'unexplained')"
        )
        page.locator("#unexplained").get_by_role("link", name="Fly.").click()
        card = page.locator(".case[open]")
        assert "the right answer" in card.inner_text() and "missed" not in card.inner_text()
        assert card.locator("summary code").first.inner_text() == "hopeless"
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        card.locator(".timeline a").nth(1).click()
        page.locator("#position", has_text="2 of 3").wait_for()
        assert (
            page.locator(".stage img[src]").first.evaluate("i => i.decode().then(() => i.naturalWidth)")
            == 160
        )


def test_inspect_keeps_status_apart_from_score(results):
    crash, far, *_ = harvest("inspect", "results")["runs"]
    assert (crash["status"], crash["score"], crash["error"]) == ("crashed", None, "401: bad key [secret]")
    assert (far["ending"], far["steps"][0]["off_screen"], far["steps"][0]["changed"]) == (
        "step_limit",
        True,
        None,
    )


@pytest.mark.slow
def test_diagnose_writes_a_ledger_and_a_report_that_outlive_the_folders(results, tmp_path):
    found = harvest("diagnose", "results", "--out", "out")
    assert [mode["tasks"] for mode in found["modes"]] == [["far-1", "far-2"]]
    page = (tmp_path / "out" / "report.html").read_text()
    assert "3 of 4 scored runs failed" in page and "Nothing is mechanically wrong" in page
    assert "<b>Go on" not in page
    assert not any(KEY.encode() in file.read_bytes() for file in (tmp_path / "out").rglob("*.*"))
    assert harvest("diagnose", "results", "--out", "out") == found
    harvest("-C", "out", "report")
    assert (tmp_path / "out" / "report.html").read_text() == page

    assert "Read a diagnosis with" in CliRunner().invoke(cli, ["-C", "out", "status"]).stdout

    shutil.rmtree(results / "chrome" / "quiet")
    harvest("diagnose", "results", "--out", "out")
    counts = (
        "count(*) n, count(score) scored, (SELECT count(*) FROM findings) f, (SELECT count(*) FROM modes) m"
    )
    assert harvest("-C", "out", "sql", f"SELECT {counts} FROM rollouts") == [
        {"n": 4, "scored": 3, "f": 2, "m": 1}
    ]
    shutil.rmtree(results)
    harvest("-C", "out", "report")
    assert "has moved or changed" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.slow
def test_a_model_is_the_analyst_and_is_not_asked_twice(results, monkeypatch):
    asked = []

    def chat(self, question, seconds):
        asked.append(question)
        account = dict.fromkeys(["signal", "counterfactual", "reference"]) | {
            "run": "R1",
            "also": [],
            "step": 1,
            "quotes": [{"run": "R1", "step": 1, "text": FAR}],
            "did": "Clicked far right.",
            "machine": "Nothing is there.",
            "outcome": "landed_off_target",
            "mechanism": "It assumes a wider screen.",
        }
        blank = {
            name: [] if kind.get("type") == "array" else "" if "type" in kind else None
            for name, kind in question.schema["properties"].items()
        }
        return Reply(
            json.dumps(blank | ({"findings": [account], "look": None} if "findings" in blank else {}))
        )

    monkeypatch.setattr("harvest.models.handoff.HandoffModel.chat", chat)
    command = ("diagnose", "results/chrome/far-1", "--out", "out", "--model", "handoff:inbox")
    capped = CliRunner().invoke(cli, [*command, "--price", "2", "10", "--dollars", "0.001"])
    assert capped.exit_code == 1 and "--dollars" in capped.stderr and not asked
    assert [finding["category"] for finding in harvest(*command)["findings"]] == ["grounding_miss"]
    calls = len(asked)
    assert harvest(*command)["findings"][0]["mechanism"] == "It assumes a wider screen."
    assert len(asked) == calls and KEY not in repr(asked)


@pytest.mark.slow
def test_the_limit_on_a_reply_comes_from_the_option_or_else_the_settings(results, monkeypatch):
    def chat(self, request, seconds):
        limits.append(request.decoding.max_tokens)
        return Reply("{}")

    monkeypatch.setattr("harvest.models.handoff.HandoffModel.chat", chat)
    Path("harvest.toml").write_text('backbone.model = "openai:m"\nmodels."handoff:inbox".max_tokens = 321\n')
    for options, expected in [((), 321), (("--max-tokens", "654"), 654)]:
        limits = []
        harvest(
            "diagnose",
            "results/chrome/far-1",
            "--out",
            f"out-{expected}",
            "--model",
            "handoff:inbox",
            *options,
        )
        assert set(limits) == {expected}


def test_a_task_that_the_model_cannot_answer_is_not_passed_off_as_no_finding(results, monkeypatch):
    monkeypatch.setattr("harvest.models.handoff.HandoffModel.chat", lambda *_: Reply("{}"))
    answer = harvest("diagnose", "results/chrome/far-1", "--out", "out", "--model", "handoff:inbox")
    assert (answer["findings"], [task["task_id"] for task in answer["not_analysed"]]) == ([], ["far-1"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("inspect absent", "does not exist"),
        ("inspect results/args.json", "No runs were found"),
        ("diagnose results --out out --model opus", "names no provider"),
        ("diagnose results --out out --model openai:unheard-of", "--price 2 10"),
    ],
)
def test_bad_input_is_named(results, words, message):
    result = CliRunner().invoke(cli, words.split())
    assert result.exit_code == 2 and message in result.stderr
