"""Tool calls from a model that cannot be relied on to write them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from cachetools import LRUCache

from perdure.errors import DefinitionError
from perdure.messages import AssistantMessage, Message, ToolCall, ToolSpec, Usage, UserMessage
from perdure.models.base import Model, Request, Response
from perdure.models.constrained.conversation import ASK, ASK_IF_UNCLEAR, FINISH, PlainConversation, chosen
from perdure.models.constrained.results import Row, best, is_id, line, relevance, rows_by_id, singled_out
from perdure.models.parsing import UnreadableReply, decode, read_json
from perdure.models.providers.portable import json_object
from perdure.models.registry import Wrapper
from perdure.models.schemas import Schema, alternatives, inline

NONE = "none of these"
CALL = "Write its arguments as JSON, for: {}"
VERDICT = "Write its arguments as JSON."  # repeating the user's complaint biases a small model's verdict
NEXT = (
    'The user wrote: "{}"\n'
    f"Name the tool for what is still to be done. Name {FINISH} if all of it is done, "
    "or if the results above show that it should not be done."
)
# Told to write JSON, a small model puts more JSON inside a report's text.
REPORT = (
    'The user wrote: "{}"\n'
    "Using the results above, tell them the outcome in a short sentence, with its figures."
)


class Constrained(Wrapper):
    """Asks first which tool comes next, then for its arguments, each under a schema that the server enforces.

    `ids` says what a parameter named `id` or `..._id` may hold: `any` value; one `seen` in a tool's result;
    or one from the rows that best match what the user has `mentioned`. Of a table, the model is shown the
    `rows` that match best.

    Where the agent has recipes, such as `"Where is my parcel?" -> list_orders, track`, the model chooses one
    for the user's request, and is led through its reads. Whether to write is always the model's choice.
    """

    def __init__(
        self, model: str | Model, *, ids: Literal["any", "seen", "mentioned"] = "mentioned", rows: int = 4
    ) -> None:
        if ids not in ("any", "seen", "mentioned") or rows < 1:
            raise DefinitionError("Constrained takes ids= any, seen or mentioned, and rows= of 1 or more.")
        super().__init__(model)
        self.ids, self.rows = ids, rows
        # Choosing again at each step would push the conversation out of the server's prompt cache.
        self.goals: LRUCache[tuple[str, str, str], str] = LRUCache(256)

    async def complete(self, request: Request) -> Response:
        model = await self.resolved(self.members[0])
        if not request.tools:
            return (await model.complete(request)).model_copy(update={"is_constrained": True})
        turn = _Turn(self, model, request, PlainConversation(request, self.rows))
        try:
            response = Response(message=await turn.decide())
        except _UnusableReply as unusable:
            response = unusable.response
        return response.model_copy(update={"usage": tuple(turn.usage), "is_constrained": True})


@dataclass
class _UnusableReply(Exception):
    """A reply was cut off, refused, or off its schema. The caller judges it like any other."""

    response: Response


@dataclass
class _Turn:
    wrapper: Constrained
    model: Model
    request: Request
    conversation: PlainConversation
    recipe: Sequence[str] = ()
    usage: list[Usage] = field(default_factory=list)

    async def decide(self) -> AssistantMessage:
        """Choose until a call can be made. A tool that leads nowhere is not offered again in this turn."""
        tools = {tool.name: tool for tool in self.request.tools}
        names = list(tools) if self.request.must_call or FINISH in tools else [*tools, FINISH]
        while True:
            name = await self._next(names)
            if name not in tools:
                return await self._reply()
            last_resort = name == FINISH or len(names) == 1
            call = await self._call(tools[name], last_resort)
            if call and (last_resort or not self.conversation.repeats(call)):
                return AssistantMessage(calls=(call,))
            if not call:  # or the model would go on to report it as done
                note = f"{name} was not done: nothing was found that fits the request."
                self.conversation.messages.append(UserMessage(text=note))
            names.remove(name)

    async def _next(self, names: list[str]) -> str:
        conversation = self.conversation
        if demanded := [name for name in names if name in conversation.demanded]:
            return await self._choose(demanded, conversation.messages)
        if not conversation.recipes or FINISH not in names:
            return await self._choose(names, conversation.messages)
        key = (self.model.name, self.request.instructions + self.request.recipes, conversation.user_request)
        if not (goal := self.wrapper.goals.get(key)):
            asked = [*conversation.examples, UserMessage(text=conversation.user_request)]
            goal = self.wrapper.goals[key] = await self._choose(list(conversation.recipes), asked)
        self.recipe = conversation.recipes[goal]
        if read := self._next_read(names):
            return read
        if not any(step in names and step in self.request.writes for step in self.recipe):
            return FINISH
        return await self._choose_at_write(names)

    def _next_read(self, names: list[str]) -> str | None:
        """The recipe's first tool that is yet to be called, unless a write is due before it."""
        conversation = self.conversation
        unclear = len(best(conversation.latest, conversation.keywords)) > 1
        steps = (ASK if step == ASK_IF_UNCLEAR and unclear else step for step in self.recipe)
        step = next((step for step in steps if step in names and step not in conversation.tried), None)
        return None if step in self.request.writes else step

    async def _choose_at_write(self, names: list[str]) -> str:
        """A request may have a condition, a second part or a figure to look up, which its recipe lacks."""
        conversation = self.conversation
        known = {step for recipe in conversation.recipes.values() for step in recipe}
        useful = known - (conversation.tried - set(self.request.writes)) | {FINISH}
        # The first time, it is asked as in the examples. Told that it may finish, a small model just does.
        has_written = not conversation.tried.isdisjoint(self.request.writes)
        question = UserMessage(text=(NEXT if has_written else "{}").format(conversation.user_request))
        name = await self._choose([n for n in names if n in useful], [*conversation.messages, question])
        if name not in self.request.writes:
            return name
        self.recipe = conversation.recipes.get(name, self.recipe)
        return self._next_read(names) or name

    async def _choose(self, names: list[str], messages: Sequence[Message]) -> str:
        if len(names) == 1:
            return names[0]
        schema = {"type": "object", "properties": {"name": {"enum": names}}, "required": ["name"]}
        response = await self._ask(messages, schema)
        if (name := (json_object(response.message.text) or {}).get("name")) not in names:
            raise _UnusableReply(response)
        return str(name)

    async def _call(self, tool: ToolSpec, last_resort: bool) -> ToolCall | None:
        """None if the tool needs an id and there is none that fits."""
        schema = inline(tool.parameters)
        required: list[str] = schema.get("required", [])
        # A model that needs recipes fills an optional filter with nonsense.
        with_optional = not self.conversation.recipes
        fields: dict[str, Schema] = {}
        lines = [] if tool.name == FINISH else [f"{tool.name}: {tool.description}"]
        for name, shape in schema.get("properties", {}).items():
            narrowed = self.wrapper.ids != "any" and is_id(name)
            options = _of_type(self._options(name, shape), shape) if narrowed else {}
            if name not in required and (not with_optional or (narrowed and not options)):
                continue
            if narrowed and not options and not last_resort:
                return None
            opt_out = [] if last_resort and name in required else [NONE]
            fields[name] = {"enum": [*options, *opt_out]} if options else shape
            lines += [f"- {name}: {shape['description']}"] if "description" in shape else []
            lines += (f"  {line(row)}" for row in options.values())
        if tool.name == ASK and self.recipe:
            lines += [
                "Ask which of these is meant:",
                *map(line, best(self.conversation.latest, self.conversation.keywords)),
            ]
        if not fields and not schema.get("additionalProperties"):
            return ToolCall(id="", name=tool.name)

        has_text = any(shape.get("type") == "string" for shape in fields.values())
        prompt = CALL if tool.name != FINISH else REPORT if has_text else VERDICT
        question = UserMessage(text="\n".join([*lines, prompt.format(self.conversation.user_request)]))
        messages = [*self.conversation.messages, chosen(tool.name), question]
        text = (await self._ask(messages, schema | {"properties": fields})).message.text
        try:
            arguments = decode(read_json(text, schema))
        except UnreadableReply:
            arguments = None
        if not isinstance(arguments, dict):
            return ToolCall(id="", name=tool.name, arguments=text)
        declined = {name for name, value in arguments.items() if is_id(name) and value == NONE}
        if declined & set(required) and not last_resort:
            return None
        given = {name: value for name, value in arguments.items() if name not in declined}
        return ToolCall(id="", name=tool.name, arguments=json.dumps(given, ensure_ascii=False))

    def _options(self, name: str, shape: Schema) -> dict[str | int, Row]:
        rows = rows_by_id(name, shape.get("description", ""), self.conversation.seen)
        if not rows:
            return self.conversation.written_ids(integers=shape.get("type") == "integer")
        if self.wrapper.ids == "seen":
            scores = dict(zip(rows, relevance(list(rows.values()), self.conversation.keywords), strict=True))
            return {id: rows[id] for id in sorted(rows, key=lambda id: -scores[id])[: self.wrapper.rows]}
        fitting = best(list(rows.values()), self.conversation.keywords)
        if len(fitting) > (1 if ASK_IF_UNCLEAR in self.recipe else self.wrapper.rows):
            fitting = []  # the user's words do not tell these apart
        fitting += singled_out(list(rows.values()), self.conversation.keywords)  # a request may name several
        options = {id: row for id, row in rows.items() if row in fitting}
        return options if len(options) <= self.wrapper.rows else {}

    async def _reply(self) -> AssistantMessage:
        instructions, messages = self.conversation.plain_instructions, self.conversation.plain_messages()
        request = replace(self.request, instructions=instructions, messages=messages, tools=())
        return (await self._send(request)).message

    async def _ask(self, messages: Sequence[Message], schema: Schema) -> Response:
        params = self.request.params.model_copy(update={"temperature": self.request.params.temperature or 0})
        instructions = self.conversation.instructions
        return await self._send(
            Request(instructions=instructions, messages=messages, schema=schema, params=params)
        )

    async def _send(self, request: Request) -> Response:
        response = await self.model.complete(request)
        self.usage += response.usage
        if response.stop != "end":
            raise _UnusableReply(response)
        return response


def _of_type(ids: dict[str | int, Row], shape: Schema) -> dict[str | int, Row]:
    """The ids in a form that the parameter accepts, since the model can write nothing else."""
    types = {each.get("type") for each in alternatives(shape, shape) if isinstance(each.get("type"), str)}
    if types - {"null"} == {"string"}:
        return {str(id): row for id, row in ids.items()}
    if types - {"null"} == {"integer"}:
        return {int(id): row for id, row in ids.items() if re.fullmatch(r"-?[0-9]{1,19}", str(id))}
    return ids
