"""Drafts a harness from the source of an agent that has no preset."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harvest.adopt.classes import choose_class, find_agent_classes
from harvest.adopt.entry_choice import choose_entry_point, explain_no_agent, is_generated
from harvest.adopt.files import ENTRY_MODULE, list_files, seems_to_hold_key
from harvest.adopt.layout import ImportLayout
from harvest.adopt.loop_agent import draft_loop_agent
from harvest.adopt.predict_agent import draft_predict_agent
from harvest.adopt.source import Module, Sources
from harvest.config import HarnessSettings
from harvest.scaffold import HarnessDraft

MAX_NOTED = 5
_PROMPT_SUFFIXES = (".txt", ".md", ".jinja", ".jinja2", ".j2", ".yaml", ".yml")
_UNSERVED = re.compile(
    r"(google\.(genai|generativeai)|boto3|dashscope|openai\.Azure|anthropic\.Anthropic[BV])\w*"
)
_MODEL_ADDRESS = re.compile(
    r"https?://(api\.(openai|anthropic)\.com|\S*/v1(/chat/completions|/messages|/)?$)"
)


def draft_from_source(path: Path, entry: str | None) -> HarnessDraft:
    """Find the agent in a folder or file, and draft its harness. `entry` is the value of --entry."""
    folder = path if path.is_dir() else path.parent
    files, left_out = list_files(folder)
    sources = Sources(folder, files)
    existing = sources.modules.get(folder / f"{ENTRY_MODULE}.py")
    if path != folder:
        sources.only_file = path
    elif entry is None and existing and not is_generated(existing):
        sources.only_file = existing.path
    predicts = bool(find_agent_classes(sources, entry))
    if not predicts and (entry_point := choose_entry_point(sources, entry)):
        draft = draft_loop_agent(entry_point, layout := ImportLayout(sources, entry_point.module))
    else:
        agent = choose_class(sources, entry, "" if predicts else explain_no_agent(sources))
        draft = draft_predict_agent(agent, layout := ImportLayout(sources, agent.module))

    names = [file.relative_to(layout.root) for file in files]
    prompts = sorted({_prompt_glob(name) for name in names if _is_prompt_file(name)})
    tests = [module for module in sources.modules.values() if module.is_test]
    patterns = sorted({_test_glob(module.path.relative_to(layout.root)) for module in tests})
    agent_tests = [test for test in tests if {*sources.reached_from(test)} & {*layout.modules}]
    settings = HarnessSettings(
        entry=draft.settings.entry,
        editable=("*.py", *prompts),
        read_only=(*draft.settings.read_only, *patterns),
        tests=_test_command(agent_tests, layout.root, layout.sys_paths),
    )
    return replace(draft, settings=settings, warnings=(*draft.warnings, *_warnings(layout, left_out)))


def _is_prompt_file(name: Path) -> bool:
    return name.suffix in _PROMPT_SUFFIXES and "prompt" in name.as_posix().lower()


def _prompt_glob(name: Path) -> str:
    whole_folder = "prompt" in name.parent.as_posix().lower()
    return (name.parent / f"*{name.suffix}" if whole_folder else name).as_posix()


def _test_glob(name: Path) -> str:
    folders = [parent for parent in name.parents if parent.name in ("test", "tests")]
    return (folders[-1] / "*" if folders else name).as_posix()


def _test_command(tests: Sequence[Module], root: Path, sys_paths: Sequence[str]) -> tuple[str, ...]:
    """Return Python's arguments for running the tests. unittest is preferred, as pytest may be missing."""
    tests = [module for module in tests if re.search(r"(?m)^\s*(async )?def test", ast.unparse(module.tree))]
    if not tests:
        return ()
    names = [module.path.relative_to(root) for module in tests]
    imported = [{each.dotted.partition(".")[0] for each in module.imports} for module in tests]
    cases = all("TestCase" in ast.unparse(module.tree) for module in tests)
    if cases and not sys_paths and not any("pytest" in each for each in imported):
        return ("-m", "unittest", *(name.as_posix() for name in names))
    places = sorted({_test_glob(name).removesuffix("/*") for name in names})
    options = ["-o", f"pythonpath={' '.join(sys_paths)}"] if sys_paths else []
    return ("-m", "pytest", "-q", *options, *places)


def _warnings(layout: ImportLayout, left_out: Sequence[Path]) -> Iterator[str]:
    """Yield what may keep the agent from working under Harvest, or may leak a key."""
    sources = layout.sources
    imported = {each.dotted for module in layout.modules for each in module.imports if not each.level}
    strings = ((module.name, *string) for module in layout.modules for string in sorted(module.strings()))
    if fixed := [f"{file}:{line}" for file, line, text in strings if _MODEL_ADDRESS.match(text)]:
        yield (
            f"A model's address is written in {', '.join(fixed[:MAX_NOTED])}. A harness has no network, so "
            "unless that is only a default, have it read OPENAI_BASE_URL or ANTHROPIC_BASE_URL."
        )
    if unserved := sorted({found[0] for name in imported if (found := _UNSERVED.match(name))}):
        yield (
            f"The gateway does not serve {', '.join(unserved)}. See that the agent uses a plain OpenAI or "
            "Anthropic client with your backbone."
        )
    if left_out:
        names = ", ".join(map(sources.relative_name, left_out[:MAX_NOTED]))
        yield f"Left out as large, linked, unreadable or a benchmark's answers: {names}."
    if keyed := [sources.relative_name(file) for file in layout.files if seems_to_hold_key(file)]:
        yield (
            f"These seem to hold a key: {', '.join(keyed[:MAX_NOTED])}. Remove it from the copy before "
            "`run`, or it will be stored and shown to the Engineer. The gateway needs none from the harness."
        )
