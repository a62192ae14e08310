"""Checking a model's call against the origins of its conversation: `Grounded` parameters, then `Guard`."""

from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

from pydantic import JsonValue

from perdure.agents.agent import Agent
from perdure.agents.approval import Approval
from perdure.agents.marks import Leaf, Mark, has_mark, leaves
from perdure.agents.subtasks import Subtask
from perdure.agents.tools import BaseTool, Tool
from perdure.engine.activities.origins import chosen, log_origin
from perdure.engine.activities.tool_arguments import as_call
from perdure.engine.runtime.step import Step
from perdure.errors import ToolError
from perdure.middleware.guard import Guard
from perdure.origins import words
from perdure.origins.index import Finding, Index
from perdure.origins.indexing import Indexer, input_source, result_source
from perdure.text import preview
from perdure.threads import in_thread

VALUES = 1000  # that one call may need checked
SHOWN = 200  # characters of a value in a question


class Ungrounded(ToolError):
    """It quotes the model's own value, so unlike other errors it is not logged as untrusted text."""


class GroundedValue(NamedTuple):
    """A value that must be grounded. A link has several readings, by where it is taken to end."""

    what: str
    readings: list[Leaf]


def is_checked(step: Step, tool: Tool[..., Any]) -> bool:
    """Whether a call of this tool, from where the run is now, needs `check_origins`."""
    if not (isinstance(step.stack[-1].node, Subtask) or tool.relays_model):
        return False
    return tool.has_grounded or _is_guarded(step, tool)


async def check_origins(
    step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue], edited: Collection[str] = ()
) -> list[Approval]:
    """The approvals that a call needs. Raises `Ungrounded`. An approver has typed the `edited` arguments."""
    if not is_checked(step, tool):
        return []
    grounded: list[GroundedValue] = []
    if tool.has_grounded:
        grounded = await step.decide(lambda: list(_grounded_values(tool, arguments, edited)))
    if len(grounded) > VALUES:
        raise Ungrounded(f"Not run: a call may have {VALUES:,} values and links to check. Make several.")
    while (index := await in_thread(partial(_updated, step))) is None:
        log_origin(step, "start")  # an earlier release began this run
        await step.save()
    reasons = await in_thread(partial(_reasons, step, tool, index, grounded))
    return [Approval(reason=" ".join(reasons))] if reasons else []


async def keep_index_current(step: Step) -> None:
    """Each turn indexes its own entries, so that no check has a backlog. Other agents index nothing."""
    if _guards(step) or _has_grounded(step.stack[0].agent):
        await in_thread(partial(_updated, step))


def _reasons(step: Step, tool: Tool[..., Any], index: Index, grounded: list[GroundedValue]) -> list[str]:
    reasons, missing = [], []
    for what, readings in grounded:
        findings = [_look_up(step, index, reading) for reading in readings]
        if any(finding.is_trusted for finding in findings):
            continue
        named = f'{what} "{preview(readings[0].text, SHOWN)}"'
        if source := next(filter(None, (finding.source for finding in findings)), None):
            reasons.append(f"The {named} comes only from untrusted text: {source}.")
        else:
            missing.append(named)
    if missing:
        raise Ungrounded(
            f"Not run: the {' and the '.join(missing[:5])} did not come from the user or from a trusted "
            "field of a tool's result. Look it up or ask the user, and copy it exactly."
        )
    if _is_guarded(step, tool) and (source := index.exposure()):
        reasons.append(f"The model has read untrusted text: {source}.")
    return list(dict.fromkeys(reasons))


def _look_up(step: Step, index: Index, value: Leaf) -> Finding:
    """A deploy may have changed the instructions since they were logged."""
    subtask = step.stack.top(Subtask)
    instructions = subtask.instructions or step.stack[-1].agent.instructions
    if isinstance(instructions, str) and words.is_in(value, instructions):
        return Finding(is_trusted=True)
    return index.look_up(value)


def _grounded_values(
    tool: Tool[..., Any], arguments: dict[str, JsonValue], edited: Collection[str]
) -> Iterator[GroundedValue]:
    values = as_call(tool, arguments).arguments
    for name, _ in chosen(tool, arguments):
        if name in edited:
            continue
        for leaf in dict.fromkeys(leaves(values.get(name), tool.hints.get(name), Mark.GROUNDED)):
            if leaf.is_marked:
                yield GroundedValue(name, [leaf])
            else:
                yield from (
                    GroundedValue("link", [Leaf(each, True) for each in link])
                    for link in words.links(leaf.text)
                )


def _guards(step: Step) -> list[Guard]:
    declared = (
        *step.host.app.middleware,
        *(each for agent in step.stack.agents for each in agent.middleware),
    )
    return [each for each in declared if isinstance(each, Guard)]


def _is_guarded(step: Step, tool: Tool[..., Any]) -> bool:
    return any(guard.covers(tool) for guard in _guards(step))


def _updated(step: Step) -> Index | None:
    return Indexer(step.store, step.run, partial(_is_marked_now, step)).updated()


def _is_marked_now(step: Step, source: str) -> bool:
    """Tools are known by name, so the nearest of that name counts."""
    agents = (*reversed(step.stack.agents), *step.host.app.agents.values())
    known = (_sources(agent) for agent in agents)
    here = _tool_sources(step.stack[-1].node.declared_tools().values())
    return here.get(source, next((each[source] for each in known if source in each), False))


@lru_cache(maxsize=256)
def _sources(agent: Agent[Any, Any]) -> dict[str, bool]:
    """Whether each of an agent's sources has an `Untrusted` mark."""
    input = {input_source(agent.name): has_mark(agent.strategy.input.annotation, Mark.UNTRUSTED)}
    return input | _tool_sources(_tools(agent))


def _tool_sources(tools: Iterable[BaseTool]) -> dict[str, bool]:
    return {result_source(tool.name): tool.has_untrusted for tool in tools if isinstance(tool, Tool)}


@lru_cache(maxsize=256)
def _has_grounded(agent: Agent[Any, Any]) -> bool:
    return any(isinstance(node, Subtask) and node.has_grounded for node in agent.strategy.walk())


def _tools(agent: Agent[Any, Any]) -> list[BaseTool]:
    return [tool for node in agent.strategy.walk() for tool in node.declared_tools().values()]
