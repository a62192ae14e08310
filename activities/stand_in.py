"""What answers when there is no model. It is a few fixed rules, so that the demo runs without a key."""

from collections.abc import Callable

from activities.bank import rules as bank_rules
from perdure import Compression
from perdure.messages import AssistantMessage
from perdure.models import Model, Request, Response

HOW = "set OPENAI_API_KEY or ANTHROPIC_API_KEY, or pass --model local"

Rules = Callable[[Request], AssistantMessage | None]
"""Gives the next reply, or None for a request that is not its own."""


class StandIn(Model):
    """Each reply depends on the request alone, so crashes, rollbacks and sessions need nothing of it."""

    name = "rule-based stand-in"
    notice = f"No model is set up, so a rule-based stand-in answers. For a real one, {HOW}."

    def __init__(self, *more: Rules) -> None:
        self.rules = (bank_rules.reply, _summary, *more)

    async def complete(self, request: Request) -> Response:
        for rules in self.rules:
            if message := rules(request):
                return Response(message=message)
        # A refusal ends the run with its text, where any other reply would be nudged and asked again.
        return Response(message=AssistantMessage(text=f"This needs a real model: {HOW}."), stop="refusal")


def _summary(request: Request) -> AssistantMessage | None:
    if request.instructions != Compression.INSTRUCTIONS:
        return None
    return AssistantMessage(text="The rule-based stand-in cannot summarise, so earlier turns are left out.")
