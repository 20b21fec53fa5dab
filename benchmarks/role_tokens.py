"""Counts the tokens that model roles would use over the rounds and attempts of a finished campaign.

    python benchmarks/role_tokens.py DEMO

The real roles build their requests from the stored runs, and a script answers as the campaign's built-in
roles did. No episode is played. Set PYTHONPATH to another checkout to count its requests instead.
Text counts as a token for four characters, and a picture as one for 750 pixels. The script answers at the
first request, in replies as long as those of the model in tests/roles/replay.
"""

import argparse
import contextlib
import io
import json
import re
import shutil
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import duckdb
from PIL import Image as Picture

from harvest.campaign.baseline import Baselines
from harvest.campaign.estimate import estimate_cost
from harvest.campaign.evidence import Evidence
from harvest.campaign.steps import SearchSteps
from harvest.campaign.tasks import load_open_tasks
from harvest.config import read_config
from harvest.models.chat import ChatRequest, Decoding
from harvest.models.prices import cost_of, price_of
from harvest.progress import Progress
from harvest.roles import open_roles
from harvest.roles.analyst import BuiltinAnalyst
from harvest.workspace import Workspace
from ledger import records
from ledger.calls import Tokens
from ledger.replays import Replay
from ledger.trials import TrialRuns
from ledger.writer import Ledger
from splits import read_split

MODEL = "anthropic:claude-sonnet-5"
REPLY_TOKENS = {"finding": 310, "mode": 130, "plan": 520, "patch": 4800, "look": 50}
ATTEMPT_RECORDS = (records.Plan, records.Patch, records.CheckRecord, records.AssessmentRecord)
ATTEMPT_RECORDS += (TrialRuns, records.Decision)


class EnoughError(Exception):
    """Ends an Engineer's conversation, whose result the stored attempt stands in for."""


class Script:
    """Answers every role, and counts the requests as a provider with a prompt cache would."""

    def __init__(self, engineer_turns):
        self.engineer_turns, self.tokens, self.cached = engineer_turns, defaultdict(Counter), set()
        self.view = self.task = self.plan = None
        self.turns, self.can_edit = 0, False

    def model_for(self, _, role):
        return SimpleNamespace(ask=lambda conversation, shape: self.ask(role, conversation, shape))

    def ask(self, role, conversation, shape):
        schema = shape.model_json_schema()
        blocks = [ChatRequest(conversation, Decoding(1), schema).system]
        blocks += [part for turn in conversation.turns for part in turn.parts]
        sizes = [size_of(block) for block in blocks]
        hit = max((n for n in range(len(blocks) + 1) if tuple(blocks[:n]) in self.cached), default=0)
        self.cached |= {tuple(blocks[:1]), tuple(blocks)}
        count, self.can_edit = self.tokens[role], "CreateFile" in schema.get("$defs", ())
        count.update(calls=1, input=sum(sizes), cache_read=sum(sizes[:hit]), cache_write=sum(sizes[hit:]))
        count.update(again=role != "engineer" and len(conversation.turns) > 1)
        reply, output = getattr(self, role)("\n".join(b for b in blocks[1:] if isinstance(b, str)))
        count.update(output=output)
        if reply is None:
            raise EnoughError
        return shape.model_validate_json(json.dumps(fit(reply, schema, schema)))

    def analyst(self, _):
        task = replace(self.task, rollouts=tuple(f"R{n + 1}" for n in range(len(self.task.rollouts))))
        findings = {}
        for each in BuiltinAnalyst().analyse(self.view, task):
            actions = tuple(step.step.code for step in task.runs[each.rollout].steps[: each.step])
            quotes = [{"run": q.rollout, "step": q.step, "text": q.text} for q in each.quotes]
            reply = each.model_dump(mode="json") | {"run": each.rollout, "also": [], "quotes": quotes}
            if not any((claim.signal, claim.step) == (each.signal, each.step) for claim in each.claims):
                reply["signal"] = None  # a model may name only a signal of the very step
            if (first := findings.setdefault((actions, each.signal), reply)) is not reply:
                first["also"].append(each.rollout)
        return {"findings": list(findings.values())}, REPLY_TOKENS["finding"] * len(findings)

    def clusterer(self, text):
        known = {label: name for name, label in re.findall(r'^id: "(.*)"\nlabel: "(.*)"', text, re.MULTILINE)}
        groups = defaultdict(list)
        for name, label in re.findall(r'^(F\d+)\b.*?^mechanism: "([^."\\]*)', text, re.MULTILINE | re.DOTALL):
            groups[label].append(name)
        texts = ("label", "mechanism", "membership_test", "behavioural_target")
        modes = [
            {"same_as": known.get(label), "findings": names, **dict.fromkeys(texts, label)}
            for label, names in groups.items()
        ]
        return {"modes": modes}, REPLY_TOKENS["mode"] * len(modes)

    def engineer(self, _):
        self.turns += 1
        if self.turns % self.engineer_turns:
            return {"calls": [{"tool": "list", "path": "."}]}, REPLY_TOKENS["look"]
        if self.plan is None or self.turns > self.engineer_turns:
            return None, REPLY_TOKENS["patch" if self.plan else "look"]
        predictions = [{"statement": p.statement, "tasks": p.tasks} for p in self.plan.predictions]
        call = self.plan.model_dump(mode="json") | {"predictions": predictions, "modes": [], "remedy": None}
        # An Engineer that can edit while it plans hands in its patch with the plan.
        edits = [{"tool": "create", "path": name, "text": "# New\n"} for name in ("new.py", "HARNESS.md")]
        output = REPLY_TOKENS["plan"] + REPLY_TOKENS["patch"] * self.can_edit
        return {"calls": [*edits * self.can_edit, call | {"tool": "register_plan"}]}, output


