"""`harvest init`: writes a campaign's folder for an example or for the user's own agent."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from harvest import examples
from harvest.adopt import adopt_agent
from harvest.config import FILE_NAME
from harvest.formatting import counted
from harvest.models.prices import price_of
from harvest.roles.remedies import applicable_remedies, library_for
from harvest.scaffold import CampaignDraft, HarnessDraft, write_campaign


@dataclass(frozen=True)
class InitOptions:
    """The options of `harvest init`. `agent` and `vision` are the two uses of --harness."""

    seed: int
    quick: bool = False
    role: str = "builtin"
    example: str | None = None
    tasks: Path | None = None
    vision: bool = False
    agent: Path | None = None
    entry: str | None = None
    python: str | None = None
    backbone: str | None = None
    grounding: str | None = None


def init_campaign(folder: Path, options: InitOptions) -> str:
    """Write a campaign to `folder`, and return a summary that ends with the user's next steps."""
    path = options.agent
    agent = adopt_agent(path, folder, options.entry, options.python, options.example) if path else None
    draft = _example_draft(folder, options.example or (agent.environment if agent else "browser"), options)
    if agent:
        draft = _with_agent(draft, agent, options)
    elif options.vision:
        draft = examples.with_vision_harness(draft, options.backbone)
    elif options.backbone:
        draft = examples.with_ranking_backbone(draft, options.backbone)
    write_campaign(folder, draft, options.role)
    return (_agent_summary if agent else _example_summary)(folder, draft, options)


def _example_draft(folder: Path, environment: str, options: InitOptions) -> CampaignDraft:
    if options.tasks is not None:
        return examples.user_app_campaign(folder, options.tasks, options.seed, options.quick)
    if environment == "web":
        return examples.roundup_example(options.seed, options.quick)
    if environment == "desktop":
        keyless = not (options.agent or options.vision or options.backbone)
        return examples.desktop_example(options.seed, options.quick, keyless)
    return examples.browser_example(options.seed, options.quick)


def _with_agent(example: CampaignDraft, agent: HarnessDraft, options: InitOptions) -> CampaignDraft:
    """Return the example's tasks with the user's agent, and limits for a slow, paid backbone."""
    harness = replace(agent, backbone=options.backbone or agent.backbone)
    repeats, rounds, attempts = (2, 1, 1) if options.quick else (3, 3, 3)
    draft = replace(example, harness=harness, repeats=repeats, rounds=rounds, attempts=attempts)
    draft = replace(draft, workers=None, max_steps=15, deadline_seconds=900, grounding=options.grounding)
    return draft if draft.environment == "web" else replace(draft, options_toml="")


def _example_summary(folder: Path, draft: CampaignDraft, options: InitOptions) -> str:
    what = f"a campaign on {options.tasks}" if options.tasks else f"the {draft.environment} example"
    subcommand = "doctor" if options.vision else "run"
    step = _describe_app_step(folder, draft) if options.tasks else _command(folder, subcommand)
    if draft.base_url:
        step = f"start `vllm serve {examples.SERVED_MODEL.name}` or change [backbone], then {step}"
    return f"Wrote {what}{' with the vision harness' * options.vision} to {folder}. Next: {step}"


def _agent_summary(folder: Path, draft: CampaignDraft, options: InitOptions) -> str:
    agent, library = draft.harness, library_for(draft.environment)
    copy = folder / agent.settings.path
    added = f", and added {' and '.join(agent.generated)}" if agent.generated else ""
    applicable = len(applicable_remedies(copy, agent.settings, library))
    lines = [
        f"Found {agent.description}. Copied its {counted(len(agent.files), 'file')} to {copy}{added}.",
        f"{applicable} of {len(library)} built-in remedies fit it. `doctor` says why another does not.",
        *(f"Note: {warning}" for warning in agent.warnings),
        "Next:",
        *(f"  {number}. {step}" for number, step in enumerate(_next_steps(folder, draft, options), 1)),
    ]
    return "\n".join(lines)


def _next_steps(folder: Path, draft: CampaignDraft, options: InitOptions) -> Iterator[str]:
    agent = draft.harness
    if agent.backbone is None:
        yield f"In {folder / FILE_NAME}, set [backbone] model, such as openai:NAME or anthropic:NAME."
    elif options.backbone is None:
        yield f"In {folder / FILE_NAME}, check [backbone] model: {agent.backbone} is the agent's default."
    if agent.uses_grounding and options.grounding is None:
        yield "Set [backbone.grounding] model, unless the backbone is to do the grounding too."
    if unpriced := [spec for spec in (agent.backbone, options.grounding) if spec and not price_of(spec, {})]:
        yield f"Under [prices], give the price of {' and '.join(unpriced)}, which the dollar cap needs."
    if unpriced:
        yield 'If you serve the model yourself, give its base_url under [models."SPEC"].'
    if agent.settings.python is None:
        yield "If the agent needs packages that Harvest lacks, set [harness] python to its own interpreter."
    if options.tasks is not None:
        yield f"Now {_describe_app_step(folder, draft)}"
    elif draft.environment == "web":
        yield "The tasks are the shipped ones, on Roundup. For your own application, give init --tasks DIR."
    else:
        yield (
            f"The split is of the shipped {draft.environment} tasks. For OSWorld's or your own, set "
            "[environment], and replace the split with one from `harvest split`."
        )
        if options.example is None:
            yield "If the agent is made for web pages, run init again with --example web and a new folder."
    if agent.generated:
        yield f"Read {' and '.join(agent.generated)}, and correct what differs from your own runner."
    yield from (_command(folder, "doctor"), _command(folder, "run"))


def _describe_app_step(folder: Path, draft: CampaignDraft) -> str:
    check = _command(folder, "tasks check" if draft.split else "tasks generate --model SPEC")
    return f"describe the application under [environment.options] in {folder / FILE_NAME}, then: {check}"


def _command(folder: Path, subcommand: str) -> str:
    return f"harvest -C {shlex.quote(str(folder))} {subcommand}"
