"""What both kinds of judge work with."""

from dataclasses import dataclass
from pathlib import Path

from harvest.judge.verdict import JudgeDesign
from harvest.models.chat import StructuredModel
from harvest.models.prompting import PromptFiles
from harvest_core.threads import DaemonPool


class JudgePrompts(PromptFiles):
    """The judges' prompt files."""

    builtin_folder = Path(__file__).parent / "prompts"


@dataclass(frozen=True)
class JudgeContext:
    """A judge's design, model and prompts, and the threads that make its calls."""

    design: JudgeDesign
    model: StructuredModel
    prompts: JudgePrompts
    pool: DaemonPool
