"""Finds the campaign whose patches a pull request proposes."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from gaft import read_run
from harvest.campaign.frozen_config import (
    SCORE_SETTINGS,
    SPLIT,
    changed_settings,
    frozen_config,
    stored_config,
)
from harvest.config import STATE_FOLDER, Config
from harvest.gates.static import LeakPatterns
from harvest.report.pull_request.evidence import PullRequestEvidence, read_evidence
from ledger.history import read_history
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord, Rollout
from splits import read_split


class SelectedPatches(NamedTuple):
    evidence: PullRequestEvidence
    leak_patterns: LeakPatterns
    from_latest_campaign: bool
    """False if later campaigns have run and promoted nothing."""


def read_selected_patches(reader: LedgerReader, folder: Path, config: Config) -> SelectedPatches | None:
    """Read the latest campaign that selected a patch, so that one that finds none keeps the request open."""
    split = read_split(folder / config.tasks.split)
    search, validation = ([task for _, task in suite] for suite in (split.search, split.validation))
    # A patch is still worth proposing under another entry point or deadline. L1 runs on it again.
    today, needed = (
        frozen_config(config, split),
        {SPLIT, *SCORE_SETTINGS} - {"harness.entry", "rollouts.deadline_seconds"},
    )
    campaigns = [
        c for c in reader.read(CampaignRecord) if not changed_settings(stored_config(c), today, needed)
    ]
    for campaign in reversed(campaigns):
        history = read_history(reader, campaign)
        if history.incumbent != campaign.seed:
            instructions = []
            for rollout in {r.task_id: r for r in reader.read(Rollout, task_id=search)}.values():
                with contextlib.suppress(FileNotFoundError):  # the campaign checked the patch against all
                    instructions.append(read_run(folder / STATE_FOLDER / rollout.path).instruction or "")
            evidence = read_evidence(reader, folder / STATE_FOLDER, history, search, validation)
            leak_patterns = LeakPatterns([*search, *validation], instructions)
            return SelectedPatches(evidence, leak_patterns, from_latest_campaign=campaign is campaigns[-1])
    return None
