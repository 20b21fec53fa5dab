"""Chooses an agent's entry point, or says why Harvest cannot run it."""

import ast
import re

from harvest.adopt.call_graph import full_name
from harvest.adopt.classes import format_entry_choices, module_matches
from harvest.adopt.entry_points import EntryPoint, EntryPointFinder
from harvest.adopt.files import ENTRY_MODULE
from harvest.adopt.frameworks import ADAPTERS, ANTHROPIC, BROWSER_USE
from harvest.adopt.source import Module, Sources
from harvest.errors import InputError

_OWN_LOOP = "a class with run(instruction, env)"
_UNSUPPORTED_DRIVERS = {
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


def choose_entry_point(sources: Sources, entry: str | None) -> EntryPoint | None:
    """Return the one entry point that matches --entry, or None if no known framework is used."""
    finder = EntryPointFinder(sources)
    found = (point for module in _user_modules(sources) for point in finder.entry_points_in(module))
    points = finder.best_candidates([p for p in found if entry is None or _matches_entry(sources, p, entry)])
    if len(points) > 1:
        choices = format_entry_choices(point.entry for point in points)
        raise InputError(f"There are {len(points)} agents. Choose one:{choices}")
    if not points:
        return None
    (point,) = points
    if point.missing:
        raise InputError(
            f"{point.entry} requires {', '.join(point.missing)}, which Harvest cannot supply. Give it a "
            "default, or add a function or class that supplies it and name that with --entry."
        )
    _require_supported_model_client(sources, point)
    return point


def explain_no_agent(sources: Sources) -> str:
    """Return why no agent was found, as far as the imports tell."""
    packages = {name for module in _user_modules(sources) for name in sources.imported_packages(module)}
    if "browser_use" in packages:
        return (
            "It imports browser-use, but no script, and no function or method with a parameter such as "
            "`task`, both builds an Agent and runs it. Add one."
        )
    return next((reason for package, reason in _UNSUPPORTED_DRIVERS.items() if package in packages), "")


def is_generated(module: Module) -> bool:
    """Return whether an earlier `init` added this file for an agent that runs its own loop."""
    is_entry = module.path.stem == ENTRY_MODULE and "\nSOURCE = " in ast.unparse(module.tree)
    return is_entry or module.path.stem in ADAPTERS


def _user_modules(sources: Sources) -> list[Module]:
    return [module for module in sources.modules_to_search() if not (module.is_test or is_generated(module))]


def _matches_entry(sources: Sources, point: EntryPoint, entry: str) -> bool:
    if entry.endswith(".py"):
        return module_matches(sources, point.module, entry)
    place, _, name = entry.rpartition(":")
    return name in (point.name, point.label) and module_matches(sources, point.module, place)


def _require_supported_model_client(sources: Sources, point: EntryPoint) -> None:
    calls = [
        (full_name(module, node.func), node)
        for module in sources.reached_from(point.module)
        for node in ast.walk(module.tree)
        if isinstance(node, ast.Call)
    ]
    given = " ".join(argument.value or "" for argument in point.arguments)
    text = " ".join([given.replace("self.llm()", "ChatOpenAI"), *(name for name, _ in calls)])
    unserved = sorted({found[0] for found in _UNSERVED.finditer(text)})
    agents = [call for name, call in calls if BROWSER_USE.is_called_in([name])]
    if agents and not any(len(c.args) > 1 or {k.arg for k in c.keywords} & {"llm", None} for c in agents):
        unserved, text = ["ChatBrowserUse (the default without llm=)"], ""
    if unserved and not _SERVED.search(text):
        clients = {BROWSER_USE.key: "ChatOpenAI or ChatAnthropic", ANTHROPIC.key: "Anthropic()"}
        client = clients.get(point.framework.key, "OpenAI() or Anthropic()")
        raise InputError(
            f"{point.entry} reaches its model only through {', '.join(unserved)}, "
            f"which the gateway does not serve. Use {client} there, and name the model with --backbone."
        )
