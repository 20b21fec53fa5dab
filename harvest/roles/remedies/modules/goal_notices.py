"""Tells a BrowserGym agent, beside its goal, when its last action failed or had been tried before."""

from __future__ import annotations

from typing import Any

REPEATED = "Your last action was one that you had already tried on the same page. Find another way."
FAILED = "Your last action failed: {}"


def with_goal_notices(agent_class: Any) -> Any:
    """Wraps `obs_preprocessor`, which a runner calls on each observation before `get_action`."""
    prepare = getattr(agent_class, "obs_preprocessor", None)
    get_action = agent_class.get_action

    def obs_preprocessor(self: Any, obs: Any) -> Any:
        return prepare(self, _noted(self, obs))  # type: ignore[misc]

    def get_noted_action(self: Any, obs: Any, *args: Any, **kwargs: Any) -> Any:
        return get_action(self, _noted(self, obs), *args, **kwargs)

    if prepare is None:
        agent_class.get_action = get_noted_action
    else:
        agent_class.obs_preprocessor = obs_preprocessor
    return agent_class


def _noted(agent: Any, obs: dict[str, Any]) -> dict[str, Any]:
    action, notices = obs.get("last_action"), []
    if not action or not hasattr(agent, "noted_moves"):  # a new episode
        agent.noted_moves, agent.noted_page = [], None
    if action and (agent.noted_page, action) in agent.noted_moves:
        notices.append(REPEATED)
    if obs.get("last_action_error"):
        notices.append(FAILED.format(obs["last_action_error"].partition("\n")[0][:300]))
    agent.noted_moves.append((agent.noted_page, action))
    agent.noted_page = (obs.get("url"), hash(obs["screenshot"].tobytes()))
    if not notices:
        return obs
    text = "\n".join(notices)
    goal_object = (*obs.get("goal_object", ()), {"type": "text", "text": text})
    return {**obs, "goal": f"{obs.get('goal', '')}\n\n{text}", "goal_object": goal_object}
