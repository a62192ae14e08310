"""The activity `model:NODE`: one call of a subtask's model, and what is to come of its reply."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from pydantic import JsonValue
from pydantic_core import to_json

from perdure.agents.arguments import portable_name
from perdure.agents.reply_validation import Accepted, ReplyValidator, ValidatedReply
from perdure.agents.strategy import Fanout
from perdure.agents.subtasks import AgentTool, Subtask
from perdure.agents.tools import AskUser, Tool
from perdure.engine.activities.actions import (
    absorb,
    count_step,
    question,
    record,
    take_turn,
    tool_action,
)
from perdure.engine.activities.branches import branch
from perdure.engine.activities.compressing import compress
from perdure.engine.activities.gates import screen_replies
from perdure.engine.activities.metering import Metered, check_budget
from perdure.engine.activities.streaming import StoredStream
from perdure.engine.payloads import Action, NextActions, Outcome, Progress
from perdure.engine.runtime.errors import Pause
from perdure.engine.runtime.stack import read, write
from perdure.engine.runtime.step import Step
from perdure.engine.runtime.threads import in_thread
from perdure.errors import ContextOverflow, Fail
from perdure.memory.cache import Cached
from perdure.memory.compression import Compression
from perdure.memory.excerpts import READ_RESULT, has_excerpts
from perdure.memory.history import CHARACTERS_PER_TOKEN
from perdure.memory.tool_calls import retold
from perdure.messages import AssistantMessage, ToolCall, UserMessage
from perdure.models.base import Model, Request, Response
from perdure.models.registry import Wrapper
from perdure.models.repair import repair_calls
from perdure.store.content import content_id, said

OVERFLOWS = 3
QUICK, INTERVAL = 0.25, 0.04  # seconds


async def think(step: Step) -> NextActions:
    async def decide() -> NextActions:
        notes = await screen_replies(step)
        thought = await step.consult(lambda: Thought(step, notes))
        step.record_start = partial(record, step, 0, thought.head)
        response = await _saving_meanwhile(step, thought)
        return await step.consult(lambda: thought.act_on(response))

    return await take_turn(step, decide)


async def _saving_meanwhile(step: Step, thought: "Thought") -> Response:
    """Save the checkpoint, then the reply's text as it comes. A quick reply takes all that along with it."""
    asking, due = asyncio.create_task(thought.ask()), time.monotonic() + QUICK
    try:
        while time.monotonic() < due and not thought.stream.pending:
            if (await asyncio.wait([asking], timeout=INTERVAL))[0]:
                return asking.result()
        thought.stream.flush()
        await step.save(step.record_start)
        while not asking.done() and not (await asyncio.wait([asking], timeout=INTERVAL))[0]:
            thought.stream.flush()
            if step.draft.events:
                await step.save()
        return asking.result()
    finally:
        asking.cancel()


