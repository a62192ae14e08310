"""One turn of a subtask: building the model's request, and applying its reply to the run."""

from collections import Counter
from functools import partial
from typing import Any

from pydantic import JsonValue

from perdure.agents.arguments import portable_name
from perdure.agents.handoffs import HandoffTool
from perdure.agents.reply_validation import Accepted, ReplyValidator, ValidatedReply
from perdure.agents.strategy import Fanout
from perdure.agents.subtasks import AgentTool, Subtask
from perdure.agents.tools import AskUser, Tool, WriteTool, by_name
from perdure.engine.activities import handoffs
from perdure.engine.activities.actions import count_step, question, record_progress, tool_action
from perdure.engine.activities.availability import offered
from perdure.engine.activities.branches import branch
from perdure.engine.activities.compression import compress
from perdure.engine.activities.origins import log_call, log_instructions
from perdure.engine.activities.outcomes import append_files, apply_outcomes
from perdure.engine.payloads import Action, NextActions, Outcome, Progress
from perdure.engine.runtime.stack import read, write
from perdure.engine.runtime.step import Step
from perdure.errors import Pause
from perdure.memory.compression import Compression
from perdure.memory.excerpts import READ_RESULT, has_excerpts
from perdure.memory.tool_calls import retold, reworded
from perdure.messages import AssistantMessage, ToolCall, UserMessage
from perdure.models.base import Request, Response
from perdure.store.content import all_messages, content_id


