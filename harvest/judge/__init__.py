"""Judges: models that give a Verdict on a run that has no verifier."""

from harvest.judge.calibration import Calibration, read_calibration
from harvest.judge.judge import EpisodeStep, Judge, JudgedEpisode
from harvest.judge.verdict import JudgeDesign, Verdict

__all__ = [
    "Calibration",
    "EpisodeStep",
    "Judge",
    "JudgeDesign",
    "JudgedEpisode",
    "Verdict",
    "read_calibration",
]
