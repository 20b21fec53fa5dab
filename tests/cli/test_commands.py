import json
import os
from pathlib import Path

import pytest

from support.campaigns import configure, harvest, make_campaign

QUOTAS = {
    "chrome": 10,
    "gimp": 6,
    "libreoffice_calc": 11,
    "libreoffice_impress": 10,
    "libreoffice_writer": 5,
    "multi_apps": 21,
    "os": 5,
    "thunderbird": 3,
    "vlc": 4,
    "vs_code": 5,
}


@pytest.mark.slow
def test_the_quick_demo_runs_on_the_real_browser_and_model(tmp_path):
    done = harvest(tmp_path, "demo", "--quick", "--out", "demo", "--json")
    assert done.returncode in (0, 3), done.stderr
    status = json.loads(done.stdout)
    assert status["stop_reason"]
    assert status["faults"] == 0 < status["test"]["seed"]
    assert status["attempts"][0]["decision"] in ("promote", "reject")
    assert "<svg" in (tmp_path / "demo" / "report.html").read_text()

    again = harvest(tmp_path, "demo", "--quick", "--out", "demo", "--json")
    repeated = json.loads(again.stdout)
    assert repeated["spending"].pop("hours") >= status["spending"].pop("hours")
    assert repeated == status
    assert harvest(tmp_path, "demo", "--quick", "--out", "demo", "--seed", 2).returncode == 2
    state = [path for path in (tmp_path / "demo").rglob("*") if path.is_file()]
    assert not [path for path in state if str(tmp_path).encode() in path.read_bytes()]


@pytest.mark.slow
def test_run_status_sql_and_test(tmp_path):
    make_campaign(tmp_path)
    assert json.loads(harvest(tmp_path, "status", "--json").stdout)["rollouts"] == 0
    assert harvest(tmp_path, "test").returncode == 2
    done = harvest(tmp_path, "run")
    assert (done.returncode, "promote" in done.stdout, "Round 2: search 100.0%" in done.stderr) == (
        0,
        True,
        True,
    )
    assert json.loads(harvest(tmp_path, "test", "--json").stdout)["gain"] == 0.75
    rows = harvest(
        tmp_path, "sql", "SELECT split, count(*) AS n FROM rollouts GROUP BY 1 ORDER BY 1", "--json"
    )
    assert json.loads(rows.stdout) == [{"split": name, "n": 16} for name in ("search", "test", "validation")]
    assert harvest(tmp_path, "sql", "DROP VIEW modes").returncode == 2


@pytest.mark.slow
@pytest.mark.heavy
def test_a_search_that_met_its_cap_can_be_ended_and_tested(tmp_path):
    make_campaign(tmp_path, budget={"rollouts": 20})
    assert harvest(tmp_path, "run", "--dry-run").stdout.startswith("Baseline: 16 rollouts")
    capped = json.loads(harvest(tmp_path, "run", "--json").stdout)
    assert (capped["stop_reason"], capped["rollouts"]) == ("budget", 20)
    assert "--stop" in harvest(tmp_path, "test").stderr
    assert json.loads(harvest(tmp_path, "run", "--stop", "--json").stdout)["stop_reason"] == "operator"
    configure(tmp_path)
    assert json.loads(harvest(tmp_path, "test", "--json").stdout)["gain"] == 0


@pytest.mark.slow
def test_run_exits_3_when_nothing_earns_promotion(tmp_path):
    idle = "class Agent:\n def reset(self): pass\n def predict(self, instruction, obs): return '', ['DONE']"
    assert harvest(make_campaign(tmp_path, agent=idle), "run").returncode == 3


@pytest.mark.slow
def test_init_never_overwrites_and_doctor_names_what_is_wrong(tmp_path):
    assert harvest(tmp_path, "init", ".", "--quick").returncode == 0
    assert harvest(tmp_path, "init", ".").returncode == 2
    assert harvest(tmp_path, "doctor").returncode == 0
    (tmp_path / "harness" / "HARNESS.md").unlink()
    done = harvest(tmp_path, "doctor", "--json")
    failed = [check for check in json.loads(done.stdout)["checks"] if not check["ok"]]
    assert (done.returncode, [check["name"] for check in failed]) == (1, ["harness"])


@pytest.mark.skipif("HARVEST_TEST_DATA" not in os.environ, reason="needs OSWorld's task list")
def test_split_gives_the_papers_quotas(tmp_path):
    (suite,) = Path(os.environ["HARVEST_TEST_DATA"]).resolve().rglob("test_nogdrive.json")
    assert (
        harvest(tmp_path, "split", suite, "--sizes", "80,80,201", "--seed", 0, "--out", "s").returncode == 0
    )
    for name in ("search.json", "validation.json"):
        assert {
            domain: len(ids) for domain, ids in json.loads((tmp_path / "s" / name).read_text()).items()
        } == QUOTAS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "No harvest.toml"),
        ("[backbone", "not valid TOML"),
        ("format = 2", "Upgrade Harvest"),
        ("format = 1", "backbone: Field required"),
        ('[backbone]\nmodel = "local:x"\n[search]\nrepeets = 3', "Did you mean search.repeats?"),
        (
            '[backbone]\nmodel = "local:x"\n[search]\nrepeats = 0',
            "search.repeats: Input should be greater than or equal to 1",
        ),
    ],
)
def test_a_bad_config_is_bad_input(tmp_path, text, message):
    if text is not None:
        (tmp_path / "harvest.toml").write_text(text)
    done = harvest(tmp_path, "run")
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)
