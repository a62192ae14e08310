"""Goal-oriented action planning: search for the cheapest plan, take its first action, and search again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, overload

from pydantic import BaseModel, Field

from perdure.agents.nodes import Node
from perdure.agents.strategy import Done, Visit
from perdure.agents.strategy_store import StrategyStore
from perdure.errors import DefinitionError, Fail
from perdure.messages import Frozen
from perdure.strategies.parts import distinct
from perdure.strategies.search import Conditions, Goal, NoPlan, Transition, cheapest_plan
from perdure.strategies.stateful import Stateful, dump

S = TypeVar("S", bound=BaseModel)
In = TypeVar("In")
Out = TypeVar("Out")


@dataclass(frozen=True)
class GoalAction(Generic[S]):
    node: Node[Any, Any]
    move: Transition[S]
    input: Callable[[S], Any]
    update: Callable[[S, Any], S]
    attempts: int
    optional: bool


class PlannerState(Frozen, Generic[S]):
    state: S
    idle: dict[str, int] = Field(default_factory=dict)  # how often each action has changed nothing
    dropped: dict[str, str] = Field(default_factory=dict)  # the actions that plans go without, and why


class GoalPlanner(Stateful[S, S, PlannerState[S]]):
    """A node from a state to a state that meets a goal. No model plans."""

    def __init__(self, name: str, *, state: type[S], max_states: int = 10_000) -> None:
        if not (isinstance(state, type) and issubclass(state, BaseModel)):
            raise DefinitionError(f"{name}: its state must be a pydantic model.")
        super().__init__(name, state, state, PlannerState.__class_getitem__(state))
        self._max_states = max_states
        self._actions: dict[str, GoalAction[S]] = {}
        self._goals: list[Goal[S]] = []

    @overload
    def action(
        self,
        node: Node[S, S],
        *,
        needs: Conditions[S] = ...,
        expect: Mapping[str, Any] | Callable[[S], S],
        cost: float | Callable[[S], float] = ...,
        attempts: int = ...,
        optional: bool = ...,
    ) -> None: ...
    @overload
    def action(
        self,
        node: Node[In, Out],
        *,
        needs: Conditions[S] = ...,
        expect: Mapping[str, Any] | Callable[[S], S],
        cost: float | Callable[[S], float] = ...,
        input: Callable[[S], In] = ...,
        update: Callable[[S, Out], S],
        attempts: int = ...,
        optional: bool = ...,
    ) -> None: ...
    def action(
        self,
        node: Node[Any, Any],
        *,
        needs: Conditions[S] | None = None,
        expect: Mapping[str, Any] | Callable[[S], S],
        cost: float | Callable[[S], float] = 1,
        input: Callable[[S], Any] = lambda state: state,
        update: Callable[[S, Any], S] = lambda state, output: output,
        attempts: int = 3,
        optional: bool = False,
    ) -> None:
        """Add a node that plans may use.

        Args:
            needs: What must hold first, each under the words that a failure will quote.
            expect: The fields that it should set, or the state that it should lead to. Only plans use this.
            input: The node's input, if that is not the state.
            update: The real state afterwards, if that is not the node's output.
            attempts: How often it may leave the state as it was, before plans go without it.
            optional: If it fails, plans go without it. Otherwise the planner fails.
        """
        distinct([*self.parts(), node], self.name)
        if node.name in self._actions:
            raise DefinitionError(f'{self.name} already has the action {node.name}. Use .named("...").')
        move = Transition(
            node.name,
            self._conditions({} if needs is None else needs),
            expect if callable(expect) else self._setter(expect, node.name),
            cost if callable(cost) else lambda state: cost,
        )
        self._actions[node.name] = GoalAction(node, move, input, update, attempts, optional)

    def goal(self, conditions: Conditions[S], *, estimate: Callable[[S], float] = lambda state: 0) -> None:
        """Add a goal. Of several, the planner works toward the first that it can reach.

        Args:
            estimate: The cost that is left, to speed the search. Plans are cheapest if it never overstates.
        """
        self._goals.append(Goal(self._conditions(conditions), estimate))

    def plan(self, state: S) -> list[str]:
        """The names of the actions that a run would now expect to take. Raises `Fail` if there is no way."""
        return self._plan(PlannerState(state=state))

    def validate(self) -> None:
        if not self._goals or not self._actions:
            raise DefinitionError(f"{self.name} needs a goal and an action. Add .goal(...) and .action(...).")

    def parts(self) -> Iterable[Node[Any, Any]]:
        return [action.node for action in self._actions.values()]

    def begin(self, input: Any, store: StrategyStore) -> Visit | Done:
        return self._next(PlannerState(state=input), store)

    def proceed(self, position: str, output: Any, store: StrategyStore) -> Visit | Done:
        name, before = self.recall(position, store)
        action, idle, dropped = self._actions[name], dict(before.idle), dict(before.dropped)
        updated = action.update(before.state.model_copy(deep=True), output)
        state = self.input.load(dump(self.input, updated, f"state after {name}"))
        if state == before.state:
            idle[name] = idle.get(name, 0) + 1
            if idle[name] >= action.attempts:
                dropped[name] = "changed nothing"
        return self._next(PlannerState(state=state, idle=idle, dropped=dropped), store)

    def rescue(self, position: str, failure: Fail, store: StrategyStore) -> Visit | Done:
        name, before = self.recall(position, store)
        if not self._actions[name].optional:
            raise failure
        dropped = before.dropped | {name: f"failed ({str(failure).rstrip('.')})"}
        return self._next(before.model_copy(update={"dropped": dropped}), store)

    def _next(self, now: PlannerState[S], store: StrategyStore) -> Visit | Done:
        plan = self._plan(now)
        if not plan:
            return Done(now.state)
        store.ctx.note(f"Plan: {' > '.join(plan)}")
        action = self._actions[plan[0]]
        return self.visit(action.node, action.input(now.state), now, store)

    def _plan(self, now: PlannerState[S]) -> list[str]:
        moves = [action.move for name, action in self._actions.items() if name not in now.dropped]
        problems = []
        for goal in self._goals:
            try:
                return cheapest_plan(now.state, moves, goal, self._max_states)
            except NoPlan as problem:
                problems.append(str(problem))
        problems += [f"{name} {why}." for name, why in now.dropped.items()]
        raise Fail(f"{self.name} has no plan. {' '.join(dict.fromkeys(problems))}")

    def _conditions(self, conditions: Conditions[S]) -> Conditions[S]:
        if not isinstance(conditions, Mapping) or not all(map(callable, conditions.values())):
            raise DefinitionError(f'{self.name}: conditions look like {{"it is paid": lambda s: s.paid}}.')
        return conditions

    def _setter(self, fields: Mapping[str, Any], action: str) -> Callable[[S], S]:
        if unknown := fields.keys() - self.input.annotation.model_fields.keys():
            names = ", ".join(sorted(unknown))
            raise DefinitionError(f"{self.name}: {action} expects to set {names}, which {self.input} lacks.")
        return lambda state: state.model_copy(update=fields)
