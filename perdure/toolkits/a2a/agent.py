"""A remote agent as a sub-agent, whose strategy sends the task, polls it and passes on its questions."""

import sys
from collections.abc import Collection
from functools import cached_property
from typing import Any

from perdure.agents.agent import Agent
from perdure.agents.functions import Function
from perdure.agents.nodes import Node
from perdure.agents.options import check_kinds, known_options
from perdure.agents.subtasks import AgentTool
from perdure.agents.tools import ApprovalRule, Duration, Tool, WriteTool, seconds
from perdure.errors import DefinitionError, Fail
from perdure.strategies.function import FunctionStrategy
from perdure.strategies.steps import Steps
from perdure.toolkits.a2a.connection import Connection, Headers
from perdure.toolkits.a2a.tasks import RemoteTask, Tasks

FIRST_DELAY, GROWTH, LONGEST_DELAY = 0.2, 1.3, 300.0  # seconds between polls
POLLS = 50  # in one function, since each of its steps costs a pass over the earlier ones


class RemoteAgent(Agent[str, str]):
    """An agent on an A2A server. Use it with `as_tool()` or `as_node()`; each call is one remote task."""

    @known_options
    def __init__(
        self,
        name: str,
        url: str,
        *,
        description: str = "",
        headers: Headers | None = None,
        approval: ApprovalRule = False,
        roles: Collection[str] | None = None,
        idempotent: bool = False,
        send_context: bool = True,
        trusted: bool = False,
        timeout: Duration = 120,
    ) -> None:
        """
        Args:
            url: The address under which its card is, at `/.well-known/agent-card.json`.
            headers: For every request, or a function of `ctx` that gives them.
            approval: For sending the task. A function may take `message` and `ctx`.
            idempotent: Whether the server counts a repeated message id once, as Perdure's does.
            send_context: Whether the server takes a client's context id, by which a lost task is found.
            timeout: For one request. The task itself may take any time.
        """
        check_kinds(name, url=(url, str))
        self._tasks = Tasks(Connection(name, url, headers or {}, seconds(timeout)), send_context)
        self._approval, self._idempotent, self._trusted = approval, idempotent, trusted
        strategy = self._strategy(for_model=False)
        super().__init__(name, strategy=strategy, description=description, roles=roles, max_steps=sys.maxsize)

    def as_tool(self, description: str | None = None, *, shared: bool = False) -> AgentTool:
        """If the remote task fails or is not approved, the model is told and the run goes on."""
        self._refuse_sharing(shared)
        return self._for_model.as_tool(description)

    def as_node(self, *, shared: bool = False) -> Node[str, str]:
        """The node fails if the remote task does."""
        self._refuse_sharing(shared)
        return super().as_node()

    def _refuse_sharing(self, shared: bool) -> None:
        if shared:
            raise DefinitionError(f"{self.name} is sent only its input, not the conversation. Drop shared=.")

    @cached_property
    def _for_model(self) -> Agent[str, str]:
        strategy = self._strategy(for_model=True)
        return Agent(
            self.name,
            strategy=strategy,
            description=self.description,
            roles=self.roles,
            max_steps=sys.maxsize,
        )

    def _strategy(self, *, for_model: bool) -> Node[str, str]:
        tasks, name = self._tasks, self._tasks.name
        # A call has several requests: for the card, the message, and to look for its effect.
        options: dict[str, Any] = {"timeout": 4 * tasks.connection.timeout}
        check = Tool(tasks.check, name=f"{name}__check", **options)
        options["idempotent"] = self._idempotent
        send = _Message(tasks.send, name=name, approval=self._approval, **options)
        answer = _Message(tasks.answer, name=f"{name}__answer", **options)
        for write, recover in ((send, tasks.find_task), (answer, tasks.find_answer)):
            write.recover = Function(recover)
            write.undo(tasks.cancel)
            write.preview(tasks.rehearse)
        send.relays_model = for_model
        check.trusted = send.trusted = answer.trusted = self._trusted

        async def poll(steps: Steps, waited: tuple[RemoteTask, float]) -> tuple[RemoteTask, float]:
            before, delay = waited
            for _ in range(POLLS):
                await steps.sleep(delay)
                delay = min(delay * GROWTH, LONGEST_DELAY)
                if not (task := await steps.call(check, before.id)).same_status(before):
                    return task, delay
            return before, delay

        async def ask(steps: Steps, task: RemoteTask) -> RemoteTask:
            question = f"{name} asks: {task.text}"
            while True:
                text = await steps.ask(question)
                # This waits out an outage. And the task may have moved on while the user was thinking.
                now: RemoteTask = await steps.call(check, task.id)
                if not now.asks(task.question):
                    steps.note(f"The answer was not sent, since {name} no longer asks that question.")
                    return now
                try:
                    after: RemoteTask = await steps.call(answer, task.id, task.question, text)
                except Fail as refusal:
                    question = f"{refusal}\n\n{name} asks: {task.text}"
                else:  # a server may show its question until it has read the answer
                    return after.model_copy(update={"is_answered": after.same_status(now)})

        async def run_task(steps: Steps, message: str) -> str:
            task: RemoteTask = await steps.call(send, message)
            delay = FIRST_DELAY
            while not task.has_ended:
                if task.state == "input_required" and not task.is_answered:
                    task, delay = await ask(steps, task), FIRST_DELAY
                    continue
                if task.state == "auth_required":
                    steps.note(f"{name} waits to be authorized: {task.text}")
                task, delay = await steps.run(polling, (task, delay))
            if task.state != "completed":
                raise Fail(f"The task of {name} ended as {task.state}. {task.text}".strip())
            return task.text

        async def report(steps: Steps, message: str) -> str:
            try:
                return await run_task(steps, message)
            except Fail as failure:
                return str(failure)

        polling = FunctionStrategy(poll, name=f"{name}__poll")
        strategy = FunctionStrategy(report if for_model else run_task, name=f"{name}__task")
        strategy.relays_questions = not self._trusted
        return strategy


class _Message(WriteTool[..., Any]):
    """Its undo cancels the remote task, which is too late once that has ended."""

    @property
    def can_undo(self) -> bool:
        return False
