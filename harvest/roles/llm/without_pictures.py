"""A model that is shown no pictures, for `[roles] pictures = false`."""

from dataclasses import dataclass, replace

from harvest.models.chat import Conversation, Image, ResponseModel, StructuredModel

NOTICE = "Pictures are turned off. Each is replaced by a note, so work from the text and ask for none."
LEFT_OUT = "(picture left out)"


@dataclass(frozen=True)
class WithoutPictures:
    """Asks a model with a note in the place of each picture, whichever role or tool put it there."""

    model: StructuredModel

    def ask(self, conversation: Conversation, shape: type[ResponseModel]) -> ResponseModel:
        turns = tuple(
            replace(turn, parts=tuple(LEFT_OUT if isinstance(part, Image) else part for part in turn.parts))
            for turn in conversation.turns
        )
        return self.model.ask(
            replace(conversation, system=f"{conversation.system}\n\n{NOTICE}", turns=turns), shape
        )
