from itertools import count

from perdure.errors import ContextOverflow
from perdure.memory.compression import Compression
from perdure.memory.history import estimate_tokens
from perdure.memory.view import View
from perdure.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from perdure.testing import ScriptedModel

_ids = count()


def task(text):
    return UserMessage(kind="task", text=text)


def exchange(*results, text="", at=None):
    """A reply with a call for each result, and those results."""
    calls = tuple(ToolCall(id=f"c{next(_ids)}", name="look") for _ in results)
    answers = [
        ToolResult(call_id=c.id, name="look", text=r, at=at) for c, r in zip(calls, results, strict=True)
    ]
    return [AssistantMessage(text=text, calls=calls, at=at), *answers]


def work(steps, size=1):
    return [message for n in range(steps) for message in exchange(f"result {n}." + " ok" * size)]


def select(memory, messages):
    return View(memory).extended(messages).messages


def texts(messages):
    return [message.text for message in messages if message.text]


def is_for_notes(request):
    return request.instructions.startswith(Compression.INSTRUCTIONS)


class Scribe(ScriptedModel):
    """A scripted model with a context of `fits` tokens. It answers every request for notes with `notes`."""

    def __init__(self, *lines, then=None, notes="NOTES", fits=None, context_window=None):
        super().__init__(*lines, then=then)
        self.fits, self.context_window = fits, context_window
        self.notary = ScriptedModel(then=notes)
        self.overflows = 0

    @property
    def read(self):
        return [request.messages[0].text for request in self.notary.requests]

    async def complete(self, request):
        if self.fits and estimate_tokens(request.messages) > self.fits:
            self.overflows += 1
            raise ContextOverflow("too long")
        return await (self.notary if is_for_notes(request) else super()).complete(request)
