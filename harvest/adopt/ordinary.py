"""Drafts a harness from the source of an agent that has no preset."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harvest.adopt.classes import AgentClass, choose_class, find_classes
from harvest.adopt.draft import Adoption, render
from harvest.adopt.files import holds_key, list_files
from harvest.adopt.glue import GLUE_MODULE, draft_glue
from harvest.adopt.layout import Layout, backbone_named, first_paragraph
from harvest.adopt.looping import draft_looping
from harvest.adopt.recognition import choose_start, is_drafted, obstacle
from harvest.adopt.source import Module, Sources
from harvest.config import HarnessSettings

CARD = HarnessSettings().card
MAX_NOTED = 5
_PROMPT_SUFFIXES = (".txt", ".md", ".jinja", ".jinja2", ".j2", ".yaml", ".yml")
_OBSERVED = ("screenshot", "accessibility_tree", "elements")
_CLIENTS = ("openai", "anthropic", "litellm", "requests", "httpx", "urllib")
_UNSERVED = re.compile(
    r"(google\.(genai|generativeai)|boto3|dashscope|openai\.Azure|anthropic\.Anthropic[BV])\w*"
)
_MODEL_ADDRESS = re.compile(
    r"https?://(api\.(openai|anthropic)\.com|\S*/v1(/chat/completions|/messages|/)?$)"
)


def draft_ordinary(path: Path, wanted: str | None) -> Adoption:
    folder, only = (path, None) if path.is_dir() else (path.parent, path)
    listing = list_files(folder)
    sources = Sources(folder, listing.files)
    earlier = folder / f"{GLUE_MODULE}.py"
    if (
        only is None
        and wanted is None
        and earlier in sources.modules
        and not is_drafted(sources.modules[earlier])
    ):
        only = earlier
    predicts = bool(find_classes(sources, only, wanted))
    if not predicts and (start := choose_start(sources, only, wanted)):
        layout = Layout(sources, listing.files, start.module)
        draft = draft_looping(start, layout)
    else:
        agent = choose_class(sources, only, wanted, "" if predicts else obstacle(sources, only))
        layout = Layout(sources, listing.files, agent.module)
        draft = _draft_predicting(agent, layout)

    root, reached = layout.root, layout.reached
    names = [file.relative_to(root) for file in listing.files]
    prompts = sorted({_prompt_pattern(name) for name in names if _is_prompt(name)})
    tests = [module for module in sources.modules.values() if sources.is_test(module.path)]
    patterns = sorted({_test_pattern(module.path.relative_to(root)) for module in tests})
    settings = HarnessSettings(
        entry=draft.settings.entry,
        editable=("*.py", *prompts),
        read_only=(*draft.settings.read_only, *patterns),
        tests=_test_command(
            [t for t in tests if {*sources.reached_from(t)} & {*reached}], root, layout.paths
        ),
    )
    notes = [*draft.notes, *_warnings(sources, reached)]
    if listing.left_out:
        left = ", ".join(map(sources.name_of, listing.left_out[:MAX_NOTED]))
        notes.append(f"Left out as large, linked, unreadable or a benchmark's answers: {left}.")
    if keyed := [sources.name_of(file) for file in listing.files if holds_key(file)]:
        notes.append(
            f"These seem to hold a key: {', '.join(keyed[:MAX_NOTED])}. Remove it from the copy before "
            "`run`, or it will be stored and shown to the Engineer. The gateway needs none from the harness."
        )
    return replace(draft, settings=settings, notes=tuple(notes))


def _draft_predicting(agent: AgentClass, layout: Layout) -> Adoption:
    dotted, packages = layout.dotted(), layout.sources.packages_of(agent.module)
    clients = [client for client in _CLIENTS if client in packages]
    glue = draft_glue(agent, "ANTHROPIC" if "anthropic" in clients and "openai" not in clients else "OPENAI")
    added, entry = {}, f"{dotted}:{agent.name}"
    if agent.module.path.stem != GLUE_MODULE and (layout.paths or glue.needed()):
        source = render("entry.py", glue=glue, module=dotted.removesuffix(".__init__"), paths=layout.paths)
        added[f"{GLUE_MODULE}.py"], entry = source, f"{GLUE_MODULE}:Agent"
    if layout.root / CARD not in layout.files:
        added[CARD] = _card(agent, layout, clients, glued=bool(added))
    note = f"{agent.name} needs {', '.join(glue.lacking)}. Give each a value in {GLUE_MODULE}.py."
    return Adoption(
        found=f"{agent.name} in {layout.sources.name_of(agent.module.path)}",
        root=layout.root,
        files=layout.files,
        added=added,
        settings=HarnessSettings(entry=entry),
        backbone=_default_model(agent),
        grounds=glue.uses("GROUNDING") or glue.uses("grounding"),
        notes=(note,) if glue.lacking and entry.startswith(GLUE_MODULE) else (),
    )


def _card(agent: AgentClass, layout: Layout, clients: list[str], glued: bool) -> str:
    predict = agent.method("predict")
    calls = [node.func for node in ast.walk(predict) if isinstance(node, ast.Call)] if predict else []
    own = [ast.unparse(call) for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset))]
    strings = {text for module in layout.reached for _, text in module.strings()}
    return render(
        "card.md",
        name=agent.name,
        file=layout.name_of(agent.module),
        summary=first_paragraph(agent.node),
        predict=first_paragraph(predict) if predict else "",
        steps=list(dict.fromkeys(call for call in own if re.fullmatch(r"self\.\w+", call))),
        observed=[key for key in _OBSERVED if key in strings],
        endings=[word for word in ("DONE", "FAIL", "WAIT") if word in strings],
        clients=clients,
        modules=layout.contents(),
        glue=f"{GLUE_MODULE}.py" if glued else None,
    )


def _is_prompt(name: Path) -> bool:
    return name.suffix in _PROMPT_SUFFIXES and "prompt" in name.as_posix().lower()


def _prompt_pattern(name: Path) -> str:
    whole_folder = "prompt" in name.parent.as_posix().lower()
    return (name.parent / f"*{name.suffix}" if whole_folder else name).as_posix()


def _test_pattern(name: Path) -> str:
    folders = [parent for parent in name.parents if parent.name in ("test", "tests")]
    return (folders[-1] / "*" if folders else name).as_posix()


def _test_command(tests: Sequence[Module], root: Path, paths: Sequence[str]) -> tuple[str, ...]:
    """unittest where that is enough, as the agent's Python may have no pytest."""
    tests = [module for module in tests if re.search(r"(?m)^\s*(async )?def test", ast.unparse(module.tree))]
    if not tests:
        return ()
    names = [module.path.relative_to(root) for module in tests]
    imported = [{each.dotted.partition(".")[0] for each in module.imports} for module in tests]
    cases = all("TestCase" in ast.unparse(module.tree) for module in tests)
    if cases and not paths and not any("pytest" in each for each in imported):
        return ("-m", "unittest", *(name.as_posix() for name in names))
    places = sorted({_test_pattern(name).removesuffix("/*") for name in names})
    return ("-m", "pytest", "-q", *(["-o", f"pythonpath={' '.join(paths)}"] if paths else []), *places)


def _default_model(agent: AgentClass) -> str | None:
    for parameter in agent.constructor():
        if parameter.name in ("model", "model_name") and (
            name := re.fullmatch(r"'([\w.-]+)'", parameter.default or "")
        ):
            return backbone_named(name[1])
    return None


def _warnings(sources: Sources, reached: Sequence[Module]) -> Iterator[str]:
    imported = {each.dotted for module in reached for each in module.imports if not each.level}
    fixed = [
        f"{sources.name_of(module.path)}:{line}"
        for module in reached
        for line, text in sorted(module.strings())
        if _MODEL_ADDRESS.match(text)
    ]
    if fixed:
        yield (
            f"A model's address is written in {', '.join(fixed[:MAX_NOTED])}. A harness has no network, so "
            "unless that is only a default, have it read OPENAI_BASE_URL or ANTHROPIC_BASE_URL."
        )
    if unserved := sorted({found[0] for name in imported if (found := _UNSERVED.match(name))}):
        yield (
            f"The gateway does not serve {', '.join(unserved)}. See that the agent uses a plain OpenAI or "
            "Anthropic client with your backbone."
        )
