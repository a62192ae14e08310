"""The signals that an agent takes, and who may send them over HTTP."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

from perdure.agents.basic_nodes import WaitFor, signal_name
from perdure.agents.nodes import Node
from perdure.errors import DefinitionError

SignalRoles = Mapping[type[BaseModel], Iterable[str]]


class SignalSpec(NamedTuple):
    type: type[BaseModel]
    roles: tuple[str, ...] = ()


def signal_specs(
    agent: str, declared: SignalRoles | None, nodes: Iterable[Node[Any, Any]], inner: Iterable[SignalSpec]
) -> dict[str, SignalSpec]:
    """By name. The agent's own roles for a signal replace those that an inner agent gives it."""
    if not isinstance(declared := declared or {}, Mapping):
        raise DefinitionError(f"{agent}: signals= takes a dict, such as {{ParcelReceived: ['carrier']}}.")
    specs = [SignalSpec(node.signal) for node in nodes if isinstance(node, WaitFor)]
    specs += sorted(inner, key=lambda spec: bool(spec.roles))
    for kind, given in declared.items():
        roles = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else None
        if roles is None or not all(isinstance(role, str) and role for role in roles):
            raise DefinitionError(f"{agent}: the signal {signal_name(kind)} takes a list of roles.")
        specs.append(SignalSpec(kind, roles))
    found: dict[str, SignalSpec] = {}
    for spec in specs:
        if found.get(name := signal_name(spec.type), spec).type is not spec.type:
            raise DefinitionError(f"{agent} has two signals called {name}. Rename one of the classes.")
        found[name] = spec
    return found
