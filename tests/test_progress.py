import io
import itertools
from types import SimpleNamespace

from click.testing import CliRunner

from harvest import Campaign, HarvestError, progress
from harvest.campaign.imported.results import read_results
from harvest.cli import cli


def test_existing_results_are_counted_as_runs(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "result.txt").write_text("0")
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0)
    read_results([tmp_path], None, None, False, progress.Progress(said := io.StringIO()))
    assert "Comparing frames: 1/2 runs" in said.getvalue()


def test_work_in_many_short_parts_is_heard_of_in_a_pipe(monkeypatch):
    clock = itertools.count(1)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    shown = progress.Progress(said := io.StringIO())
    for part in range(12):
        shown.begin(f"part {part}", 5)
        for _ in range(5):
            shown.advance()
    assert len(said.getvalue().splitlines()) == 1 + 72 // progress.LOG_EVERY_SECONDS


def test_text_from_a_model_cannot_drive_the_terminal(monkeypatch):
    text = "A \x1b[31mpatch\r\x9b2J\x07\nin café"
    progress.Progress(said := io.StringIO()).note(text)
    assert said.getvalue() == "A  [31mpatch  2J \nin café\n"

    def fail(_):
        raise HarvestError(text)

    monkeypatch.setattr(Campaign, "status", fail)
    assert CliRunner().invoke(cli, ["status"], color=True).stderr == f"Error: {said.getvalue()}"
