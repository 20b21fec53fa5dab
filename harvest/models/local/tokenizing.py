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
    def __init__(self, folder: Path, *, sees: bool) -> None:
        import transformers

        self.sees = sees
        kind = _processor_class(folder) if sees else transformers.AutoTokenizer
        self.processor = kind.from_pretrained(folder, trust_remote_code=False)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)

    def read(self, question: ChatRequest) -> dict[str, Any]:
        """Gives all that `generate` takes."""
        messages = self._messages(question)
        for part in _images_in(messages):
            part["image"] = _opened(part["image"])
        return dict(self._apply(self.processor, messages, question, return_tensors="pt"))

    def read_text(self, question: ChatRequest) -> tuple[list[int], list[Image]]:
        """Gives the tokens, with one placeholder for each image, and those images."""
        messages = self._messages(question)
        images = [part.pop("image") for part in _images_in(messages)]
        template = {"chat_template": self.processor.chat_template} if self.sees else {}
        tokens = self._apply(self.tokenizer, messages, question, **template)["input_ids"]
        if self.sees and tokens.count(self.processor.image_token_id) != len(images):
            raise RejectedError(f"{_UNREADABLE}: its text holds {self.processor.image_token}.")
        return tokens, images

    def read_image(self, image: Image) -> dict[str, Any]:
        """Gives one image's pixels, and the tokens that replace its placeholder."""
        try:
            return dict(
                self.processor(
                    text=self.processor.image_token,
                    images=[_opened(image)],
                    add_special_tokens=False,
                    return_tensors="pt",
                )
            )
        except ValueError as error:
            raise RejectedError(f"{_UNREADABLE}: {error}") from error

    def reads_in_parts(self, question: ChatRequest) -> bool:
        """Tells whether the tokenizer alone writes what the whole processor does, as `read_text` assumes."""
        if self.sees and not isinstance(self.processor.chat_template, str):
            return False
        return bool(self.read_text(question)[0] == self.read(question)["input_ids"][0].tolist())

    def text(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True))

    def _apply(
        self, reader: Any, messages: list[dict[str, Any]], question: ChatRequest, **options: Any
    ) -> Any:
        if question.options and "enable_thinking" in str(self.processor.chat_template):
            options["enable_thinking"] = False
        try:
            return reader.apply_chat_template(
                messages, add_generation_prompt=True, tokenize=True, return_dict=True, **options
            )
        except (ValueError, jinja2.TemplateError) as error:
            raise RejectedError(f"{_UNREADABLE}: {error}") from error

    def _messages(self, question: ChatRequest) -> list[dict[str, Any]]:
        turns = [("system", (question.system,))] if question.system else []
        return [
            {"role": role, "content": self._content(parts)}
            for role, parts in (*turns, *((turn.speaker, turn.parts) for turn in question.conversation.turns))
        ]

    def _content(self, parts: tuple[str | Image, ...]) -> str | list[dict[str, Any]]:
        if self.sees:
            return [
                {"type": "text", "text": part} if isinstance(part, str) else {"type": "image", "image": part}
                for part in parts
            ]
        return "\n\n".join(
            part if isinstance(part, str) else "[an image, which you cannot see]" for part in parts
        )


def _processor_class(folder: Path) -> Any:
    """Leaves out the video processor where torchvision is missing, as nothing else in Qwen's needs it."""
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


def _opened(image: Image) -> Any:
    import PIL.Image

    try:
        return PIL.Image.open(io.BytesIO(image.data)).convert("RGB")
    except OSError as error:
        raise RejectedError("An image in the request cannot be read.") from error
