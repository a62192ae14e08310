"""Opening branches, and joining their outputs."""

from collections.abc import Sequence

from perdure.agents.strategy import Fanout, Visit
from perdure.engine.activities.stack import Stack, read, write
from perdure.engine.activities.step import Step
from perdure.engine.activities.trouble import Halt
from perdure.engine.activities.turns import SUMMARY
from perdure.engine.data import Action, Move, Outcome, State

BRANCHES = 10_000
BATCH = 200  # the root can continue-as-new between batches, which keeps its history short


def join(step: Step, outcomes: Sequence[Outcome]) -> Move | Outcome:
    """Note the outputs of a `Fanout`'s last batch. Then open the next, or merge them all."""
    fanout, frame = step.stack.top(Fanout), step.stack[-1].frame  # type: ignore[type-abstract]
    input = read(step.draft, fanout.input, frame.input, f"input of {fanout.name}")
    visits = fanout.split(input)
    if len(visits) > BRANCHES:
        raise Halt(f"{fanout.name} has {len(visits):,} branches, past the limit of {BRANCHES:,}.")
    position = step.write([outcome.ref for outcome in outcomes], frame.position)
    refs = [ref for link in reversed(list(step.draft.chain(position))) for ref in link.value.data]
    if fanout.adopts_conversation and outcomes:
        step.update(head=outcomes[-1].head)
    if batch := visits[len(refs) : len(refs) + BATCH]:
        actions = [branch(step, step.stack, fanout, visit, step.later(n)) for n, visit in enumerate(batch, 1)]
        step.update(place=step.stack.at(position).save(step.draft))
        return Move(state=step.state, actions=tuple(actions), at_once=fanout.limit)
    outputs = [
        read(step.draft, visit.node.output, ref, f"output of {visit.node.name}")
        for visit, ref in zip(visits, refs, strict=True)
    ]
    return Outcome(
        ref=write(step.draft, fanout.output, fanout.merge(input, outputs), f"output of {fanout.name}")
    )


def branch(step: Step, stack: Stack, fanout: Fanout[object, object], visit: Visit, id: str) -> Action:
    """The action that runs `visit` in a child workflow. The top of `stack` is `fanout`."""
    input = write(step.draft, visit.node.input, visit.input, f"input of {visit.node.name}")
    inner = stack.entering(visit.node, input, visit.position, step.new_visit())
    agents = inner.agents
    if len(agents) - 1 > agents[0].max_depth:
        chain = " > ".join(agent.name for agent in agents)
        raise Halt(f"Agents went past max_depth ({agents[0].max_depth}): {chain}.")
    state = State(
        place=inner.save(step.draft),
        base=len(stack),
        head=step.state.head if fanout.inherits_conversation else None,
        storage=step.state.storage,
        opening=True,
    )
    text = step.preview(step.text_of(input), SUMMARY)
    return Action(kind="branch", step=id, name=(fanout.agent or visit.node).name, text=text, state=state)
