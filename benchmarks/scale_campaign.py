"""The generated campaign of scale.py and view_speed.py. It stands between two attempts of its last round.

Only the runs that a resume can read have folders: the incumbent's 240 search rollouts, of 16 frames each.
"""

import json
import time

import cv2
import duckdb
import numpy as np

from gaft import analyse, parallel, read_run
from harvest.records import Observation, StepResult
from harvest.rollout.recording import Recording
from harvest.rollout.runner import RolloutRequest
from harvest.rollout.store import FACTS, Store
from ledger.records import Rollout, Usage
from ledger.writer import Ledger
from support.campaigns import configure, make_campaign, session

ROUNDS, ATTEMPTS, TASKS, REPEATS, STEPS, MODES = 10, 5, 80, 3, 15, 20

# Attempt n makes harness h(n), and every fifth is promoted; h(0) is the seed.
# `keys` holds the incumbent's runs, with the ids that a resume will look for.
RECORDS = """
CREATE TEMP MACRO h(n) AS CASE WHEN n = {winner} THEN '{incumbent}' ELSE sha1(n::VARCHAR) END;
CREATE TEMP MACRO words(n, size) AS left(repeat(sha256(n::VARCHAR) || ' ', size // 64 + 1), size);
CREATE TEMP MACRO ago() AS now()::TIMESTAMP - INTERVAL 1 DAY;
CREATE TEMP TABLE tries AS
SELECT n::INT AS n, ((n - 1) // 5 + 1)::INT AS round, n % 5 = 0 AS won FROM range(1, {attempts} + 1) t(n);
CREATE TEMP TABLE runs AS
SELECT n::INT AS n, if(n = {winner}, id, left(md5(n || id), 20)) AS id, split, domain, task_id, repeat,
       (hash(n, id) % 2)::DOUBLE AS score,
       if(n = {winner}, path, replace(path, '{short}', left(h(n), 12))) AS path
FROM range({attempts} + 1) t(n), keys ORDER BY n;
CREATE TEMP TABLE searched AS SELECT task_id, row_number() OVER (ORDER BY task_id) AS place
FROM keys WHERE split = 'search' AND repeat = 0;

INSERT INTO records.rollouts (id, campaign, harness, backbone, setting, epoch, split, domain, task_id, draw,
    repeat, status, score, steps, seconds, usage, error, path, judge, recorded_at)
SELECT id, 1, h(n), '{backbone}', '{setting}', 1, split, domain, task_id, 'search', repeat, 'completed',
       score, 15, 200 + random(), (15, 90000, 3000, 0.3), NULL, path, NULL, ago() FROM runs;
INSERT INTO records.faults
SELECT 1, id, h(n), task_id, 'environment', words(id, 100), ago() FROM runs WHERE hash(id) % 50 = 0;
INSERT INTO records.calls
SELECT md5(id || step), 1, 'backbone', '{backbone}', NULL, id, NULL, random() / 25,
       ((6000 * random())::INT, (400 * random())::INT, 0, 0), true, 9 * random(), 'complete', NULL, NULL,
       ago() + INTERVAL (random() * 1e9) MICROSECOND
FROM (SELECT id, unnest(range(15)) AS step FROM runs)
UNION ALL
SELECT md5(n || role || i), 1, role, 'roles', if(role = 'analyst', NULL, n), NULL,
       left(md5(role || n || i), 20), random() / 5, (20000, 800, 0, 0), true, 20, 'complete',
       words(n || role || i, 2000), NULL, ago()
FROM tries, (VALUES ('analyst'), ('engineer'), ('validator')) r(role), range(30) t(i);
INSERT INTO records.holds
SELECT id, campaign, role, model, attempt, rollout, question, dollars * 3, recorded_at FROM records.calls;
INSERT INTO records.shifts SELECT 1, 30, NULL, ago() FROM tries, range(400);

INSERT INTO records.rounds (campaign, number, harness, epoch, search, validation, recorded_at)
SELECT 1, round, h(n - 1), 1, 0.5, 0.5, ago() FROM tries WHERE n % 5 = 1;
INSERT INTO records.analyses SELECT 1, number, task_id, ago() FROM records.rounds, searched;
INSERT INTO records.findings (id, campaign, round, harness, domain, task_id, rollout, step, category, outcome,
    signal, did, machine, mechanism, counterfactual, reference, quotes, claims, dropped, recorded_at,
    explains)
SELECT left(md5(id), 12), 1, n // 5 + 1, h(n), domain, task_id, id, 3, 'grounding', 'unknown', 'repeat',
       words(id, 200), words(id, 200), words(id, 300), words(id, 200), NULL, [(id, 3, words(id, 100))],
       [('repeat', 3)], NULL, ago(), 'symptom'
FROM runs WHERE n % 5 = 0 AND split = 'search' AND score = 0;
INSERT INTO records.modes
SELECT 'mode-' || place % {modes} AS mode, 1, round, 'grounding', words(mode, 40), words(mode, 300),
       words(mode, 200), words(mode, 200), 'repeat', list(id), list(DISTINCT task_id), ago()
FROM records.findings JOIN searched USING (task_id) GROUP BY mode, round;

INSERT INTO records.plans (attempt, campaign, round, base, title, modes, mechanism, change, locations,
    predictions, invariants, remedy, recorded_at)
SELECT n, 1, round, h(5 * (round - 1)), words(n, 40), ['mode-1'], words(n, 400), words(n, 600), ['agent.py'],
       [('P1', words(n, 150), (SELECT list(task_id) FROM searched WHERE place <= 15), row('repeat'))],
       [words(n, 100)], NULL, ago() FROM tries;
INSERT INTO records.patches SELECT n, 1, h(n), words(n, 6000), ago() FROM tries;
INSERT INTO records.gate_results
SELECT n, 1, gate, won OR gate != 'utility', words(n, 150), ago()
FROM tries, (VALUES ('L0'), ('L1'), ('utility'), ('behaviour')) g(gate);
INSERT INTO records.verdicts
SELECT n, 'P1', task_id, 'supported', words(n, 300), [(id, 3, words(id, 100))], ago()
FROM runs JOIN searched USING (task_id) WHERE n > 0 AND repeat = 0 AND place <= 15;
INSERT INTO records.trial_runs
SELECT t.n, list(id), ago() FROM tries t JOIN runs r ON r.n IN (t.n, 5 * (t.round - 1)) GROUP BY t.n;
INSERT INTO records.decisions BY NAME
SELECT n AS attempt, if(won, 'promote', 'reject') AS decision, words(n, 150) AS reason, true AS charged,
       480 AS rollouts, 0.01 AS search_change, 0.01 AS validation_change, 'confirmation' AS stage,
       ago() AS recorded_at FROM tries;
"""


