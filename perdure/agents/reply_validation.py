"""Validates a model's reply: which of its calls may run, and whether it finishes the subtask."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, takewhile
from typing import Any

from pydantic import JsonValue

from perdure.agents.arguments import BadArguments
from perdure.agents.context import Context
from perdure.agents.handoffs import HandoffTool
from perdure.agents.strategy import Done
from perdure.agents.subtasks import Subtask
from perdure.agents.tools import BaseTool, WriteTool
from perdure.agents.values import shown_text
from perdure.memory.excerpts import EXCERPT, READ_RESULT, read_result
from perdure.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage
from perdure.models.base import Response
from perdure.redaction import added_placeholder

CALLS = 100
SAME_WRITES = 2
SAME_READS = 5  # with the same result each time; a read whose result changes is polling, not a loop

Calls = Iterator[tuple[str, str | None]]
"""Newest first: what each asked for, and its result if it has one."""


@dataclass(frozen=True)
class Accepted:
    call: ToolCall
    tool: BaseTool
    arguments: dict[str, JsonValue]


@dataclass
class ValidatedReply:
    """What becomes of one reply. Each of its calls is either accepted or has its result in `feedback`."""

    accepted: list[Accepted] = field(default_factory=list)
    feedback: list[ToolResult | UserMessage] = field(default_factory=list)
    done: Done | None = None
    fault: str | None = None  # why the reply got the task no further


@dataclass
class ReplyValidator:
    subtask: Subtask[Any, Any]
    tools: dict[str, BaseTool]
    input: Any
    ctx: Context
    history: Sequence[Message]
    calls: Counter[str]  # accepted in this visit to the subtask; validation adds to it
    capped: bool = False  # whether the user chose the reply's length

    def validate(self, response: Response) -> ValidatedReply:
        message = response.message
        if response.stop == "refusal" and not message.calls:
            return ValidatedReply(fault="it refused")
        if not message.calls:
            return self._validate_text(response)
        reply, faults = ValidatedReply(), []
        for index, call in enumerate(message.calls):
            try:
                if response.stop != "end":
                    raise BadArguments("your reply was cut off. Write a shorter one")
                if index >= CALLS:
                    raise BadArguments(f"one reply may make {CALLS} calls")
                beside = ((_identity(each), None) for each in reversed(message.calls[:index]))
                earlier = chain(beside, self._earlier_calls())
                self._validate_call(call, len(message.calls) == 1, earlier, reply)
            except BadArguments as fault:
                faults.append(f"{call.name}: {fault}")
                reply.feedback.append(_result(call, f"Not run: {fault}.", is_error=True))
        if len(faults) == len(message.calls):
            reply.fault = faults[0]
        return reply

    def _validate_text(self, response: Response) -> ValidatedReply:
        text, plain = response.message.text, self.subtask.output.annotation is str
        try:
            if self.subtask.ends_with_finish:
                raise BadArguments(
                    "nobody reads a plain reply here. Call a tool, or `finish` if you are done"
                )
            if response.stop != "end" and not (plain and self.capped and response.stop == "length"):
                raise BadArguments("your reply was cut off. Write a shorter one")
            if not text.strip():
                raise BadArguments("your reply was empty")
            return ValidatedReply(done=self._conclude(text if plain else self.subtask.answer.parse(text)))
        except BadArguments as fault:
            return ValidatedReply(
                feedback=[UserMessage(kind="note", text=f"Not accepted: {fault}.")], fault=str(fault)
            )

    def _validate_call(self, call: ToolCall, alone: bool, earlier: Calls, reply: ValidatedReply) -> None:
        if call.name == "finish" and self.subtask.ends_with_finish:
            if not alone:
                raise BadArguments("read the results of your other calls first, then call `finish` alone")
            reply.done = self._conclude(self.subtask.answer.parse(call.arguments))
            reply.feedback.append(_result(call, "Accepted."))
        elif call.name == READ_RESULT.name:
            try:
                reply.feedback.append(_result(call, read_result(self.history, call.arguments)))
            except ValueError as error:
                raise BadArguments(str(error)) from None
        elif tool := self.tools.get(call.name):
            if isinstance(tool, HandoffTool) and not alone:
                raise BadArguments("read the results of your other calls first, then hand off in one call")
            arguments = tool.arguments.parse(call.arguments)
            _refuse_placeholder(tool, arguments)
            self._refuse_excess(call, tool, earlier)
            self.calls[tool.name] += 1
            reply.accepted.append(Accepted(call, tool, arguments))
        else:
            names = [*self.tools, *(["finish"] if self.subtask.ends_with_finish else [])]
            raise BadArguments(f"there is no tool {call.name} here. Available: {', '.join(names) or 'none'}")

    def _refuse_excess(self, call: ToolCall, tool: BaseTool, earlier: Calls) -> None:
        if self.calls[tool.name] >= self.subtask.max_calls.get(tool.name, float("inf")):
            raise BadArguments(f"{tool.name} has reached its limit of {self.calls[tool.name]} calls")
        identity = _identity(call)
        repeats = [result for _, result in takewhile(lambda each: each[0] == identity, earlier)]
        results = [result for result in repeats if result is not None][:SAME_READS]
        stuck = len(results) == SAME_READS and len(set(results)) == 1
        if len(repeats) >= SAME_WRITES if isinstance(tool, WriteTool) else stuck:
            raise BadArguments("you keep repeating this very call. Use the result you have, and move on")

    def _conclude(self, answer: Any) -> Done:
        if missing := [name for name in self.subtask.requires if not self.calls[name]]:
            raise BadArguments(f"you must call {' and '.join(missing)} before you finish")
        output = self.subtask.conclude(self.input, answer)
        if complaint := self.subtask.complaint(self.ctx, output):
            raise BadArguments(complaint.rstrip("."))
        return Done(output)

    def _earlier_calls(self) -> Calls:
        """Calls since the task was set or the user last wrote."""
        results: dict[str, str] = {}
        for message in reversed(self.history):
            if isinstance(message, ToolResult) and not message.text.startswith("Not run: "):
                results[message.call_id] = message.text[:EXCERPT]  # the rest names the call
            elif isinstance(message, AssistantMessage):
                yield from ((_identity(call), results.get(call.id)) for call in reversed(message.calls))
            elif isinstance(message, UserMessage) and message.kind != "note":
                return


def _refuse_placeholder(tool: BaseTool, arguments: dict[str, JsonValue]) -> None:
    """A write would store the placeholder where the real secret belongs."""
    is_checked_here = isinstance(tool, WriteTool) and not tool.checks_placeholders
    if is_checked_here and (placeholder := added_placeholder(shown_text(arguments))):
        raise BadArguments(
            f"{placeholder} stands for a secret that is hidden from you, so it cannot be written"
        )


def _identity(call: ToolCall) -> str:
    try:
        return call.name + json.dumps(json.loads(call.arguments or "{}"), sort_keys=True)
    except (ValueError, RecursionError):
        return call.name + call.arguments


def _result(call: ToolCall, text: str, is_error: bool = False) -> ToolResult:
    return ToolResult(call_id=call.id, name=call.name, text=text, is_error=is_error)
