"""Lists a campaign's own files, which are no part of the harness even if they lie in its folder."""

from pathlib import Path

from harvest.config import FILE_NAME, STATE_FOLDER, Config
from harvest.judge.judge import OVERRIDES

# Where `harvest judge` keeps its replies by default. They may describe runs of any split.
JUDGES_REPLIES = f"judged/{STATE_FOLDER}"


def campaign_files(folder: Path, config: Config) -> list[Path]:
    """Return the paths to leave out when a harness folder is stored."""
    handoffs = [spec.name for spec in config.specs if spec.provider == "handoff"]
    names = (".", STATE_FOLDER, config.tasks.split, FILE_NAME, "report.html", JUDGES_REPLIES, *handoffs)
    judges = (config.judge.calibration, OVERRIDES) if config.judge.model else ()
    web = config.environment.kind == "web"
    task_files = [str(config.environment.options.get("tasks", "tasks"))] if web else []
    return [folder / name for name in (*names, *judges, *task_files)]