def generate(folder, times):
    attempts = max(2, round(ROUNDS * times)) * ATTEMPTS - 1
    make_campaign(folder, each=TASKS // 4)
    configure(
        folder,
        search={"gate": "staged", "repeats": REPEATS, "rounds": attempts, "attempts": ATTEMPTS},
        environment={"max_steps": STEPS},
        rollouts={"executor": "scale.Stopwatch"},
    )
    with session(folder) as opened:
        incumbent, store = opened.campaign.seed, Store(opened.state)
        requests = [
            RolloutRequest(incumbent, task, split, repeat)
            for split, tasks in (("search", opened.tasks.search), ("validation", opened.tasks.validation))
            for task in tasks
            for repeat in range(REPEATS)
        ]
        keys = opened.runner.rollout_keys(requests)
    outcome = {
        "status": "completed",
        "score": 0,
        "steps": STEPS,
        "seconds": 200,
        "usage": Usage(),
        "error": None,
    }
    rollouts = [Rollout(**key.model_dump(), **outcome, path=store.place_for(key)) for key in keys]
    (listed := folder / "keys.json").write_text(json.dumps([r.model_dump(mode="json") for r in rollouts]))
    with duckdb.connect(folder / "state" / "live" / "ledger.duckdb") as connection:
        connection.execute(f"CREATE TEMP TABLE keys AS FROM read_json('{listed}')")
        names = keys[0].model_dump() | {"incumbent": incumbent, "short": incumbent[:12], "modes": MODES}
        connection.execute(RECORDS.format(**names, attempts=attempts, winner=attempts - 4))
        counts = connection.execute(
            "SELECT (SELECT count(*) FROM rollouts), (SELECT count(*) FROM records.calls)"
        ).fetchone()
    Ledger(folder / "state").close()
    frames = write_runs(store, [rollout for rollout in rollouts if rollout.split == "search"])
    size = (folder / "state" / "ledger.duckdb").stat().st_size
    return (
        f"{counts[0]:,} rollouts and {counts[1]:,} model calls, in a ledger of {size / 1e6:.0f} MB. {frames}"
    )


def write_runs(store, rollouts):
    """They all show the same screens, so that comparing one run's frames gives the stored facts of all."""
    screens = [Observation("Press Go.", screen(step)) for step in range(STEPS + 1)]
    for rollout in rollouts:
        recording = Recording(store, screens[0])
        for step, seen in enumerate(screens[1:], 1):
            action = f"pyautogui.click({100 * (step % 4) + 50}, 300)"
            recording.add(step, "I will click the next cell. " * 20, action, StepResult(seen), [])
        recording.finish(rollout)
    runs = [read_run(store.state / rollout.path) for rollout in rollouts]
    analyse(runs[1])  # for its imports
    started = time.process_time()
    steps = analyse(runs[0]).steps
    seconds = time.process_time() - started
    for run in runs:
        parallel._write_cache_entry(store.state / FACTS / f"{parallel._cache_key(run)}.json", steps)
    return (
        f"A frame has {len(screens[0].screenshot) / 1e3:.0f} KB, and comparing a round's frames, "
        f"which is done once, takes {seconds * len(runs):.0f} s of CPU."
    )


def screen(step):
    """A 1920x1080 sheet of numbers, in which each step fills one more cell."""
    canvas, numbers = np.full((1080, 1920, 3), 250, np.uint8), np.random.default_rng(0)
    cells = [(x, y) for y in range(120, 1060, 36) for x in range(20, 1800, 160)]
    for x, y in cells[: len(cells) - STEPS + step]:
        cv2.putText(canvas, str(numbers.integers(10**9)), (x, y), 0, 0.6, (40, 30, 30), 1, cv2.LINE_AA)
    return cv2.imencode(".png", canvas, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1].tobytes()