def size_of(block):
    if isinstance(block, str):
        return len(block) // 4
    width, height = Picture.open(io.BytesIO(block.data)).size
    return width * height // 750


def fit(value, schema, root):
    """Give a reply the keys that this checkout's schema has, and no others."""
    schema = root["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    if options := schema.get("anyOf"):
        if value is None and {"type": "null"} in options:
            return None
        tool = value.get("tool") if isinstance(value, dict) else None
        fitted = (fit(value, option, root) for option in options)
        return next(each for each in fitted if tool is None or each["tool"] == tool)
    if "const" in schema:
        return schema["const"]
    if schema["type"] == "object":
        return {name: fit((value or {}).get(name), each, root) for name, each in schema["properties"].items()}
    if schema["type"] == "array":
        return [fit(item, schema["items"], root) for item in value or ()]
    empty = schema.get("enum", [{"string": "", "boolean": False}.get(schema["type"], 0)])[-1]
    return empty if value is None else value


def read_records(demo, kind):
    with duckdb.connect(demo / "state" / "ledger.duckdb", read_only=True) as stored:
        rows = stored.execute(f"SELECT to_json(r) FROM records.{kind.table} r ORDER BY rowid").fetchall()
    return [kind.model_validate_json(text) for (text,) in rows]


def with_model_roles(demo, folder):
    shutil.copytree(demo, folder, ignore=shutil.ignore_patterns("state"), dirs_exist_ok=True)
    settings = (demo / "harvest.toml").read_text().replace('= "builtin"', f'= "{MODEL}"')
    (folder / "harvest.toml").write_text(settings)
    config = read_config(folder)
    return config.model_copy(update={"search": config.search.model_copy(update={"interventions": 0})})


def go_through(demo, folder, config, script):
    """Diagnose each round, and have the Engineer plan and patch each attempt. Return their numbers."""
    state, stored = folder / "state", {kind: read_records(demo, kind) for kind in ATTEMPT_RECORDS}
    shutil.copytree(demo / "state" / "harnesses.git", state / "harnesses.git")
    for name in ("rollouts", "cache"):
        (state / name).symlink_to(demo / "state" / name)
    (campaign,), (epoch,) = read_records(demo, records.CampaignRecord), read_records(demo, records.Epoch)
    rollouts, rounds = read_records(demo, records.Rollout), read_records(demo, records.Round)
    (stop,), slots = (
        read_records(demo, records.Stop),
        {(r.harness, r.task_id, r.draw, r.repeat): r for r in rollouts},
    )
    tasks, workspace = (
        load_open_tasks(config, read_split(folder / "split")),
        Workspace(state / "harnesses.git"),
    )
    roles = open_roles(config, script.model_for, folder)

    def analyse(view, task):
        script.view, script.task = view, task
        return roles.analyst.analyse(view, task)

    roles.clusterer.max_concurrency = 1
    with Ledger(state) as ledger:
        ledger.add(campaign, epoch, *rollouts, *read_records(demo, Replay))
        runner = SimpleNamespace(epoch=epoch, ledger=ledger, tasks={task.id: task for task in tasks.all})
        runner.run = lambda asked, _: [slots.get((r.harness, r.task.id, r.draw, r.repeat)) for r in asked]
        baselines = Baselines(epoch, ledger, campaign, config.search, True, runner, tasks)
        evidence = Evidence(baselines, ledger, workspace, config, state)
        spied = replace(roles, analyst=SimpleNamespace(analyse=analyse))
        steps = SearchSteps(evidence, ledger, spied, Progress(io.StringIO()))
        for round in rounds:
            script.cached.clear()  # a trial outlasts the cache
            plans = [plan for plan in stored[records.Plan] if plan.round == round.number]
            if not plans and stop.reason == "round_cap":
                getattr(steps, "score_last_round", steps.diagnose)(round.harness, round.number)
            for plan in plans + [None] * (stop.reason == "no_ideas" and round is rounds[-1]):
                brief, script.plan, script.turns = steps.diagnose(round.harness, round.number), plan, 0
                with workspace.copy_of(round.harness) as copy, contextlib.suppress(EnoughError):
                    proposal = roles.engineer.plan(brief, copy)
                    roles.engineer.patch(brief, plan.model_copy(update=dict(proposal)), copy, None)
                script.cached.clear()
                for kind in ATTEMPT_RECORDS if plan else ():
                    ledger.add(*(each for each in stored[kind] if each.attempt == plan.attempt))
    return len(rounds) - (not plans and stop.reason == "round_cap"), len(stored[records.Plan])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("demo", type=Path, help="a finished campaign of the built-in roles")
    parser.add_argument("--engineer-turns", type=int, default=1, help="in each conversation")
    options = parser.parse_args()
    script, price = Script(options.engineer_turns), price_of(MODEL, {})
    with tempfile.TemporaryDirectory() as temporary:
        config = with_model_roles(options.demo, folder := Path(temporary))
        estimate = estimate_cost(folder)
        rounds, attempts = go_through(options.demo.resolve(), folder, config, script)
    script.tokens["all"] = sum(script.tokens.values(), Counter())
    print(f"{rounds} diagnosed rounds and {attempts} attempts, at the price of {MODEL}")
    print("role       calls  corrections   tokens  from the cache  dollars  without the cache")
    for role, count in script.tokens.items():
        dollars, uncached = (
            cost_of(Tokens(**{name: count[name] for name in names}), price)
            for names in (Tokens.model_fields, ("input", "output"))
        )
        print(
            f"{role:10}{count['calls']:6}{count['again']:13}{count['input'] + count['output']:9,}"
            f"{count['cache_read']:16,}{dollars:9.2f}{uncached:19.2f}"
        )
    if expected := getattr(estimate, "roles", None):
        total = expected.over(rounds, attempts)
        print(f"--dry-run, for as many rounds and attempts: {total.tokens:,} tokens, ${total.dollars:.2f}")


if __name__ == "__main__":
    main()
