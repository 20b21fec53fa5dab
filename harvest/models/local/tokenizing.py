"""Turns a conversation into a network's inputs, with the model's own template and processor."""

import importlib.util
import io
from pathlib import Path
from typing import Any

import jinja2

from harvest.errors import RejectedError
from harvest.models.chat import ChatRequest, Image

_UNREADABLE = "The model cannot read this conversation"


class PromptTokenizer:
    """Wraps a model's chat template, tokenizer and image processor."""

    def __init__(self, folder: Path, *, has_vision: bool) -> None:
        import transformers

        self.has_vision = has_vision
        kind = _processor_class(folder) if has_vision else transformers.AutoTokenizer
        self.processor = kind.from_pretrained(folder, trust_remote_code=False)
        self.hf_tokenizer = getattr(self.processor, "tokenizer", self.processor)

    def prepare(self, request: ChatRequest) -> dict[str, Any]:
        """Return all the inputs that `generate` takes for a request."""
        messages = self._messages(request)
        for part in _images_in(messages):
            part["image"] = _open_image(part["image"])
        return dict(self._apply_template(self.processor, messages, request, return_tensors="pt"))

    def tokenize_text(self, request: ChatRequest) -> tuple[list[int], list[Image]]:
        """Return the tokens, with one placeholder for each image, and those images."""
        messages = self._messages(request)
        images = [part.pop("image") for part in _images_in(messages)]
        template = {"chat_template": self.processor.chat_template} if self.has_vision else {}
        tokens = self._apply_template(self.hf_tokenizer, messages, request, **template)["input_ids"]
        if self.has_vision and tokens.count(self.processor.image_token_id) != len(images):
            raise RejectedError(f"{_UNREADABLE}: its text holds {self.processor.image_token}.")
        return tokens, images

    def prepare_image(self, image: Image) -> dict[str, Any]:
        """Return one image's pixels, and the tokens that replace its placeholder."""
        try:
            inputs = {"text": self.processor.image_token, "images": [_open_image(image)]}
            return dict(self.processor(**inputs, add_special_tokens=False, return_tensors="pt"))
        except ValueError as error:
            raise RejectedError(f"{_UNREADABLE}: {error}") from error

    def matches_processor(self, request: ChatRequest) -> bool:
        """Tell whether `tokenize_text` gives the same tokens as the whole processor does."""
        if self.has_vision and not isinstance(self.processor.chat_template, str):
            return False
        return bool(self.tokenize_text(request)[0] == self.prepare(request)["input_ids"][0].tolist())

    def decode(self, tokens: list[int]) -> str:
        return str(self.hf_tokenizer.decode(tokens, skip_special_tokens=True))

    def _apply_template(
        self, tokenizer: Any, messages: list[dict[str, Any]], request: ChatRequest, **options: Any
    ) -> Any:
        if request.options and "enable_thinking" in str(self.processor.chat_template):
            options["enable_thinking"] = False
        try:
            return tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, tokenize=True, return_dict=True, **options
            )
        except (ValueError, jinja2.TemplateError) as error:
            raise RejectedError(f"{_UNREADABLE}: {error}") from error

    def _messages(self, request: ChatRequest) -> list[dict[str, Any]]:
        system = [("system", (request.system,))] if request.system else []
        turns = [(turn.speaker, turn.parts) for turn in request.conversation.turns]
        return [{"role": role, "content": self._message_content(parts)} for role, parts in (*system, *turns)]

    def _message_content(self, parts: tuple[str | Image, ...]) -> str | list[dict[str, Any]]:
        if self.has_vision:
            return [
                {"type": "text", "text": part} if isinstance(part, str) else {"type": "image", "image": part}
                for part in parts
            ]
        texts = [part if isinstance(part, str) else "[an image, which you cannot see]" for part in parts]
        return "\n\n".join(texts)


def _processor_class(folder: Path) -> Any:
    """Return the model's processor class. Without torchvision, Qwen's loses its unused video part."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if importlib.util.find_spec("torchvision") or not config.model_type.startswith("qwen"):
        return transformers.AutoProcessor
    whole = transformers.PROCESSOR_MAPPING[type(config)]
    parts = [name for name in whole.get_attributes() if name != "video_processor"]
    return type(whole.__name__, (whole,), {"get_attributes": classmethod(lambda _: list(parts))})


def _images_in(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    contents = [message["content"] for message in messages if not isinstance(message["content"], str)]
    return [part for content in contents for part in content if part["type"] == "image"]


def _open_image(image: Image) -> Any:
    import PIL.Image

    try:
        return PIL.Image.open(io.BytesIO(image.data)).convert("RGB")
    except OSError as error:
        raise RejectedError("An image in the request cannot be read.") from error
