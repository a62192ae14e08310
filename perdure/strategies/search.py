"""A* over typed states."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from itertools import count
from typing import Generic, TypeVar

from pydantic import BaseModel

from perdure.errors import DefinitionError

S = TypeVar("S", bound=BaseModel)

Conditions = Mapping[str, Callable[[S], object]]
"""Tests of a state, each under words that say what it wants."""


@dataclass(frozen=True)
class Transition(Generic[S]):
    name: str
    needs: Conditions[S]
    effect: Callable[[S], S]
    cost: Callable[[S], float]


@dataclass(frozen=True)
class Goal(Generic[S]):
    conditions: Conditions[S]
    estimate: Callable[[S], float]


class NoPlan(Exception):
    """Says what is missing."""


def cheapest_plan(start: S, moves: Sequence[Transition[S]], goal: Goal[S], max_states: int) -> list[str]:
    order = count()  # breaks ties, so that every worker finds the same plan
    costs = {_key(start): 0.0}
    came_by: dict[Hashable, tuple[Hashable, str]] = {}
    frontier = [(0.0, next(order), 0.0, _key(start), start)]
    missing = list(goal.conditions)
    lacking = {move.name: list(move.needs) for move in moves}  # in the state that came nearest for each
    is_cut_short = False
    while frontier:
        _, _, cost, key, state = heapq.heappop(frontier)
        if cost > costs[key]:
            continue
        if not (unmet := _unmet(goal.conditions, state)):
            return _path(key, came_by)
        missing = min(missing, unmet, key=len)
        if is_cut_short := len(costs) > max_states:
            break
        for move in moves:
            unmet = _unmet(move.needs, state)
            lacking[move.name] = min(lacking[move.name], unmet, key=len)
            if unmet:
                continue
            after, total = _take(move, state, cost)
            if total < costs.get(reached := _key(after), float("inf")):
                costs[reached], came_by[reached] = total, (key, move.name)
                heapq.heappush(frontier, (total + goal.estimate(after), next(order), total, reached, after))
    limit = [f"The search stopped at max_states ({max_states:,})."] if is_cut_short else []
    blocked = [f"{name} needs: {', '.join(unmet)}." for name, unmet in lacking.items() if unmet]
    raise NoPlan(" ".join([*limit, f"Missing: {', '.join(missing)}.", *blocked]))


def _take(move: Transition[S], state: S, spent: float) -> tuple[S, float]:
    cost = move.cost(state)
    if not cost >= 0:
        raise DefinitionError(f"The cost of {move.name} must be zero or more, not {cost}.")
    after = move.effect(state.model_copy(deep=True))  # an effect may change the state that it is given
    if not isinstance(after, type(state)):
        raise DefinitionError(f"`expect` of {move.name} must return a {type(state).__name__}.")
    return after, spent + cost


def _unmet(conditions: Conditions[S], state: S) -> list[str]:
    return [words for words, holds in conditions.items() if not holds(state)]


def _path(key: Hashable, came_by: Mapping[Hashable, tuple[Hashable, str]]) -> list[str]:
    names = []
    while key in came_by:
        key, name = came_by[key]
        names.append(name)
    return names[::-1]


def _key(value: object) -> Hashable:
    """Equal for equal states, whatever the order of their sets and dicts."""
    match value:
        case BaseModel():
            return type(value), _key(dict(value))
        case dict():
            return frozenset((name, _key(item)) for name, item in value.items())
        case set() | frozenset():
            return frozenset(value)
        case list() | tuple():
            return tuple(map(_key, value))
        case _ if is_dataclass(value):
            return _key({field.name: getattr(value, field.name) for field in fields(value)})
    return value
