"""The kinds of agent that Harvest can start, and the arguments that their code may need."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

_TASK = re.compile(
    r"(?i)(\w+_)?(task|instruction|goal|objective|prompt|query|question|request|command|message)s?"
    r"(_(text|description|prompt|str|string))?|user_input"
)
_NOT_TASK = re.compile(r"(?i)system|messages|tasks|extra|max_|num_")
_RUNS_AGENT = re.compile(r"(?<!asyncio)\.(run|run_sync|step|take_step)$")
_URL = dict.fromkeys(("url", "start_url", "starting_url", "initial_url"), "self.url")
_STEPS = ("max_steps", "max_turns", "max_iterations")


def is_task_name(name: str) -> bool:
    """Return whether a parameter or variable is named as if it held the task's text."""
    return bool(_TASK.fullmatch(name)) and not _NOT_TASK.search(name)


@dataclass(frozen=True)
class Framework:
    """How to recognise and start the agents of one framework."""

    key: str
    """Selects its part of the templates."""
    title: str
    adapters: tuple[str, ...] = ()
    """The modules to copy. The entry imports the first."""
    environments: tuple[str, ...] = ()
    """The environments that it can run in. Empty for any."""
    core_call: str = r"$^"
    """A pattern for the call that marks an agent of this framework."""
    always: Mapping[str, str] = field(default_factory=dict)
    """Expressions to pass, by parameter name. Those in `if_required` only fill required parameters."""
    if_required: Mapping[str, str] = field(default_factory=dict)
    base_class: str = ""
    """The adapter's class, which the entry file extends."""

    def is_called_in(self, called_names: Collection[str]) -> bool:
        return any(re.search(self.core_call, name) for name in called_names)

    def is_run_by(self, called_names: Collection[str]) -> bool:
        """Return whether these calls run such an agent, and do not only build it."""
        runs = self is ANTHROPIC or any(map(_RUNS_AGENT.search, called_names))
        return runs and self.is_called_in(called_names)


_COMMON = {**dict.fromkeys(_STEPS, "self.env.max_steps"), "headless": "True"}

BROWSER_USE = Framework(
    "browser_use",
    "browser-use",
    ("harness_browser_use", "harness_start"),
    ("web",),
    r"^browser_use\.(agent\.(service\.)?)?Agent$",
    _URL,
    {**_COMMON, "llm": "self.llm()", **dict.fromkeys(("browser", "browser_session"), "self.browser()")},
    "BrowserUseHarness",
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
        **{part: f'self.playwright_object("{part}")' for part in ("browser", "context", "page")},
    },
    "AnthropicHarness",
)
BROWSERGYM = Framework(
    "browsergym",
    "a BrowserGym agent",
    ("harness_browsergym", "harness_playwright", "harness_start"),
    ("web", "browsergym"),
    if_required={"client": "openai.OpenAI()", "max_steps": "self.env.max_steps"},
    base_class="BrowserGymHarness",
)
LOOP = Framework("loop", "a loop of its own", always={"env": "self.env"})
SCREEN_SIZES = {
    **dict.fromkeys(("screen_size", "screen_resolution"), "screen"),
    "screen_width": "screen[0]",
    "screen_height": "screen[1]",
}
PREDICT = Framework("predict", "", always={"env": "self.env", "action_space": '"pyautogui"', **SCREEN_SIZES})
