"""Each method of `harvest train` on SmolLM2-135M, as small as can show that it works.

    python benchmarks/training_methods.py --out DIR sft head grpo
    python benchmarks/training_methods.py --out DIR judge --teacher SPEC

All tasks are MiniWoB++ in Chromium, under the ranker harness. sft, head and judge learn from one run of each
of 120 search tasks, which the demo's cross-encoder played. grpo plays its own. A stopped benchmark resumes.
"""

import argparse
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from harvest.campaign.session import open_session
from harvest.campaign.status import open_ledger
from harvest.campaign.train import TrainOptions, train
from harvest.campaign.train.work import read_search_runs
from harvest.config import read_config
from harvest.examples import browser_example, sample_tasks, with_ranking_backbone
from harvest.models import open_model
from harvest.models.chat import Decoding
from harvest.progress import Progress
from harvest.scaffold import write_campaign
from harvest.training.judging import PROMPT_FILE
from splits import Sizes, Split, Suite, stratified_split

MODEL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
FAMILIES = ["click-widget", "click-dialog-2", "click-tab", "click-checkboxes"]
HOLD_OUT = 0.3
GRPO_FAMILY, GRPO_TASK = "click-tab", 504119
"""It asks for the second of three tabs."""


def write_once(folder, draft, split, **settings):
    if not folder.exists():
        write_campaign(folder, replace(draft, split=split, repeats=1, workers=2, **settings))
    return folder


def played(out):
    split = stratified_split(sample_tasks(FAMILIES, 41, 1), Sizes(120, 40, 4), 1)
    folder = write_once(out / "played", browser_example(1), split, max_steps=3)
    with open_session(folder, Progress()) as session:
        for split in ("search", "validation"):
            session.runs(session.campaign.seed, getattr(session.tasks, split), split, split)
    return folder


def report_choices(folder, card, specs):
    """Ask each model, one request at a time and greedily, for the verified choices of the held-out tasks."""
    with open_ledger(folder) as reader:
        rollouts, runs = read_search_runs(reader, folder, read_config(folder))
    examples = [e for e in runs.successes(rollouts, None, ranking=True) if e.task_id in card.held_out_tasks]
    chance = fmean(each.options.count(each.options[each.chosen]) / len(each.options) for each in examples)
    print(f"  {len(examples)} steps of {len(card.held_out_tasks)} other tasks; chance is {chance:.0%}")
    for spec in specs:
        model, answers = open_model(spec, folder=folder), []
        requests = [replace(each.to_request(), decoding=Decoding(32)) for each in examples]
        model.chat(requests[-1], 600)  # loads the weights
        head = model._generator._head
        for example, request in zip(examples, requests, strict=True):
            began = time.process_time()
            first = int(model.chat(request, 600).text.partition(",")[0])
            seconds = time.process_time() - began
            right = example.options[first - 1] == example.options[example.chosen]
            answers.append((right, seconds, bool(head and head.reply(request))))
        parts = {"all": answers} | ({"by the head": [each for each in answers if each[2]]} if head else {})
        for name, part in parts.items():
            right, seconds = (sum(each[n] for each in part) for n in (0, 1))
            pace = f"{seconds / max(1, len(part)):.3f} CPU s a step"
            print(f"  {spec}, {name}: {right} of {len(part)} right, {pace}", flush=True)
        model.unload()


def report_training(card):
    print(f"{card.method}: {card.data_text}; held-out loss {card.loss_before:.3f} to {card.loss_after:.3f}")


def sft(options):
    folder = played(options.out)
    wanted = TrainOptions(base=MODEL, epochs=1, hold_out=HOLD_OUT, limit=40)
    report_training(train(folder, folder / "sft", wanted, Progress()))


def head(options):
    folder = played(options.out)
    card = train(folder, folder / "head", TrainOptions("head", MODEL, hold_out=HOLD_OUT), Progress())
    report_training(card)
    report_choices(folder, card, [MODEL, "local:head"])


def grpo(options):
    draft = with_ranking_backbone(browser_example(1), MODEL)
    split = Split(*(Suite.of({GRPO_FAMILY: [f"{GRPO_FAMILY}-{n}"]}) for n in (GRPO_TASK, 1, 2)))
    folder = write_once(options.out / "grpo", draft, split, max_steps=1)
    wanted = TrainOptions("grpo", epochs=2, repeats=16, learning_rate=5e-4)
    card = train(folder, folder / "trained", wanted, Progress())
    print(f"grpo: {card.episodes} episodes; score in each round {[f'{each:.0%}' for each in card.scores]}")


def judge(options):
    folder = played(options.out)

    def calibrate(name, *design):
        command = ["judge", "state/rollouts/validation", "--calibrate", "--calibration", f"{name}.json"]
        harvest = [sys.executable, "-m", "harvest", "-C", folder]
        subprocess.run([*harvest, *command, "--mode", "reviewer", *design], check=True)

    calibrate("teacher", "--model", options.teacher, "--kind", "single")
    wanted = TrainOptions("judge", MODEL, epochs=2, hold_out=0, limit=70, judge=[Path("teacher.json")])
    card = train(folder, folder / "judge", wanted, Progress())
    print(f"judge: {card.data_text}; left out {card.left_out}", flush=True)
    calibrate("student", "--model", "local:judge", "--prompt", f"judge/{PROMPT_FILE}", "--max-tokens", "8")


def main():
    methods = {method.__name__: method for method in (sft, head, grpo, judge)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("methods", nargs="+", choices=methods)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--teacher", default="handoff:teacher", help="The strong judge's model.")
    options = parser.parse_args()
    for name in options.methods:
        methods[name](options)


if __name__ == "__main__":
    main()
