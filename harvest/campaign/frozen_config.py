"""The settings that must not change while a campaign runs. The ledger stores them as its `terms`."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from harvest.config import STATE_FOLDER, Config, read_config
from harvest.config.impact import Impact, settings_with
from harvest.errors import InputError
from harvest.records import digest
from ledger.errors import LedgerError
from ledger.reader import open_snapshot
from ledger.records import CampaignRecord
from splits import OpenSplit

SPLIT = "the split"
SCORE_SETTINGS = frozenset(settings_with(Config.model_validate({"backbone": {"model": ""}}), Impact.SCORE))


def frozen_config(config: Config, split: OpenSplit) -> dict[str, Any]:
    """Return the settings that a campaign must keep, by dotted name, with a hash of its split."""
    tasks = digest(split.search.to_json(), split.validation.to_json(), split.seal.commitment)
    return {SPLIT: tasks} | dict(to_jsonable_python(settings_with(config, Impact.SCORE, Impact.SEARCH)))


def stored_config(campaign: CampaignRecord) -> dict[str, Any]:
    """Return the frozen config that the campaign began with."""
    return dict(json.loads(campaign.terms))


def changed_settings(
    old: Mapping[str, Any], new: Mapping[str, Any], among: Collection[str] | None = None
) -> list[str]:
    """Name the settings that differ. One that only a later release has is no change."""
    return [key for key in old if key in new and old[key] != new[key] and (among is None or key in among)]


def require_same_config(campaign: CampaignRecord, config: Mapping[str, Any]) -> None:
    """Raise InputError if a frozen setting has changed since the campaign began."""
    stored = stored_config(campaign)
    changed = [
        key if key == SPLIT else f"{key} (from {stored[key]!r} to {config[key]!r})"
        for key in changed_settings(stored, config)
    ]
    if changed:
        raise InputError(
            f"Since campaign {campaign.id} began, this has changed: {'; '.join(changed)}. Change it back, "
            "or start another campaign with `harvest run --new`, which reuses the rollouts that apply."
        )


def same_split(first: CampaignRecord, second: CampaignRecord) -> bool:
    return bool(stored_config(first).get(SPLIT) == stored_config(second).get(SPLIT))


def comparable(first: CampaignRecord, second: CampaignRecord) -> bool:
    """Whether two campaigns have the same split, and the same value for each setting that changes a score."""
    return not changed_settings(stored_config(first), stored_config(second), {SPLIT, *SCORE_SETTINGS})


def read_config_with_gate(folder: Path, gate: str | None = None, *, new: bool = False) -> Config:
    """Read harvest.toml, with the given gate, or else the one that the campaign began with."""
    config = read_config(folder)
    gate = gate or (None if new else _last_gate(folder)) or config.search.gate
    return config.model_copy(update={"search": config.search.model_copy(update={"gate": gate})})


def _last_gate(folder: Path) -> str | None:
    try:
        with open_snapshot(folder / STATE_FOLDER) as reader:
            campaign = reader.last(CampaignRecord)
    except LedgerError:  # there is no ledger yet, or opening the session will repair or explain it
        return None
    return stored_config(campaign).get("search.gate") if campaign else None
