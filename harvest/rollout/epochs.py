"""Epochs: periods in which the models and the environment stay the same, so rollouts can be compared."""

from dataclasses import dataclass
from datetime import timedelta

from harvest.config import Config
from harvest.config.impact import config_hash
from harvest.models.registry import ModelRegistry
from harvest.progress import note
from harvest.sandbox.interpreter import find_interpreter
from ledger.records import Epoch, now
from ledger.writer import Ledger


@dataclass(frozen=True)
class Conditions:
    """What all the rollouts of one runner have in common."""

    campaign: int
    backbone: str
    epoch: Epoch
    setup: str
    """The epoch's fingerprint without the backbone's part."""


def setup_fingerprint(config: Config, models: ModelRegistry, environment: str, judge: str | None) -> str:
    """Join the fingerprints of the environment, and of any grounding model, interpreter and judge."""
    parts = [environment]
    if grounding := config.backbone.grounding:
        parts.append(f"grounding {models.client(grounding.model).model.fingerprint()}")
    if config.harness.python is not None:
        parts.append(find_interpreter(config.harness.python).fingerprint())
    return "; ".join([*parts, f"judge {judge}"] if judge else parts)


def current_epoch(config: Config, fingerprint: str, ledger: Ledger) -> Epoch:
    """Return the latest epoch of these settings, or start one if the fingerprint changed or it is too old."""
    setting, days = config_hash(config), config.rollouts.epoch_days
    last = ledger.last(Epoch, setting=setting)
    if last is not None:
        if last.fingerprint != fingerprint:
            note(f"New epoch: '{last.fingerprint}' became '{fingerprint}'. Baselines will run again.")
        elif days is not None and now() - last.recorded_at > timedelta(days=days):
            note(f"New epoch: the last is over {days:g} days old. Baselines will run again.")
        else:
            return last
    epoch = Epoch(setting=setting, number=last.number + 1 if last else 1, fingerprint=fingerprint)
    ledger.add(epoch)
    return epoch
