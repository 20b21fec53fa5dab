"""Time `harvest view` in Chromium, on a generated campaign of 24,000 rollouts with 1080p frames.

    python benchmarks/view_speed.py [--keep DIR] [--times 1] [--starts 3] [--runs 10]

The campaign is that of scale.py. Each of its 50 harnesses has 240 search runs of 15 steps, whose folders are
links to the same files. A browser still fetches and decodes each run's frames anew, and the cache of frame
comparisons is emptied before each run is opened. A step is timed in the page, from the click or the key until
the frames of all three of its task's runs are decoded and painted. The first screen is the
headline, which the server sends first. Figures are seconds.
"""

import argparse
import compileall
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from playwright.sync_api import sync_playwright

HERE = Path(__file__).resolve().parent
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
# Follows a link, or presses a key, and waits until the viewer has shown all of it, or else its first rows.
TIMED = f"""async ([action, firstRows]) => {{
  const viewer = document.getElementById("viewer"), started = performance.now();
  if (action.startsWith("#")) {{
    const link = document.body.appendChild(Object.assign(document.createElement("a"), {{ href: action }}));
    link.click();
    link.remove();
  }} else viewer.dispatchEvent(new KeyboardEvent("keydown", {{ key: action, bubbles: true }}));
  do await {PAINTED};
  while (viewer.ariaBusy !== "false" && !(firstRows && document.querySelector("#run-list a")));
  await {PAINTED};
  return (performance.now() - started) / 1000;
}}"""
FIRST_PAINT = """new Promise((done) => new PerformanceObserver((list) => {
  const [paint] = list.getEntriesByName("first-contentful-paint");
  if (paint) done(performance.timeOrigin + paint.startTime);
}).observe({ type: "paint", buffered: true }))"""
WIDTHS = "[...document.querySelectorAll('.stage img')].map((image) => image.naturalWidth)"
FILTERS = {
    "list, all runs": "#runs",
    "list, by task": "#runs&task={task}",
    "list, by mode": "#runs&mode=mode-1",
    "list, by text that no run has": "#runs&text=unicorn",
}


def prepare(folder, times):
    """Generate the campaign unless it is there, and return its search runs' ids and tasks."""
    import scale_campaign

    from ledger.reader import open_snapshot

    if not (done := folder / "runs.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        print(scale_campaign.generate(folder, times), flush=True)
        with open_snapshot(folder / "state") as reader:
            rows = reader.query("SELECT id, task_id, harness FROM rollouts WHERE split = 'search'").rows
        (written,) = (folder / "state/rollouts/search").iterdir()
        for name in {harness[:12] for *_, harness in rows} - {written.name}:
            written.with_name(name).symlink_to(written.name)
        done.write_text(json.dumps([row[:2] for row in rows]))
    return json.loads(done.read_text())


def load_page(page, url):
    """Return when the headline was painted, and when the whole page was, by the clock of `time.time`."""
    page.goto(url, wait_until="domcontentloaded", timeout=0)
    whole = page.evaluate(f"{PAINTED}.then(() => Date.now())")
    return page.evaluate(FIRST_PAINT) / 1000, whole / 1000


def measure_start(page, folder, times):
    """Start the command, time its page, and return the process, which goes on serving."""

    def note(since, started, moments):
        for part, moment in zip(("first screen", "whole page"), moments, strict=True):
            times[f"{part}, {since}"].append(moment - started)

    started = time.time()
    command = [sys.executable, "-m", "harvest", "-C", folder, "view", "--json"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, cwd=HERE.parent)
    url = json.loads(server.stdout.readline())["url"]
    asked, moments = time.time(), load_page(page, url)
    note("from the command's start", started, moments)
    note("from the first request", asked, moments)
    page.goto("about:blank")
    note("on a later request", time.time(), load_page(page, url))
    page.goto("about:blank")
    (folder / "state/ledger.duckdb").touch()
    note("after the ledger changed", time.time(), load_page(page, url))
    return server


def measure_steps(page, folder, runs, times):
    for run, _ in runs:
        shutil.rmtree(folder / "state/cache", ignore_errors=True)
        address = f"#run={run}&step={random.randint(2, 12)}"
        times["any step of a run not yet opened"].append(page.evaluate(TIMED, [address, False]))
        for name, key in (("the next step", "ArrowRight"), ("the last step", "End")):
            times[name].append(page.evaluate(TIMED, [key, False]))
            if page.evaluate(WIDTHS) != [1920] * 3:
                raise SystemExit(f"{address} did not show three frames at full size.")
        page.locator(".tally", has_text="Comparing").first.wait_for(state="detached", timeout=0)
        close(page)


def measure_filters(page, task, times):
    for name, address in FILTERS.items():
        times[name].append(page.evaluate(TIMED, [address.format(task=task), False]))
        close(page)
    for name, address in (("text", "#runs&text=next cell"), ("signal", "#runs&signal=repeat")):
        page.evaluate(TIMED, ["#runs&task=none", False])  # so that no rows are left from before
        close(page)
        times[f"list, first rows by {name}"].append(page.evaluate(TIMED, [address, True]))
        close(page)


def close(page):
    page.keyboard.press("Escape")
    page.locator("#viewer").wait_for(state="hidden")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keep", type=Path, help="Generate the campaign here, unless it already is.")
    parser.add_argument("--times", type=float, default=1, help="The campaign's size, as in scale.py.")
    parser.add_argument("--starts", type=int, default=3, help="How often to start the command.")
    parser.add_argument("--runs", type=int, default=10, help="How many runs to open.")
    options = parser.parse_args()
    sys.path[:0] = [str(HERE.parent), str(HERE.parent / "tests")]
    from harvest.envs.browser.chromium import find_chromium

    for package in ("harvest", "gaft", "ledger"):
        compileall.compile_dir(HERE.parent / package, quiet=1)  # as an installed Harvest is
    random.seed(0)
    times, program = defaultdict(list), find_chromium()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = (options.keep or Path(scratch)).resolve() / f"view-{options.times:g}"
        runs = random.sample(prepare(folder, options.times), options.runs)
        browser = playwright.chromium.launch(executable_path=program)
        for left in reversed(range(options.starts)):
            page = browser.new_page(viewport={"width": 1920, "height": 1080})
            server = measure_start(page, folder, times)
            try:
                if not left:
                    page.wait_for_load_state("networkidle")
                    measure_steps(page, folder, runs, times)
                    measure_filters(page, runs[0][1], times)
            finally:
                page.close()
                server.terminate()
                server.wait()
    for name, seconds in times.items():
        median = statistics.median(seconds)
        print(f"{name:<42}{median:6.2f} median {max(seconds):6.2f} slowest of {len(seconds)}")


if __name__ == "__main__":
    main()
