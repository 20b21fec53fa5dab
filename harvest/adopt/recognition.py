"""Chooses where an agent starts, or says why Harvest cannot run it."""

import ast
import re
from pathlib import Path

from harvest.adopt.calls import full_name
from harvest.adopt.classes import MAX_LISTED, is_at
from harvest.adopt.frameworks import ADAPTERS, ANTHROPIC, BROWSER_USE
from harvest.adopt.glue import GLUE_MODULE
from harvest.adopt.source import Module, Sources
from harvest.adopt.starts import Finder, Start
from harvest.errors import InputError

_OWN_LOOP = "a class with run(instruction, env)"
_UNDRIVEN = {
    "selenium": f"It drives Selenium, which cannot attach to Harvest's browser. Write {_OWN_LOOP} that acts "
    "through env.step(), or through Playwright at env.connect().",
    "playwright": "It drives Playwright, and no function or script was found that also runs a loop on "
    f"Anthropic's SDK. Write {_OWN_LOOP} that passes env.connect() to connect_over_cdp().",
    "pyautogui": "It calls pyautogui itself, and a harness has no display. Have it give its actions as "
    "source, from predict(instruction, obs) or to env.step() in run(instruction, env).",
}
_SERVED = re.compile(
    r"\b(Chat(OpenAI|Anthropic)|(Async)?(OpenAI|Anthropic)|litellm|(openai|anthropic)_\w+)\b"
)
_UNSERVED = re.compile(
    r"\b(Chat(Google|BrowserUse|Azure|AWS|AnthropicBedrock|Groq|Ollama|Mistral|DeepSeek|Cerebras|OCI|Vercel|"
    r"OpenRouter|OrcaRouter)\w*|(Async)?(AzureOpenAI|Anthropic(Bedrock|Vertex|Foundry))|genai|boto3|ollama)\b"
)


def choose_start(sources: Sources, only: Path | None, wanted: str | None) -> Start | None:
    """`wanted` is what --entry says. None if nothing there is the start of a known framework's agent."""
    finder = Finder(sources)
    modules = [m for m in sources.modules.values() if only in (None, m.path) and _is_theirs(sources, m)]
    starts = [start for module in modules for start in finder.starts_in(module)]
    starts = finder.best([start for start in starts if wanted is None or _is_named(sources, start, wanted)])
    if len(starts) > 1:
        choices = "".join(f"\n  --entry {spelling(sources, start)}" for start in starts[:MAX_LISTED])
        raise InputError(f"There are {len(starts)} agents. Choose one:{choices}")
    if not starts:
        return None
    (start,) = starts
    if start.lacking:
        raise InputError(
            f"{spelling(sources, start)} requires {', '.join(start.lacking)}, which Harvest cannot supply. "
            "Give it a default, or add a function or class that supplies it and name that with --entry."
        )
    _require_served_model(sources, start)
    return start


def spelling(sources: Sources, start: Start) -> str:
    return f"{sources.name_of(start.module.path)}:{start.label}".rstrip(":")


def obstacle(sources: Sources, only: Path | None) -> str:
    """Why no agent was found, as far as the imports tell."""
    modules = [m for m in sources.modules.values() if only in (None, m.path) and _is_theirs(sources, m)]
    packages = {package for module in modules for package in sources.packages_of(module)}
    if "browser_use" in packages:
        return (
            "It imports browser-use, but no script, and no function or method with a parameter such as "
            "`task`, both builds an Agent and runs it. Add one."
        )
    return next((reason for package, reason in _UNDRIVEN.items() if package in packages), "")


def is_drafted(module: Module) -> bool:
    """Whether an earlier `init` added it to start an agent that runs its own loop."""
    entry = module.path.stem == GLUE_MODULE and "\nSOURCE = " in ast.unparse(module.tree)
    return entry or module.path.stem in ADAPTERS


def _is_theirs(sources: Sources, module: Module) -> bool:
    return not (sources.is_test(module.path) or is_drafted(module))


def _is_named(sources: Sources, start: Start, wanted: str) -> bool:
    if wanted.endswith(".py"):
        return is_at(sources, start.module, wanted)
    place, _, name = wanted.rpartition(":")
    return name in (start.name, start.label) and is_at(sources, start.module, place)


def _require_served_model(sources: Sources, start: Start) -> None:
    calls = [
        (full_name(module, node.func), node)
        for module in sources.reached_from(start.module)
        for node in ast.walk(module.tree)
        if isinstance(node, ast.Call)
    ]
    given = " ".join(argument.value or "" for argument in (*(start.build or ()), *start.call))
    text = " ".join([given.replace("self.llm()", "ChatOpenAI"), *(name for name, _ in calls)])
    unserved = sorted({found[0] for found in _UNSERVED.finditer(text)})
    agents = [call for name, call in calls if BROWSER_USE.is_in([name])]
    if agents and not any(len(c.args) > 1 or {k.arg for k in c.keywords} & {"llm", None} for c in agents):
        unserved, text = ["ChatBrowserUse (the default without llm=)"], ""
    if unserved and not _SERVED.search(text):
        clients = {BROWSER_USE.key: "ChatOpenAI or ChatAnthropic", ANTHROPIC.key: "Anthropic()"}
        raise InputError(
            f"{spelling(sources, start)} reaches its model only through {', '.join(unserved)}, which the "
            f"gateway does not serve. Use {clients.get(start.framework.key, 'OpenAI() or Anthropic()')} "
            "there, and name the model with --backbone."
        )
