"""The frameworks whose agents run their own loop, and what their code may ask to be given."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

TASK = re.compile(
    r"(?i)(\w+_)?(task|instruction|goal|objective|prompt|query|question|request|command|message)s?"
    r"(_(text|description|prompt|str|string))?|user_input"
)
_NOT_TASK = re.compile(r"(?i)system|messages|tasks|extra|max_|num_")
_URL = dict.fromkeys(("url", "start_url", "starting_url", "initial_url"), "self.url")
_STEPS = ("max_steps", "max_turns", "max_iterations")


def is_task(name: str) -> bool:
    """Whether a parameter or variable is named like a task's text."""
    return bool(TASK.fullmatch(name)) and not _NOT_TASK.search(name)


@dataclass(frozen=True)
class Framework:
    key: str
    """Names its adapter and its card."""
    title: str
    adapters: tuple[str, ...] = ()
    """The modules to copy. The entry imports the first."""
    kinds: tuple[str, ...] = ()
    """The environments that it can run in. Empty for any."""
    core: str = r"$^"
    """Matches the call at the heart of such an agent."""
    always: Mapping[str, str] = field(default_factory=dict)
    """Arguments as source, by the parameter's name."""
    if_required: Mapping[str, str] = field(default_factory=dict)

    def is_in(self, names: Collection[str]) -> bool:
        return any(re.search(self.core, name) for name in names)


_COMMON = {**dict.fromkeys(_STEPS, "self.env.max_steps"), "headless": "True"}

BROWSER_USE = Framework(
    "browser_use",
    "browser-use",
    ("harness_browser_use", "harness_start"),
    ("web",),
    r"^browser_use\.(agent\.(service\.)?)?Agent$",
    _URL,
    {**_COMMON, "llm": "self.llm()", **dict.fromkeys(("browser", "browser_session"), "self.browser()")},
)
ANTHROPIC = Framework(
    "anthropic",
    "a loop on Anthropic's SDK",
    ("harness_anthropic", "harness_playwright", "harness_start"),
    ("web",),
    r"\bmessages\.(with_\w+\.)?(create|stream|parse|tool_runner)$",
    _URL,
    {
        **_COMMON,
        "client": "anthropic.Anthropic()",
        **{part: f'self.opened("{part}")' for part in ("browser", "context", "page")},
    },
)
BROWSERGYM = Framework(
    "browsergym",
    "a BrowserGym agent",
    ("harness_browsergym", "harness_playwright", "harness_start"),
    ("web", "browsergym"),
    if_required={"client": "openai.OpenAI()", "max_steps": "self.env.max_steps"},
)
LOOP = Framework("loop", "a loop of its own", always={"env": "self.env"})

ADAPTERS = {name for framework in (BROWSER_USE, ANTHROPIC, BROWSERGYM) for name in framework.adapters}
OPENS_BROWSER = re.compile(r"\.(launch|launch_persistent_context|connect_over_cdp)$")
