import io
import re
from datetime import datetime
from pathlib import Path

import pytest

import harvest
from ledger.reader import open_snapshot
from support.campaigns import make_campaign

GUIDE = Path(__file__).parents[1] / "docs" / "python.md"


@pytest.mark.slow
def test_the_guides_example_runs(tmp_path, monkeypatch, capsys):
    make_campaign(tmp_path / "mine", search={"repeats": 1})
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1], names)
    assert isinstance(names["status"], harvest.Status) and isinstance(names["result"], harvest.SealedStatus)
    assert names["result"].gain == 0.75 and "promote" in capsys.readouterr().out
    assert names["rows"][0].keys() == {"label", "tasks"} and (tmp_path / "report.html").stat().st_size
    with open_snapshot(tmp_path / "mine" / "state") as stored:  # as the user's own DuckDB sees it
        taken = stored.query("SELECT sum(steps) FROM rollouts WHERE split = 'search'").rows
        assert stored.query("SELECT count(*) FROM steps").rows == taken
        lost = stored.query("SELECT sum(points) / 100 FROM mode_costs GROUP BY round ORDER BY round").rows
    assert [1 - each for (each,) in lost] == pytest.approx([each.search for each in names["status"].rounds])
    with pytest.raises(harvest.InputError, match="read-only"):
        names["campaign"].sql("DELETE FROM records.rollouts")


@pytest.mark.slow
def test_a_cap_is_a_stop_reason_and_progress_goes_to_the_log(tmp_path, capsys):
    campaign = harvest.Campaign(make_campaign(tmp_path, budget={"rollouts": 2}), log=(log := io.StringIO()))
    assert campaign.status().campaign is None
    assert (campaign.run().stop_reason, campaign.stop().stop_reason) == ("budget", "operator")
    assert "[budget] rollouts" in log.getvalue() and not capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda campaign: campaign.run(gate="fast"), "no gate 'fast'"),
        (lambda campaign: campaign.run(), "split"),
        (lambda campaign: campaign.test(), "no ledger"),
        (lambda campaign: campaign.sql("SELECT 1"), "no ledger"),
        (lambda campaign: campaign.try_harness("nowhere"), "not a folder"),
        (lambda campaign: campaign.replay("nowhere"), "not a folder"),
        (lambda campaign: campaign.compare(backbones="openai:x"), "takes a list"),
        (lambda campaign: campaign.estimate_comparison(max_steps=[0]), "at least 1"),
        (lambda campaign: campaign.save_rows("SELECT 1", "rows.xlsx"), r"\.parquet"),
        (lambda campaign: harvest.init(campaign.folder / "new", example="phone"), "no example 'phone'"),
        (lambda campaign: campaign.pull_request(drop=[2]), "go together"),
        (lambda campaign: campaign.train("tuned", method="dpo"), "no method 'dpo'"),
        (lambda campaign: campaign.set_aside(datetime.fromisoformat("2026-03-01")), "no time zone"),
        (lambda campaign: harvest.inspect(), "at least one"),
        (lambda campaign: harvest.diagnose("logs", out="out", dollars=float("nan")), "finite"),
    ],
)
def test_bad_input_is_an_input_error(tmp_path, call, words):
    (make_campaign(tmp_path) / "split" / "search.json").write_text("{")
    with pytest.raises(harvest.InputError, match=words):
        call(harvest.Campaign(tmp_path))


def test_every_public_name_is_there():
    assert [getattr(harvest, name).__name__ for name in harvest.__all__] == harvest.__all__
    assert not hasattr(harvest, "Session")
