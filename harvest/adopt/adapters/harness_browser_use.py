"""Points browser-use at the episode's browser, and reports each action that it carries out."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import json
import os
from typing import Any

from harness_start import BaseHarness

# browser-use reads some of these as it is imported.
os.environ.update(
    ANONYMIZED_TELEMETRY="false",
    BROWSER_USE_CLOUD_SYNC="false",
    BROWSER_USE_VERSION_CHECK="false",
    BROWSER_USE_DISABLE_EXTENSIONS="1",
)

from browser_use import Agent, BrowserSession, ChatOpenAI, Tools
from browser_use.browser.profile import ViewportSize

# The episode has its own deadline, which does not count the wait for a slow model.
TIMEOUT_SECONDS = 86_400
# These would start another browser, undo the log-in, or bar the task's own site.
UNSET = ("cloud_browser_params", "storage_state", "proxy", "allowed_domains", "record_video_dir")


class BrowserUseHarness(BaseHarness):
    """Runs a browser-use agent, with the library's classes patched to use the episode's task and browser."""

    records_steps = True

    def run(self, instruction: str, env: Any) -> None:
        self.connect(instruction, env)
        self.agent: Any = None
        self.turns, self.acted = 0, False
        self.ending: tuple[dict[str, Any], str] | None = None
        """The last `done` action and the model's output. The agent's code may go on after it."""
        self._patch_browser_session()
        self._patch_agent_task()
        self._patch_turns()
        self._patch_actions()
        answer = self.run_agent()
        if self.ending is not None:
            done, response = self.ending
            env.record(json.dumps({"done": {**done, "text": answer or done["text"]}}), response=response)

    def llm(self) -> Any:
        return ChatOpenAI(model=self.model["model"].split(":", 1)[-1])

    def browser(self) -> Any:
        return BrowserSession()

    def _patch_browser_session(self) -> None:
        start = BrowserSession.start

        async def start_in_episode_browser(session: Any) -> Any:
            profile = session.browser_profile
            connection = {"cdp_url": self.address, "is_local": False, "use_cloud": False, "keep_alive": True}
            # The size is the task's, so that recorded points fit the recorded frames.
            size = {"viewport": ViewportSize(**self.viewport), "no_viewport": False, "device_scale_factor": 1}
            changes = {**dict.fromkeys(UNSET), **connection, **size, "headless": True, "demo_mode": False}
            session.browser_profile = profile.model_copy(update=changes)
            return await start(session)

        BrowserSession.start = start_in_episode_browser

    def _patch_agent_task(self) -> None:
        build = Agent.__init__

        def build_for_task(agent: Any, task: str = "", *arguments: Any, **options: Any) -> None:
            # A later agent, such as a checker, has a task of its own.
            if not self.began and self.ignores_task(task):
                task = self.instruction
            options["available_file_paths"] = [*(options.get("available_file_paths") or ()), *self.env.files]
            timeouts = {"llm_timeout": TIMEOUT_SECONDS, "step_timeout": TIMEOUT_SECONDS}
            build(agent, task, *arguments, **{**timeouts, **options})
            agent.initial_actions = list(filter(self._keeps_initial_action, agent.initial_actions or ()))

        Agent.__init__ = build_for_task

    def _keeps_initial_action(self, first_action: Any) -> bool:
        """Return False for opening the task's page again, or a home page on another site."""
        url = (first_action.model_dump().get("navigate") or {}).get("url")
        return url is None or self.began or not (url == self.url or self.is_other_site(url))

    def _patch_turns(self) -> None:
        run, step = Agent.run, Agent.step
        default_steps = inspect.signature(run).parameters["max_steps"].default

        async def run_capped(
            agent: Any, max_steps: int = default_steps, *arguments: Any, **options: Any
        ) -> Any:
            # Told the true limit, browser-use keeps its last turn for an answer.
            left = self.env.max_steps - self.turns - bool(agent.initial_actions)
            self.agent, self.acted = agent, False
            limit = min(max_steps, agent.state.n_steps - 1 + max(left, 1))
            return await run(agent, limit, *arguments, **options)

        async def step_and_record(agent: Any, *arguments: Any, **options: Any) -> None:
            self.agent, self.began, self.acted, self.ending = agent, True, False, None
            await step(agent, *arguments, **options)
            if not self.acted:
                errors = [result.error for result in agent.state.last_result or () if result.error]
                await self._record_step("", agent.browser_session, errors[-1] if errors else None)

        Agent.run, Agent.step = run_capped, step_and_record

    def _patch_actions(self) -> None:
        act = Tools.act

        async def act_and_record(
            tools: Any, action: Any, browser_session: Any, *more: Any, **named: Any
        ) -> Any:
            chosen = action.model_dump(mode="json", exclude_unset=True, exclude_none=True)
            text = json.dumps(chosen, ensure_ascii=False)
            point = await self._element_centre(action, browser_session)
            try:
                result = await act(tools, action, browser_session, *more, **named)
            except Exception as error:
                await self._record_step(text, browser_session, str(error), point)
                raise
            if result.is_done:
                done = {"text": result.extracted_content or "", "success": result.success is not False}
                self.ending, self.acted = (done, self._model_output()), True
            else:
                # A `done` that a tool turned down must not end the episode.
                error_text = result.error or _missing_element_error(result)
                await self._record_step("" if "done" in chosen else text, browser_session, error_text, point)
            return result

        Tools.act = act_and_record

    async def _element_centre(self, action: Any, session: Any) -> tuple[int, int] | None:
        """Return the centre of the action's element, if that is on the screen."""
        index = action.get_index()
        element = await session.get_element_by_index(index) if index else None
        if element is None or (box := element.absolute_position) is None:
            return None
        return self.centre_on_screen(box.x, box.y, box.width, box.height)

    def _model_output(self) -> str:
        output = self.agent and self.agent.state.last_model_output
        return str(output.model_dump_json(exclude_unset=True, exclude_none=True)) if output else ""

    async def _record_step(self, action: str, session: Any, error: str | None, point: Any = None) -> None:
        url, same_turn, self.acted = None, self.acted, True
        self.turns += not same_turn
        with contextlib.suppress(Exception):  # the tab may have closed
            url = await session.get_current_page_url()
        # In a thread, as browser-use must go on answering the browser meanwhile.
        await asyncio.to_thread(
            self.env.record,
            action,
            response=self._model_output(),
            error=error,
            point=point,
            same_turn=same_turn,
            url=url,
        )


def _missing_element_error(result: Any) -> str | None:
    """Return the error for a stale element index, which browser-use reports as content."""
    text = result.extracted_content or ""
    return text if text.startswith("Element index") and "not available" in text else None
