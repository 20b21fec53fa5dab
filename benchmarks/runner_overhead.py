"""Episodes a second through Harvest's runner, against bare Playwright replaying the very same episodes.

    python benchmarks/runner_overhead.py

The bare loop has no harness, model, element list, ledger or files to write: it loads the page, and takes
a screenshot at the start and after each recorded action. Both sides get the same number of processes, and
both are warm before they are timed.
"""

import argparse
import io
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from gaft import ActionKind, read_run
from harvest.campaign.session import open_session
from harvest.envs.browser.chromium import ARGUMENTS, find_chromium, miniwob_folder
from harvest.envs.browser.environment import HEIGHT, START, WIDTH
from harvest.examples import browser_example
from harvest.progress import Progress
from harvest.rollout.runner import RolloutRequest
from harvest.scaffold import write_campaign


def open_page():
    global page, devtools  # noqa: PLW0603 - one for each process of the pool
    browser = sync_playwright().start().chromium.launch(executable_path=find_chromium(), args=ARGUMENTS)
    page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
    devtools = page.context.new_cdp_session(page)


def screenshot(raw):
    if raw:
        return devtools.send("Page.captureScreenshot", {"format": "png", "optimizeForSpeed": True})
    return page.screenshot()


def replay(run, raw):
    page.goto((miniwob_folder() / f"{run.domain}.html").as_uri())
    page.evaluate(START, run.task_id.rpartition("-")[2])
    screenshot(raw)
    for step in run.steps:
        for action in step.actions:
            if action.kind is ActionKind.click:
                page.mouse.click(action.point.x, action.point.y)
            elif action.kind is ActionKind.type:
                page.keyboard.type(action.text)
        screenshot(raw)
    return page.evaluate("WOB_RAW_REWARD_GLOBAL") >= 1


def timed(work, *arguments):
    started = time.perf_counter()
    results = work(*arguments)
    return results, len(results) / (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--passes", type=int, default=3)
    passes = parser.parse_args().passes
    with tempfile.TemporaryDirectory() as temporary:
        write_campaign(Path(temporary), browser_example(1))
        with open_session(Path(temporary), Progress(io.StringIO())) as session:
            workers, tasks = (
                session.config.rollouts.workers,
                [*session.tasks.search, *session.tasks.validation],
            )
            with multiprocessing.get_context("spawn").Pool(workers, open_page) as pool:
                rates = []
                for repeat in range(passes + 1):
                    requests = [
                        RolloutRequest(session.campaign.seed, task, "search", repeat) for task in tasks
                    ]
                    rollouts, ours = timed(session.runner.run, requests, "")
                    runs = [read_run(session.state / rollout.path) for rollout in rollouts]
                    row = [ours]
                    for raw in (False, True):
                        scores, rate = timed(pool.starmap, replay, [(run, raw) for run in runs], 1)
                        row.append(rate)
                    same = sum(score == run.score for score, run in zip(scores, runs, strict=True))
                    print(
                        f"pass {repeat}: {' '.join(f'{r:.2f}' for r in row)}; {same}/{len(runs)} same scores"
                    )
                    rates.append(row)
    ours, usual, raw = (statistics.median(column) for column in zip(*rates[1:], strict=True))
    print(f"{workers} processes, {len(tasks)} episodes, median of {passes} passes after one to warm up")
    print(f"Harvest's runner                   {ours:.2f} episodes/s")
    print(f"bare, with page.screenshot()       {usual:.2f} episodes/s   runner at {ours / usual:.0%}")
    print(f"bare, with raw DevTools captures   {raw:.2f} episodes/s   runner at {ours / raw:.0%}")


if __name__ == "__main__":
    main()
