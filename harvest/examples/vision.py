"""Swaps an example's harness for the vision harness, whose backbone reads screenshots."""

from dataclasses import replace

from harvest.config import ModelSpec
from harvest.examples.seed_harness import seed_harness
from harvest.scaffold import CampaignDraft

SERVED_MODEL = ModelSpec("openai:Qwen/Qwen3-VL-8B-Instruct")


def with_vision_harness(example: CampaignDraft, backbone: str | None = None) -> CampaignDraft:
    """Return the example with the vision harness. With no backbone, it expects SERVED_MODEL from vLLM."""
    return replace(
        example,
        harness=seed_harness("vision", backbone or SERVED_MODEL, "chat.py"),
        max_tokens=2048,
        base_url=None if backbone else "http://127.0.0.1:8000/v1",
        gate=None,  # these rollouts are expensive, which the default gate is for
        max_steps=15,
        options_toml=example.options_toml.replace("# accessibility = false #", "accessibility = false   #"),
    )