class ModelTurn:
    def __init__(self, step: Step, notes: list[UserMessage]) -> None:
        """Bring the conversation up to date, and make that the step's checkpoint."""
        apply_outcomes(step)
        step.append(*(UserMessage(text=text) for text in step.input.messages))
        append_files(step, step.input.attached)
        step.append(*notes)
        self.step, level = step, step.stack[-1]
        self.subtask: Subtask[Any, Any] = step.stack.top(Subtask)
        self.agent = level.agent
        self.progress = step.state.progress or Progress(node=step.node)
        self.input = read(step.work, self.subtask.input, level.frame.input, f"input of {step.node}")
        self.head = step.state.head
        step.set_checkpoint(step.node, step.state)
        count_step(step)
        own = offered(step, self.subtask.tools())
        self.tools = by_name([*own.values(), *handoffs.handoff_tools(step)], step.node)
        self.instructions = self._instructions()
        log_instructions(step, self.subtask, self.instructions)
        self.models = self.subtask.models or self.agent.models
        self.model = self.models[min(self.progress.model, len(self.models) - 1)]
        self.request = self.build_request()
        step.record_start = partial(record_progress, step, 0, self.head)

    def _instructions(self) -> str:
        given = self.subtask.instructions or self.agent.instructions
        text = given if isinstance(given, str) else self.step.resolve(given(self.step.ctx, {}))
        if not isinstance(text, str):
            raise Pause(f"The instructions of {self.step.node} must be a string, not {type(text).__name__}.")
        return text

    def build_request(self) -> Request:
        step, subtask, head = self.step, self.subtask, self.step.state.head or ""
        self.view = step.host.views.at(head, step.work.chain(head), self.agent.memory)
        self.messages = self.view.messages
        specs = [tool.spec for tool in self.tools.values()]
        specs += [READ_RESULT] if has_excerpts(self.messages) else []
        specs += [subtask.answer.finish] if subtask.ends_with_finish else []
        is_shared = handoffs.is_shared(step)
        if is_shared and not specs and any(message.role == "tool" for message in self.messages):
            specs = [READ_RESULT]  # some providers refuse results in a request that has no tools
        present = reworded if is_shared else retold
        is_text = subtask.ends_with_finish or subtask.output.annotation is str
        return Request(
            instructions=self.instructions,
            messages=present(self.messages, {spec.name for spec in specs}, self.agent.retell),
            tools=specs,
            must_call=subtask.ends_with_finish,
            schema=None if is_text else subtask.answer.schema,
            params=subtask.params or self.agent.params,
            writes=[name for name, tool in self.tools.items() if isinstance(tool, WriteTool | AgentTool)],
            recipes=self.agent.recipes,
        )

    async def compress(self, method: Compression) -> Request:
        await compress(self.step, method, self.model)
        return await self.step.decide(self.build_request)

    def apply_reply(self, response: Response) -> NextActions:
        """Validate the reply, add it to the conversation, and make an action of each call that may run."""
        step, message = self.step, self._with_unique_ids(response.message)
        response = response.model_copy(update={"message": message})
        step.update(storage=step.put_storage())
        is_paging = any(call.name == READ_RESULT.name for call in message.calls)
        history = all_messages(step.work.chain(self.head)) if is_paging else self.view.latest
        calls, capped = Counter(self.progress.calls), self.request.params.max_tokens is not None
        validator = ReplyValidator(self.subtask, self.tools, self.input, step.ctx, history, calls, capped)
        reply = validator.validate(response)
        if reply.accepted and isinstance(tool := reply.accepted[0].tool, HandoffTool):
            step.append(message)
            handoffs.hand_off(step, reply.accepted[0].call, tool)
            return NextActions(state=step.state, text=step.events.preview(message.text))
        # Before the reply joins the conversation, which a branch would inherit with its call unanswered.
        actions = tuple(self._action(each, step.later(n)) for n, each in enumerate(reply.accepted, 1))
        step.append(*([message] if message.text or message.calls else []), *reply.feedback)
        for result in reply.feedback:
            if getattr(result, "is_error", True) and not step.events.withholds:
                step.events.report("note", result.text)
        self._update_progress(reply, response, calls)
        return NextActions(state=step.state, actions=actions, text=step.events.preview(message.text))

    def _with_unique_ids(self, message: AssistantMessage) -> AssistantMessage:
        """Real models repeat call ids, or send none."""
        calls: dict[str, ToolCall] = {}
        for index, call in enumerate(message.calls):
            is_new = call.id not in calls and call.id not in self.view.call_ids
            is_usable = is_new and 0 < len(call.id) <= 64 and call.id.isascii()
            id = call.id if is_usable else content_id(self.step.run.uuid, self.step.id, str(index))[:9]
            calls[id] = call.model_copy(update={"id": id, "name": portable_name(call.name)})
        return message.model_copy(update={"calls": tuple(calls.values())})

    def _update_progress(self, reply: ValidatedReply, response: Response, calls: Counter[str]) -> None:
        """End the subtask, or note how far it has come."""
        step, subtask = self.step, self.subtask
        if reply.done:
            ref = write(step.work, subtask.output, reply.done.output, f"output of {subtask.name}")
            return step.update(progress=None, result=Outcome(ref=ref))
        fault = f"it refused: {response.message.text}" if response.stop == "refusal" else reply.fault
        model, strikes = self.progress.model, self.progress.strikes + 1 if fault else 0
        if strikes > subtask.patience or response.stop == "refusal":
            model, strikes = model + 1, 0
            if model >= len(self.models):
                cause = "its reply is withheld" if step.events.withholds else fault
                return step.update(
                    progress=None, result=step.failure(f"The model could not finish {subtask.name}: {cause}")
                )
            step.events.report("note", f"{subtask.name} moves on to its next model.")
        counted = {name: calls[name] for name in (*subtask.requires, *subtask.max_calls)}
        fields: dict[str, Any] = {"model": model, "strikes": strikes, "calls": counted}
        return step.update(progress=Progress(node=subtask.name, **{k: v for k, v in fields.items() if v}))

    def _action(self, accepted: Accepted, id: str) -> Action:
        step, tool, arguments = self.step, accepted.tool, accepted.arguments
        if isinstance(tool, Tool):
            action = tool_action(step, id, tool, arguments)
        elif isinstance(tool, AskUser):
            asked = question(step, id, str(arguments["question"]), tool.timeout)
            action = Action(kind="ask", step=id, name=tool.name, question=asked)
        elif isinstance(tool, AgentTool):
            log_call(step, tool, arguments, by_model=True)
            action = self._delegate(tool.node, arguments["input"], id)
        else:
            raise Pause(f"{tool.name} is a kind of tool that Perdure cannot run.")
        return action.model_copy(update={"call": accepted.call.id})

    def _delegate(self, agent: Fanout[Any, Any], input: JsonValue, id: str) -> Action:
        step = self.step
        stack = step.stack.entering(agent, step.work.put(input), agent.name, step.stack[-1].frame.visit)
        (visit,) = agent.split(agent.input.load(input))
        return branch(step, stack, agent, visit, id)
