"""The desktop example: the ranker harness on the shipped tasks, sized to finish in minutes."""

from harvest.envs.desktop.taskfile import SHIPPED, list_tasks
from harvest.examples.seed_harness import seed_harness
from harvest.scaffold import CampaignDraft
from splits import Sizes, Suite, stratified_split

_OPTIONS = """[environment.options]
# tasks = "tasks"       # your own task files, in place of the shipped ones
# accessibility = false # quicker, for a harness that reads only screenshots"""


def desktop_example(seed: int, quick: bool, search_tasks: int) -> CampaignDraft:
    """Return the example, with as many validation tasks as search tasks. The rest are sealed."""
    domains: dict[str, list[str]] = {}
    for domain, task_id in list_tasks(SHIPPED):
        domains.setdefault(domain, []).append(task_id)
    suite, size = Suite.of(domains), 4 if quick else search_tasks
    split = stratified_split(suite, Sizes(size, size, len(suite) - 2 * size), seed)
    harness, attempts = seed_harness("ranker"), 1 if quick else 2
    return CampaignDraft(
        harness, "desktop", split, repeats=2, rounds=2, attempts=attempts, workers=3, options_toml=_OPTIONS
    )
