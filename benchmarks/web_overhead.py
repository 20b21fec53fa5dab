"""Episodes a second through Harvest's runner on Roundup, against bare Playwright replaying the same episodes.

    python benchmarks/web_overhead.py

The bare loop has no harness, model, element list, checks, ledger or files to write. For each episode it puts
the database back and opens a logged-in context. It takes a screenshot at the start and after each action,
and waits for a page that a click loads. Both sides get the same number of processes and copies of the
application, and both are warm before they are timed.
"""

import argparse
import io
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from playwright.sync_api import Error, sync_playwright

from gaft import ActionKind, read_run
from harvest.campaign.init import InitOptions, init_campaign
from harvest.campaign.session import open_session
from harvest.config import read_config
from harvest.envs.browser.chromium import ARGUMENTS, find_chromium, host_allowlist_flags, host_of
from harvest.envs.web.app import WebApp
from harvest.envs.web.options import WebOptions
from harvest.progress import Progress
from harvest.rollout.runner import RolloutRequest

VIEWPORT = {"width": 1280, "height": 720}


def open_site(folder):
    global app, browser, storage  # noqa: PLW0603 - one for each process of the pool
    app = WebApp(WebOptions.model_validate(read_config(folder).environment.options), folder, ExitStack())
    arguments = [*ARGUMENTS, *host_allowlist_flags([host_of(app.url)])]
    browser = sync_playwright().start().chromium.launch(executable_path=find_chromium(), args=arguments)
    with browser.new_context() as context:
        (page := context.new_page()).goto(app.url)
        page.fill("[name=__login_name]", "robin")
        page.fill("[name=__login_password]", "example-password")
        page.get_by_role("button", name="Login").click()
        page.get_by_text("Logout").wait_for()
        storage = context.storage_state()
    app.save_state()


def path_of(url):
    return url.split("/", 3)[-1]


def replay(steps, locators):
    """`steps` are the address before each action, and the action. Returns whether it kept to those pages."""
    app.reset()
    with browser.new_context(storage_state=storage, viewport=VIEWPORT) as context:
        (page := context.new_page()).goto(app.url + steps[0][0])
        page.screenshot()
        for (path, action), (following, _) in zip(steps, [*steps[1:], steps[-1]], strict=True):
            try:
                perform(page, action, path != following, locators)
            except Error:
                return False
            try:
                page.screenshot()
            except Error:  # a click is loading the same page again
                page.wait_for_load_state()
                page.screenshot()
        return page.url.partition("?")[0] == app.url + steps[-1][0].partition("?")[0]


def perform(page, action, loads, locators):
    if action.point is None:
        return
    spot = [action.point.x, action.point.y]
    if action.kind is ActionKind.click and not locators:
        if loads:
            with page.expect_navigation(timeout=3000):
                page.mouse.click(*spot)
        else:
            page.mouse.click(*spot)
        return
    target = page.evaluate_handle("([x, y]) => document.elementFromPoint(x, y)", spot).as_element()
    if action.kind is ActionKind.click:
        target.click(timeout=3000)
        page.wait_for_load_state()
    elif action.kind is ActionKind.type:
        target.fill(action.text, timeout=3000)
    elif action.kind is ActionKind.select:
        target.select_option(label=action.text, timeout=3000)
    elif action.kind is ActionKind.upload:
        target.set_input_files({"name": action.text, "mimeType": "text/plain", "buffer": b"Text."})


def timed(work, *arguments):
    started = time.perf_counter()
    results = list(work(*arguments))
    return results, len(results) / (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--passes", type=int, default=3)
    passes, rates = parser.parse_args().passes, []
    with tempfile.TemporaryDirectory() as temporary:
        init_campaign(folder := Path(temporary), InitOptions(seed=1, example="web"))
        with open_session(folder, Progress(io.StringIO())) as session:
            workers, tasks = (
                session.config.rollouts.workers,
                [*session.tasks.search, *session.tasks.validation],
            )
            with ProcessPoolExecutor(
                workers, multiprocessing.get_context("spawn"), open_site, [folder]
            ) as pool:
                for repeat in range(passes + 1):
                    requests = [
                        RolloutRequest(session.campaign.seed, task, "search", repeat) for task in tasks
                    ]
                    rollouts, ours = timed(session.runner.run, requests, "")
                    runs = [read_run(session.state / rollout.path) for rollout in rollouts]
                    scripts = [[(path_of(step.url), step.actions[0]) for step in run.steps] for run in runs]
                    row, kept = [ours], []
                    for locators in (True, False):
                        same, rate = timed(pool.map, replay, scripts, [locators] * len(scripts))
                        row.append(rate)
                        kept.append(sum(same))
                    rates.append(row)
                    shown = " ".join(f"{rate:.2f}" for rate in row)
                    print(f"pass {repeat}: {shown}; ended on the same page: {kept} of {len(runs)}")
    ours, usual, raw = (statistics.median(column) for column in zip(*rates[1:], strict=True))
    print(f"{workers} processes, {len(tasks)} episodes, median of {passes} passes after one to warm up")
    print(f"Harvest's runner              {ours:.2f} episodes/s")
    print(f"bare, clicking elements       {usual:.2f} episodes/s   runner at {ours / usual:.0%}")
    print(f"bare, clicking by position    {raw:.2f} episodes/s   runner at {ours / raw:.0%}")


if __name__ == "__main__":
    main()