class Thought:
    def __init__(self, step: Step, notes: list[UserMessage]) -> None:
        absorb(step)
        step.say(*(UserMessage(text=text) for text in step.job.messages), *notes)
        self.step, level = step, step.stack[-1]
        self.subtask: Subtask[Any, Any] = step.stack.top(Subtask)
        self.agent = level.agent
        self.progress = step.state.progress or Progress(node=step.node)
        self.input = read(step.draft, self.subtask.input, level.frame.input, f"input of {step.node}")
        step.mark(step.node, step.state)
        count_step(step)
        check_budget(step)
        self.tools = self.subtask.tools()
        self.models = self.subtask.models or self.agent.models
        self.head = step.state.head
        self.stream = StoredStream(step)
        self.look()

    def look(self) -> None:
        """Make the request, from the conversation as it now stands."""
        step, subtask, head = self.step, self.subtask, self.step.state.head or ""
        self.view = step.host.views.at(head, step.draft.chain(head), self.agent.memory)
        specs = [tool.spec for tool in self.tools.values()]
        specs += [READ_RESULT] if has_excerpts(self.view.messages) else []
        specs += [subtask.answer.finish] if subtask.ends_with_finish else []
        is_text = subtask.ends_with_finish or subtask.output.annotation is str
        self.request = Request(
            instructions=subtask.instructions or self.agent.instructions,
            messages=retold(self.view.messages, {spec.name for spec in specs}, self.agent.retell),
            tools=specs,
            must_call=subtask.ends_with_finish,
            schema=None if is_text else subtask.answer.schema,
            params=subtask.params or self.agent.params,
        )

    async def ask(self) -> Response:
        step, since = self.step, datetime.now(UTC)
        choice = self.models[min(self.progress.model, len(self.models) - 1)]
        model: Model = Metered(await self.resolved(choice), step)
        if model.notice:
            step.notice(model.notice)
        step.report("model_called", name=model.name)
        if self.agent.cache:
            scope = f"{self.agent.name}/{step.node}"
            model = Cached(model, step.store, step.run.user, self.agent.cache, scope)
        response = await self.complete(model, choice)
        message = self.named(repair_calls(response.message, self.request.tools))
        data = response.model_dump(mode="json", include={"usage", "stop"}) | {"key": step.info.attempt}
        step.report("model_replied", message.text, name=model.name, since=since, data=data)
        return response.model_copy(update={"message": message})

    async def resolved(self, choice: str | Model) -> Model:
        """Once in a subtask, in a thread: this may import an SDK, ask Ollama or download a model."""
        step, host = self.step, self.step.host
        key = step.run.uuid, step.state.place, self.progress.model
        if (model := host.models.get(key)) is None:
            model = await in_thread(lambda: host.app.model(choice, step.run.model))
            if not isinstance(model, Wrapper):  # whose context is known only once its members have been used
                host.models[key] = model
        return model

    async def complete(self, model: Model, choice: str | Model) -> Response:
        """Compress first if the agent's policy says so, and again each time that the context overflows."""
        step = self.step
        for overflows in range(OVERFLOWS + 1):
            if method := self.compression(model, overflows):
                await compress(step, method, choice)
                await step.consult(self.look)
            elif overflows:
                break
            with suppress(ContextOverflow), self.stream:
                return await model.complete(
                    replace(self.request, stream=None if step.withholds else self.stream)
                )
        raise ContextOverflow(
            f"The instructions, tools and task of {step.node} are too long for {model.name}, and nothing "
            "else is left to compress. Shorten them, or use a model with a larger context."
        )

    def compression(self, model: Model, overflows: int) -> Compression | None:
        characters = len(self.request.instructions) + len(to_json(self.request.tools))
        overhead = round(characters / CHARACTERS_PER_TOKEN)
        return self.agent.memory.due(self.view.messages, model.context_window, overhead, overflows)

    def named(self, message: AssistantMessage) -> AssistantMessage:
        """Give each call an id of its own, since real models repeat them or send none."""
        calls: dict[str, ToolCall] = {}
        for index, call in enumerate(message.calls):
            is_new = call.id not in calls and call.id not in self.view.call_ids
            is_fit = is_new and 0 < len(call.id) <= 64 and call.id.isascii()
            id = call.id if is_fit else content_id(self.step.run.uuid, self.step.id, str(index))[:9]
            calls[id] = call.model_copy(update={"id": id, "name": portable_name(call.name)})
        return message.model_copy(update={"calls": tuple(calls.values())})

    def act_on(self, response: Response) -> NextActions:
        step, message = self.step, response.message
        check_budget(step)
        history = self.view.latest
        if any(call.name == READ_RESULT.name for call in message.calls):
            history = said(step.draft.chain(self.head))
        calls = Counter(self.progress.calls)
        capped = self.request.params.max_tokens is not None
        try:
            ruling = ReplyValidator(
                self.subtask, self.tools, self.input, step.ctx, history, calls, capped
            ).rule(response)
            # Before the reply joins the conversation, which a branch would inherit with its call unanswered.
            actions = tuple(self.action(each, step.later(n)) for n, each in enumerate(ruling.accepted, 1))
        except Fail as failure:
            step.update(progress=None, result=step.failure(str(failure)))
            return NextActions(state=step.state)
        step.say(*([message] if message.text or message.calls else []), *ruling.told)
        for result in ruling.told:
            if getattr(result, "is_error", True) and not step.withholds:
                step.report("note", result.text)
        self.conclude(ruling, response, calls)
        return NextActions(state=step.state, actions=actions, text=step.preview(message.text))

    def conclude(self, ruling: ValidatedReply, response: Response, calls: Counter[str]) -> None:
        """End the subtask, or note how far it has come."""
        step, subtask = self.step, self.subtask
        if ruling.done:
            ref = write(step.draft, subtask.output, ruling.done.output, f"output of {subtask.name}")
            return step.update(progress=None, result=Outcome(ref=ref))
        fault = f"it refused: {response.message.text}" if response.stop == "refusal" else ruling.fault
        model, strikes = self.progress.model, self.progress.strikes + 1 if fault else 0
        if strikes > subtask.patience or response.stop == "refusal":
            model, strikes = model + 1, 0
            if model >= len(self.models):
                cause = "its reply is withheld" if step.withholds else fault
                return step.update(
                    progress=None, result=step.failure(f"The model could not finish {subtask.name}: {cause}")
                )
            step.report("note", f"{subtask.name} moves on to its next model.")
        counted = {name: calls[name] for name in (*subtask.requires, *subtask.max_calls)}
        fields: dict[str, Any] = {"model": model, "strikes": strikes, "calls": counted}
        return step.update(progress=Progress(node=subtask.name, **{k: v for k, v in fields.items() if v}))

    def action(self, accepted: Accepted, id: str) -> Action:
        step, tool, arguments = self.step, accepted.tool, accepted.arguments
        if isinstance(tool, Tool):
            action = tool_action(step, id, tool, arguments)
        elif isinstance(tool, AskUser):
            asked = question(step, id, str(arguments["question"]), tool.timeout)
            action = Action(kind="ask", step=id, name=tool.name, question=asked)
        elif isinstance(tool, AgentTool):
            action = self.delegate(tool.node, arguments["input"], id)
        else:
            raise Pause(f"{tool.name} is a kind of tool that Perdure cannot run.")
        return action.model_copy(update={"call": accepted.call.id})

    def delegate(self, agent: Fanout[Any, Any], input: JsonValue, id: str) -> Action:
        step = self.step
        stack = step.stack.entering(agent, step.draft.put(input), agent.name, step.stack[-1].frame.visit)
        (visit,) = agent.split(agent.input.load(input))
        return branch(step, stack, agent, visit, id)
