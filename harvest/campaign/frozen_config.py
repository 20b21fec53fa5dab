"""The terms of a campaign: what must stay the same for its figures to mean anything together."""

import json
from pathlib import Path
from typing import Any

from harvest.config import STATE_FOLDER, Config, read_config
from harvest.errors import InputError
from harvest.records import digest
from ledger.errors import LedgerError
from ledger.reader import open_snapshot
from ledger.records import CampaignRecord
from splits import OpenSplit

# These change who does the work, how fast or where, but not what a score means.
_FREE = {
    "format",
    "budget",
    "roles",
    "models",
    "prices",
    "sandbox",
    "harness.python",
    "environment.folder",
    "harness.path",
    "tasks.split",
    "rollouts.executor",
    "rollouts.options",
    "rollouts.workers",
    "rollouts.epoch_days",
    "environment.patience_seconds",
}


def frozen_config(config: Config, split: OpenSplit) -> dict[str, Any]:
    terms: dict[str, Any] = {
        "the split": digest(split.search.to_json(), split.validation.to_json(), split.seal.commitment)
    }
    for section, values in config.model_dump(mode="json").items():
        if isinstance(values, dict) and section not in _FREE:
            terms |= {f"{section}.{key}": value for key, value in values.items()}
    return {key: value for key, value in terms.items() if key not in _FREE}


def require_same_config(campaign: CampaignRecord, terms: dict[str, Any]) -> None:
    # Only the recorded keys are compared, so that a later release may add settings.
    changed = [
        "the split" if key == "the split" else f"{key} (from {value!r} to {terms.get(key)!r})"
        for key, value in json.loads(campaign.terms).items()
        if key in terms and terms[key] != value
    ]
    if changed:
        raise InputError(
            f"Since campaign {campaign.id} began, this has changed: {'; '.join(changed)}. Change it back, "
            "or start another campaign with `harvest run --new`, which reuses the rollouts that apply."
        )


def same_split(first: CampaignRecord, second: CampaignRecord) -> bool:
    return bool(json.loads(first.terms).get("the split") == json.loads(second.terms).get("the split"))


def comparable(first: CampaignRecord, second: CampaignRecord) -> bool:
    """Whether what one learned holds for the other, and is of tasks that the other's roles may see."""
    ours, theirs = json.loads(first.terms), json.loads(second.terms)
    shared = [
        key for key in ours if key in theirs and key.startswith(("the split", "backbone.", "environment."))
    ]
    return all(ours[key] == theirs[key] for key in shared)


def read_config_with_gate(folder: Path, gate: str | None = None, *, new: bool = False) -> Config:
    """The gate is the flag's, or the one that the campaign began with, or else the file's."""
    config = read_config(folder)
    gate = gate or (None if new else _last_gate(folder)) or config.search.gate
    return config.model_copy(update={"search": config.search.model_copy(update={"gate": gate})})


def _last_gate(folder: Path) -> str | None:
    try:
        with open_snapshot(folder / STATE_FOLDER) as reader:
            campaign = reader.last(CampaignRecord)
    except LedgerError:  # there is none yet, or opening the session will mend or explain it
        return None
    return json.loads(campaign.terms).get("search.gate") if campaign else None
