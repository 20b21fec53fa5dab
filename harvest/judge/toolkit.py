"""What both judges work with."""

from dataclasses import dataclass
from pathlib import Path

from harvest.judge.verdict import JudgeDesign
from harvest.models.chat import StructuredModel
from harvest.models.prompting import PromptFiles
from harvest_core.threads import DaemonPool


class JudgePrompts(PromptFiles):
    builtin_folder = Path(__file__).parent / "prompts"


@dataclass(frozen=True)
class Toolkit:
    design: JudgeDesign
    model: StructuredModel
    prompts: JudgePrompts
    pool: DaemonPool
