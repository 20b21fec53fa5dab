"""A chat or vision model with LoRA adapters on its language layers, and its examples as tokens."""

import os
from pathlib import Path
from typing import Any

import peft
import torch

from harvest.models.local.devices import pick_device
from harvest.models.local.loading import load_network
from harvest.models.local.tokenizing import PromptTokenizer
from harvest.models.trained import CONFIG
from harvest.models.weights import read_model_config
from harvest.training.examples import Example
from harvest.training.job import ADAPTER, WEIGHTS, FitJob

RANK, ALPHA = 16, 32


class FrozenChatModel:
    """A job's base, loaded as `local:` loads it."""

    def __init__(self, job: FitJob) -> None:
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
        has_vision, self.device = (
            "vision_config" in read_model_config(job.base / CONFIG, "The base"),
            pick_device(),
        )
        self.tokenizer = PromptTokenizer(job.base, has_vision=has_vision)
        self.network = load_network(job.name, job.base, self.device, has_vision=has_vision)


class LoraModel(FrozenChatModel):
    """The base with new adapters, or with those of the previous job. They stay in float32."""

    def __init__(self, job: FitJob) -> None:
        super().__init__(job)
        if job.previous:
            self.network = peft.PeftModel.from_pretrained(
                self.network, job.previous / ADAPTER, is_trainable=True
            )
            return
        layers = {
            id(each) for each in self.network.get_decoder().modules() if isinstance(each, torch.nn.Linear)
        }
        names = [name for name, each in self.network.named_modules() if id(each) in layers]
        config = peft.LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules=names, task_type="CAUSAL_LM")
        self.network = peft.get_peft_model(self.network, config)

    def encode(self, example: Example) -> tuple[dict[str, Any], list[int]]:
        """Return the inputs that the question has when it is served, and the answer's tokens."""
        inputs, tokenizer = self.tokenizer.prepare(example.to_request()), self.tokenizer.hf_tokenizer
        # After "Assistant:" a model writes a space, which the stored reply lacks.
        space = " " * tokenizer.decode(inputs["input_ids"][0, -1:]).endswith(":")
        answer = tokenizer.encode(space + example.answer, add_special_tokens=False)
        return inputs, answer + [tokenizer.eos_token_id] * example.complete

    def save(self, folder: Path) -> None:
        """Save the merged weights, and the adapters too, as half precision would round small steps away."""
        self.network.save_pretrained(folder / ADAPTER, save_embedding_layers=False)
        self.network.merge_and_unload().save_pretrained(folder / WEIGHTS)
