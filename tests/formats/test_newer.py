"""Every stored format that Harvest reads asks for an upgrade when it is newer, and is left as it is."""

import gzip
import json
import shutil

import duckdb
import pytest

from gaft.readers.recorded import read_elements
from harvest import Campaign, HarvestError
from harvest.campaign.clean import clean_campaign
from harvest.campaign.export import export_runs
from harvest.envs.desktop.taskfile import SHIPPED, read_task
from harvest.judge.calibration import read_calibration
from harvest.progress import Progress
from harvest.rollout.executors.command.batch import FOLDER, recover_batches
from harvest.rollout.store import Receipt, Store
from splits import open_seal, read_split
from support.version1 import unpack

NEWER = json.dumps({"format": 99, "unheard_of": True})


def a_run(folder):
    return min(folder.glob("state/rollouts/search/**/rollout.json")).parent


def ledger(folder):
    with duckdb.connect(path := folder / "state/ledger.duckdb") as connection:
        connection.execute("INSERT INTO schema_version VALUES (99)")
    return path, Campaign(folder).status, Campaign(folder).run, lambda: clean_campaign(folder, dry_run=False)


def receipt(folder):
    key = Receipt.model_validate_json((path := a_run(folder) / "rollout.json").read_bytes()).rollout
    path.write_text(NEWER)
    return path, lambda: Store(folder / "state").find(key)


def observed(folder):
    (path := a_run(folder) / "observed.json.gz").write_bytes(gzip.compress(NEWER.encode()))
    return path, lambda: read_elements(path.with_name("step_0.png"))


def claim(folder):
    (claims := folder / "state" / FOLDER / "batch" / "claims").mkdir(parents=True)
    claims.with_name("stamp").touch()
    (path := claims / "one.json").write_text(NEWER)
    return path, lambda: recover_batches(Store(folder / "state"), Progress())


def seal(folder):
    (path := folder / "split/seal.json").write_text(NEWER)
    return path, lambda: read_split(folder / "split")


def sealed_tasks(folder):
    (path := folder / "split/sealed/test.json").write_text(NEWER)
    return path, lambda: open_seal(folder / "split")


def settings(folder):
    (path := folder / "harvest.toml").write_text("format = 99\n[unheard_of]\n")
    return path, Campaign(folder).run


def task_file(folder):
    path = shutil.copytree(SHIPPED / "files", folder / "tasks/files") / "new-folder.toml"
    path.write_text("format = 99\nunheard_of = true\n")
    return path, lambda: read_task(folder / "tasks", "files", "new-folder")


def calibration(folder):
    (path := folder / "calibration.json").write_text(NEWER)
    return path, lambda: read_calibration(path)


def export(folder):
    (folder / "export").mkdir()
    (path := folder / "export/export.json").write_text(NEWER)
    return path, lambda: export_runs(folder, folder / "export", screens=4, judged=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make_newer",
    [ledger, receipt, observed, claim, seal, sealed_tasks, settings, task_file, calibration, export],
)
def test_a_newer_format_asks_for_an_upgrade(tmp_path, make_newer):
    path, *readers = make_newer(unpack(tmp_path))
    before = path.read_bytes()
    for read in readers:
        with pytest.raises(HarvestError, match=rf"{path.name}.*Upgrade Harvest"):
            read()
    assert path.read_bytes() == before
