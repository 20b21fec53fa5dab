"""Calibrates both judges on SmolVLM-256M, cut down to fit one CPU core.

    python benchmarks/judge_local.py --out DIR PATH...

Pictures shrink to one tile of 256 pixels, the weights are bfloat16, a description has 24 tokens and the
single call 96, Seek has 256 if its JSON begins in the first 24, and no reply is repaired. It can be resumed.
"""

import argparse
import json
import shutil
import time
from dataclasses import replace
from pathlib import Path

from huggingface_hub import snapshot_download

from gaft import find_runs
from harvest.budget import Budget
from harvest.config import BudgetSettings, ModelSettings
from harvest.errors import BadReplyError
from harvest.judge import Judge
from harvest.judge.measuring import calibrate, judge_runs, select_labelled_runs
from harvest.judge.verdict import JudgeDesign
from harvest.models import local, open_model, structured
from harvest.models.chat import TextReply
from harvest.models.client import MeteredClient
from harvest.models.local.devices import Device
from harvest.models.prices import FREE
from harvest.progress import Progress
from ledger.writer import Ledger

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
TILE, TOKENS_IN_A_TILE, BATCH = 256, 16, 16
BRIEF_TOKENS, TOKENS = 24, {"single": 96, "seeking": 256}


def with_small_tiles(folder):
    shutil.copytree(snapshot_download(MODEL, allow_patterns=local._NEEDED_FILES), folder, dirs_exist_ok=True)
    size = {"longest_edge": TILE}
    for name, changes in (
        ("preprocessor_config.json", {"do_image_splitting": False, "size": size, "max_image_size": size}),
        ("processor_config.json", {"image_seq_len": TOKENS_IN_A_TILE}),
    ):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | changes))
    return folder


class Rationed:
    """A description is brief, and Seek's reply is let go on only if its JSON begins within as many tokens."""

    def __init__(self, model):
        self._model = model

    def chat(self, question, seconds):
        brief = replace(question, decoding=replace(question.decoding, max_tokens=BRIEF_TOKENS))
        if question.decoding.max_tokens == TOKENS["single"]:
            return self._model.chat(question, seconds)
        reply = self._model.chat(brief, seconds)
        return self._model.chat(question, seconds) if question.schema and "{" in reply.text else reply


class Postponing(structured.StructuredClient):
    """Asks for descriptions alone, since Seek's long prompts would pad every batch that they joined."""

    def ask(self, conversation, shape):
        if not issubclass(shape, TextReply):
            raise BadReplyError("Not yet.")
        return super().ask(conversation, shape)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    structured.MAX_REPLIES, local.pick_device = 1, lambda: Device("cpu", "bfloat16", BATCH)
    runs, spec = select_labelled_runs(find_runs(*arguments.paths).runs), f"local:{MODEL}"
    unhurried = {"concurrency": BATCH, "timeout_seconds": 7200, "deadline_seconds": 7200}
    model = open_model(f"local:{with_small_tiles(arguments.out / 'model')}", ModelSettings(**unhurried))
    with Ledger(arguments.out / "state") as ledger:
        for kind, tokens in TOKENS.items():
            if (arguments.out / f"{kind}.json").exists():
                continue
            settings, began = ModelSettings(max_tokens=tokens, **unhurried), time.process_time()
            client = MeteredClient(spec, Rationed(model), settings, FREE, Budget(ledger, 0, BudgetSettings()))
            structured_client = structured.StructuredClient(client, ledger, "judge", lambda: None)
            judge = Judge(JudgeDesign(kind=kind, model=spec), structured_client, max_concurrency=BATCH)
            if kind == "seeking":
                judge_runs(
                    judge, Postponing(client, ledger, "judge", lambda: None), runs, len(runs), Progress()
                )
            calibration, _ = calibrate(
                judge, judge_runs(judge, structured_client, runs, len(runs), Progress())
            )
            calibration.write(arguments.out / f"{kind}.json")
            print(
                kind,
                f"{time.process_time() - began:.0f} CPU s",
                calibration.judge,
                calibration.cost,
                flush=True,
            )


if __name__ == "__main__":
    main()
