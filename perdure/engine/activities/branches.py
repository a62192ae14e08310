"""Opening branches, and joining their outputs."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

from perdure.agents.agent import Budget, called_agent
from perdure.agents.strategy import Fanout, Visit
from perdure.engine.activities import access
from perdure.engine.activities.actions import SUMMARY
from perdure.engine.payloads import Action, NextActions, Outcome, State
from perdure.engine.runtime.stack import Stack, read, write
from perdure.engine.runtime.step import Step
from perdure.errors import CodeMismatch, Halt

BRANCHES = 10_000
NESTING = 16  # ends a function that branches into itself for ever
BATCH = 200  # the root can continue-as-new between batches, which keeps its history short


def join(step: Step, outcomes: Sequence[Outcome]) -> NextActions | Outcome:
    """Note the outputs of a `Fanout`'s last batch. Then open the next, or merge them all."""
    fanout, frame = step.stack.top(Fanout), step.stack[-1].frame  # type: ignore[type-abstract]
    input = read(step.work, fanout.input, frame.input, f"input of {fanout.name}")
    visits = list(islice(fanout.split(input), BRANCHES + 1))
    if len(visits) > BRANCHES:
        raise Halt(f"{fanout.name} has more branches than the limit of {BRANCHES:,}.")
    # A record for each batch when it opens, of its positions, and one when it ends, of its outputs.
    position = step.records.write([outcome.ref for outcome in outcomes], frame.position) if outcomes else None
    records: list[Any] = step.records.read(position) if position else []
    opened, refs = list(chain(*records[::2])), list(chain(*records[1::2]))
    if opened != [visit.position for visit in visits[: len(opened)]]:
        raise CodeMismatch(
            f"The branches of {fanout.name} have changed while they ran. "
            "Put them back in their order and resume, or roll back to before it."
        )
    if fanout.adopts_conversation and outcomes:
        step.update(head=outcomes[-1].head)
    if batch := visits[len(refs) : len(refs) + BATCH]:
        actions = [branch(step, step.stack, fanout, visit, step.later(n)) for n, visit in enumerate(batch, 1)]
        position = step.records.write([visit.position for visit in batch], position)
        step.update(place=step.stack.at(position).save(step.work))
        return NextActions(state=step.state, actions=tuple(actions), at_once=fanout.limit)
    outputs = [
        read(step.work, visit.node.output, ref, f"output of {visit.node.name}")
        for visit, ref in zip(visits, refs, strict=True)
    ]
    return Outcome(
        ref=write(step.work, fanout.output, fanout.merge(input, outputs), f"output of {fanout.name}")
    )


def branch(step: Step, stack: Stack, fanout: Fanout[object, object], visit: Visit, id: str) -> Action:
    """The action that runs `visit` in a child workflow. The top of `stack` is `fanout`."""
    input = write(step.work, visit.node.input, visit.input, f"input of {visit.node.name}")
    inner = stack.entering(visit.node, input, visit.position, step.new_visit())
    agents, called = inner.agents, called_agent(fanout)
    if len(agents) - 1 > agents[0].max_depth:
        names = " > ".join(agent.name for agent in agents)
        raise Halt(f"Agents went past max_depth ({agents[0].max_depth}): {names}.")
    if called and (reason := access.refusal(step, [called])):
        raise Halt(f"{called.name} was not called: {reason}")
    if id.count(".") >= NESTING:
        raise Halt(f"Branches and agents lie within each other over {NESTING} deep, at {fanout.name}.")
    if called and called is not agents[0] and (called.hooks or called.budget != Budget()):
        step.events.notice(f"{called.name} runs under the budget and hooks of {agents[0].name}, not its own.")
    state = State(
        place=inner.save(step.work),
        base=len(stack),
        head=step.state.head if fanout.inherits_conversation else None,
        storage=step.state.storage,
        opening=True,
        forked_at=step.state.forked_at,
    )
    text = step.events.preview(step.text_of(input), SUMMARY)
    return Action(kind="branch", step=id, name=(called or visit.node).name, text=text, state=state)
