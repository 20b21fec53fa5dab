"""Result folders that start sound, and then have values, bytes or files replaced."""

import json
from dataclasses import asdict

import cv2
import numpy as np
import sources

import gaft
from gaft.evidence import pack_evidence
from gaft.images import crop_step
from gaft.suspicions import find_setup_faults

TEXTS = ["", "\0", "\ud83d", "x.txt", "../x.png", "a" * 300 + ".txt", "false", "reset", "DONE", "post", "1"]
FLOODS = ["import ", " ", "“", "'a ", "?key", "://:", "tag_1=(1,2)\n", "A1 ", "#", "a.", "\n", "import a\n"]
SCALARS = [None, True, False, 0, -1, 1, 2, 1.5, 10**30, 1e308, float("nan"), float("inf"), [], {}]
KEYS = ["Error", "action", "step_num", "done", "info", "instruction", "plan_result", "command", "parameters"]
OBJECTS = [
    {"action_type": "CLICK", "parameters": {"x": 5, "y": 6, "button": "left", "num_clicks": 2}},
    {"action_type": "HOTKEY", "keys": ["ctrl", "a"]},
    {"action_type": "SCROLL", "dx": 0, "dy": -3},
    {"action_type": "TYPING", "text": "Ann"},
    {"name": "computer", "command": "pyautogui.click(5, 6)", "raw_response": {"thought": "Press it."}},
]
DEPTHS = [50, 500, 960, 970, 975, 980, 985, 5000]
FRAMES = [
    cv2.imencode(suffix, np.random.default_rng(seed).integers(0, 255, (height, 24, 3), np.uint8))[1].tobytes()
    for seed, (suffix, height) in enumerate(
        [(".png", 16), (".png", 16), (".png", 1), (".jpg", 16), (".webp", 9)]
    )
]


def odd(chance):
    match chance.choices(range(5), [8, 6, 2, 1, 1])[0]:
        case 0:
            return chance.choice(SCALARS)
        case 1:
            return chance.choice(TEXTS)
        case 2:
            return [odd(chance), odd(chance)] if chance.random() < 0.5 else {chance.choice(KEYS): odd(chance)}
        case 3:
            return chance.choice(FLOODS) * chance.choice([100, 50_000]) + "!"
    return f"<{chance.choice(DEPTHS)}>"  # `dumps` expands it, since `json.dumps` cannot go that deep


def holders(value):
    if isinstance(value, dict | list):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from holders(inner)


def mutate(chance, document):
    for _ in range(chance.randint(0, 3)):
        holder = chance.choice(list(holders(document)))
        keys = [*holder, chance.choice(KEYS)] if isinstance(holder, dict) else range(len(holder))
        if keys and holder is not document:
            holder[chance.choice(keys)] = json.loads(json.dumps(odd(chance)))


def dumps(value):
    text = json.dumps(value)
    for depth in DEPTHS:
        text = text.replace(f'"<{depth}>"', "[" * depth + '"key"' + "]" * depth)
    return text


def damage(chance, folder):
    path = chance.choice(sorted(path for path in folder.rglob("*") if path.is_file()))
    data, how = bytearray(path.read_bytes()), chance.randrange(7)
    path.unlink()
    if how == 0:
        path.mkdir()
    elif how == 1:
        path.symlink_to(chance.choice(["nowhere", path.name, ".."]))
    elif how == 2:
        path.write_bytes(data[: chance.randint(0, len(data))])
    elif how == 3:
        path.write_bytes(data.decode("latin-1").encode(chance.choice(["utf-8-sig", "utf-16", "utf-32"])))
    elif how < 6 and data:
        for _ in range(3):
            data[chance.randrange(min(len(data), chance.choice([30, 10**9])))] = chance.choice(
                b'\0\xff\n"{\x01'
            )
        path.write_bytes(data)


def action(chance):
    if chance.random() < 0.3:
        return json.loads(json.dumps(chance.choice(OBJECTS)))
    return chance.choice([sources.call(chance), sources.call(chance), "pyautogui.click(5, 6)", "DONE"])


def osworld(chance, folder):
    run = folder / "results" / "calc" / "task"
    run.mkdir(parents=True)
    rows = []
    for number in range(1, chance.randint(2, 6)):
        name = f"step_{number}.png"
        (run / name).write_bytes(chance.choice(FRAMES))
        row = {"step_num": number, "action": action(chance), "response": "Type Ann.", "screenshot_file": name}
        rows.append(row | {"done": False, "info": {}})
    (run / "step_0.png").write_bytes(FRAMES[0])
    files = {
        "args.json": {"max_steps": 4, "api_key": "sk-123456", "url": "https://u:hunter22@host/"},
        "config.json": {"instruction": 'Enter "Ann".', "evaluator": {"func": "check"}},
    }
    mutate(chance, [rows, files])
    (run / "traj.jsonl").write_text("\n".join(map(dumps, rows)))
    (run / "result.txt").write_text(chance.choice(["0", "1.0", "True", "0,5", "nan", "-0", "1_0"]))
    for name, document in files.items():
        (run / name).write_text(dumps(document))
    examine(chance, folder)


def osreward(chance, folder):
    (traces := folder / "results" / "traces").mkdir(parents=True)
    rows = []
    for number in range(chance.randint(1, 4)):
        (traces / f"{number}.png").write_bytes(chance.choice(FRAMES))
        logged = chance.choice([action(chance), {"type": "tap", "coordinates": [{"relative": [0.5, 0.2]}]}])
        state = {"screenshot_path": f"{number}.png"}
        rows.append({"action": logged, "coordinate": [500, 300], "thought": "Go.", "state": state})
    trace = {
        "task_id": "t",
        "platform": "web",
        "instruction": "Go.",
        "human_label": "fail",
        "trajectory": rows,
    }
    mutate(chance, [trace])
    (traces / "t.json").write_text(dumps(trace))
    examine(chance, folder)


def examine(chance, folder):
    """Everything that `inspect` and `diagnose` do with a run works, and gives text that can be stored."""
    if chance.random() < 0.4:
        damage(chance, folder)
    batch = gaft.find_runs(folder / "results")
    find_setup_faults(batch.runs)
    for run in batch.runs:
        facts = gaft.analyse(run)
        assert run.score is None or 0 <= run.score <= 1
        assert [step.number for step in run.steps] == list(range(1, len(run.steps) + 1))
        assert all(type(step.turn) is int and abs(step.turn) < 2**31 for step in run.steps), "an odd turn"
        assert run.max_steps is None or (type(run.max_steps) is int and run.max_steps < 2**31), "an odd limit"
        pack = pack_evidence({"run": facts})
        for step in facts.steps:
            gaft.draw_step(step, "before"), crop_step(step)
        told = [asdict(facts), [step.code for step in run.steps], pack.text, batch.warnings]
        json.dumps(told, default=str, ensure_ascii=False, allow_nan=False).encode()
