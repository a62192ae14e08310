"""A model writes a plan, and revises what is left of it after each step."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar, overload

from pydantic import Field

from perdure.agents.nodes import Node
from perdure.agents.options import known_options
from perdure.agents.strategy import Done, Visit
from perdure.agents.strategy_store import StrategyStore
from perdure.agents.subtasks import Models, Options, Subtask, Verdict
from perdure.agents.tools import Tools
from perdure.errors import DefinitionError, Fail
from perdure.messages import Frozen
from perdure.strategies.parts import distinct, tools_of
from perdure.strategies.stateful import Stateful
from perdure.text import preview

Out = TypeVar("Out")

NOTED = 120  # characters of each step in `show`


class StepResult(Frozen):
    step: str
    result: str


class Plan(Frozen):
    goal: str
    done: tuple[StepResult, ...] = ()
    steps: tuple[str, ...] = ()  # those that are left

    def __str__(self) -> str:
        done = (f"[x] {each.step} -> {each.result}" for each in self.done)
        return "\n".join([f"Goal: {self.goal}", *done, *(f"[ ] {step}" for step in self.steps)])


class Remaining(Frozen):
    steps: list[str] = Field(description="The steps still to take, in order. Empty if the goal is reached.")


class Work(Frozen):
    plan: Plan
    objections: tuple[str, ...] = ()  # the critic's, since it last accepted a plan


class Planner(Stateful[str, Out, Work]):
    """A node from a goal in words to an answer.

    Args:
        tools: For carrying out steps.
        execute: In place of `tools`, a node that carries out `plan.steps[0]` and says what came of it.
        critic: Sees each new or changed plan before any of it is carried out.
        max_objections: How many plans in a row the critic may reject before the planner fails.
        reasoner: The model for the planning, if that is not `model`.
    """

    @overload
    def __init__(
        self: Planner[str],
        name: str,
        *,
        tools: Tools = ...,
        execute: Node[Plan, str] | None = ...,
        critic: Node[Plan, Verdict[Plan]] | None = ...,
        max_objections: int = ...,
        model: Models = ...,
        reasoner: Models = ...,
    ) -> None: ...
    @overload
    def __init__(
        self,
        name: str,
        *,
        output: type[Out],
        tools: Tools = ...,
        execute: Node[Plan, str] | None = ...,
        critic: Node[Plan, Verdict[Plan]] | None = ...,
        max_objections: int = ...,
        model: Models = ...,
        reasoner: Models = ...,
    ) -> None: ...
    @known_options
    def __init__(
        self,
        name: str,
        *,
        output: Any = str,
        tools: Tools = (),
        execute: Node[Plan, str] | None = None,
        critic: Node[Plan, Verdict[Plan]] | None = None,
        max_objections: int = 3,
        model: Models = (),
        reasoner: Models = (),
    ) -> None:
        super().__init__(name, str, output, Work)
        if tools and execute:
            raise DefinitionError(f"{name} has a node that executes, so its tools belong on that node.")
        self._plan = Subtask[Work, Remaining](
            self._planning, Remaining, Options("plan", model=reasoner or model)
        )
        self._execute = execute or Subtask(_execute, str, Options("execute", tools=tools, model=model))
        self._answer = Subtask[Plan, Out](_answer, output, Options("answer", model=model))
        self._critic = critic
        self._max_objections = max_objections
        self._parts = distinct(filter(None, [self._plan, self._critic, self._execute, self._answer]), name)

    def parts(self) -> Iterable[Node[Any, Any]]:
        return self._parts

    def begin(self, input: Any, store: StrategyStore) -> Visit | Done:
        return self._replan(Work(plan=Plan(goal=input)), store)

    def proceed(self, position: str, output: Any, store: StrategyStore) -> Visit | Done:
        name, work = self.recall(position, store)
        plan = work.plan
        if name == self._answer.name:
            return Done(output)
        if name == self._execute.name:
            done = (*plan.done, StepResult(step=plan.steps[0], result=output))
            return self._replan(Work(plan=Plan(goal=plan.goal, done=done, steps=plan.steps[1:])), store)
        if name == self._plan.name:
            return self._review(work, plan.model_copy(update={"steps": tuple(output.steps)}), store)
        if output.successful:
            return self._follow(plan, store)
        if len(work.objections) + 1 >= self._max_objections:
            raise Fail(f"{self.name} found no plan that {name} accepts: {output.feedback}")
        return self._replan(Work(plan=plan, objections=(*work.objections, output.feedback)), store)

    def _replan(self, work: Work, store: StrategyStore) -> Visit:
        return self.visit(self._plan, work, work, store)

    def _review(self, before: Work, plan: Plan, store: StrategyStore) -> Visit:
        done = [f"[x] {preview(each.step, NOTED)}" for each in plan.done[-3:]]
        left = [f"[ ] {preview(step, NOTED)}" for step in plan.steps]
        store.ctx.note("\n".join([f"Plan ({len(plan.done)} done, {len(left)} left):", *done, *left]))
        was_accepted = plan == before.plan and plan.done and not before.objections
        if self._critic and not was_accepted:
            return self.visit(self._critic, plan, Work(plan=plan, objections=before.objections), store)
        return self._follow(plan, store)

    def _follow(self, plan: Plan, store: StrategyStore) -> Visit:
        node: Node[Plan, Any] = self._execute if plan.steps else self._answer
        return self.visit(node, plan, Work(plan=plan), store)

    def _planning(self, work: Work) -> str:
        objections = "".join(f"\n\nA plan was turned down: {objection}" for objection in work.objections)
        return (
            f"{work.plan}{objections}\n\nList the steps that are still needed to reach the goal, but do not "
            f"take them. Keep the wording of any that still hold.{tools_of(self._execute)}"
        )


def _execute(plan: Plan) -> str:
    return f"{plan}\n\nCarry out this step and no other, and finish with what came of it: {plan.steps[0]}"


def _answer(plan: Plan) -> str:
    return f"{plan}\n\nThe plan has been carried out. Give the final answer."
