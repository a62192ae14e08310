"""A conversation and its size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from perdure.messages import Message

CHARACTERS_PER_TOKEN = 3.5
TOKENS_PER_MESSAGE = 4
TOKENS_PER_ATTACHMENT = 1500


@dataclass(frozen=True)
class History:
    messages: Sequence[Message]

    def __len__(self) -> int:
        return len(self.messages)

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.messages)


def estimate_tokens(messages: Iterable[Message]) -> int:
    """An estimate from length, since one conversation may meet several tokenizers."""
    total = 0.0
    for message in messages:
        total += TOKENS_PER_MESSAGE + len(message.text) / CHARACTERS_PER_TOKEN
        if message.role == "assistant":
            total += (
                sum(len(call.name) + len(call.arguments) for call in message.calls) / CHARACTERS_PER_TOKEN
            )
        else:
            total += TOKENS_PER_ATTACHMENT * len(message.attachments)
    return round(total)
