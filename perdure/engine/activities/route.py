"""The local activity `route`: ask the strategies what is next, until there is something to do.

Where a text must pass a middleware's `check_text`, the same code runs as the ordinary activity `screen`.
"""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from perdure.agents.agent import called_agent
from perdure.agents.arguments import BadArguments
from perdure.agents.basic_nodes import Ask, CodeNode, Sleep, ToolNode, WaitFor
from perdure.agents.middleware import Middleware
from perdure.agents.strategy import Done, Fanout, Strategy, Visit
from perdure.agents.subtasks import Subtask
from perdure.agents.tools import seconds
from perdure.engine.activities import branches, handoffs
from perdure.engine.activities.actions import (
    SUMMARY,
    count_step,
    halted,
    question,
    save_decision,
    screen_questions,
    tool_action,
)
from perdure.engine.activities.approvals import withdraw_approvals
from perdure.engine.activities.origins import log_input, log_node_end, log_task
from perdure.engine.activities.outcomes import apply_outcomes, outcome_text
from perdure.engine.activities.screening import NeedsScreening, screen, screen_replies
from perdure.engine.activities.write import pause_if_unsettled
from perdure.engine.payloads import Action, NextActions, Outcome, Progress
from perdure.engine.runtime.stack import Stack, read, write
from perdure.engine.runtime.step import Step
from perdure.errors import Fail, Halt, Pause
from perdure.messages import UserMessage

HOPS = 1000


async def route(step: Step) -> NextActions:
    await step.load()
    if any(outcome.failed for outcome in step.input.outcomes):  # a branch that fails stops the others
        await step.save(partial(withdraw_approvals, step))
    try:
        own, notes = _own_middleware(step), await screen_replies(step)
        if step.state.opening:
            notes += await _open(step, own)
        notes += await handoffs.take_over(step, own)
        own = (*own, *handoffs.specialists_middleware(step))
        decision = await step.decide(lambda: Router(step, notes).next_actions())
        if decision.end and not decision.end.failed:
            await screen(step, "output", [step.text_of(decision.end.ref)], own)
        await screen_questions(step, *(action.question for action in decision.actions))
    except NeedsScreening:
        return NextActions(state=step.input.state, needs_screening=True)
    except Halt as halt:
        decision = halted(step, halt)
    return await save_decision(step, decision)


def _own_middleware(step: Step) -> Sequence[Middleware]:
    """What screens this workflow's input and output: an agent's ends are screened, a branch's are not."""
    stack, base = step.stack, step.state.base
    if not base:
        return (*step.host.app.middleware, *stack[0].agent.middleware)
    return agent.middleware if (agent := called_agent(stack[base - 1].node)) else ()


async def _open(step: Step, middleware: Sequence[Middleware]) -> list[UserMessage]:
    step.update(opening=False)
    if not step.is_branch:
        step.events.report("run_started", name=step.run.agent)
        await step.decide(lambda: log_input(step))
    input, base = step.text_of(step.stack[-1].frame.input), step.state.base
    notes = await screen(step, "input", [input], middleware)
    step.events.report(
        "node_started", input, data={"within": step.stack[base - 1].frame.visit if base else None}
    )
    return notes


class Router:
    """Walks down into nodes and back up with their outcomes."""

    def __init__(self, step: Step, notes: list[UserMessage]) -> None:
        self.step = step
        apply_outcomes(step)
        step.append(*notes)

    def next_actions(self) -> NextActions:
        step = self.step
        now = self.ended()
        for _ in range(HOPS):
            if isinstance(now, NextActions):
                return now
            try:
                now = self.enter() if now is None else self.leave(now)
            except Fail as failure:
                now = step.failure(str(failure))
        raise Halt(f"The strategy passed {HOPS} nodes around {step.node} without taking a step.")

    def ended(self) -> NextActions | Outcome | None:
        """The outcome of the innermost node, if the last actions ended it."""
        step = self.step
        outcomes, result = step.input.outcomes, step.state.result
        step.update(progress=None, result=None)
        if result or not outcomes:
            return result
        if failed := next((outcome for outcome in outcomes if outcome.failed), None):
            return failed
        if isinstance(step.stack[-1].node, Fanout):
            return branches.join(step, outcomes)
        outcome = outcomes[0]
        if outcome.kind in ("timeout", "declined"):
            return step.failure(f"{step.node}: {outcome_text(step, outcome)}")
        step.update(head=outcome.head or step.state.head)
        return Outcome(ref=step.work.put(outcome.text)) if outcome.kind == "answer" else outcome

    def enter(self) -> NextActions | Outcome | None:
        step = self.step
        level = step.stack[-1]
        node = level.node
        if node.withholds and not step.events.withholds:
            raise Pause(
                f"{node.name} screens text, but {step.run.agent} was not known to use it, so its text has "
                "been shown unscreened. List the node in @strategy(uses=[...]), then resume."
            )
        input = read(step.work, node.input, level.frame.input, f"input of {node.name}")
        if isinstance(node, Strategy):
            return self.follow(node.begin(input, step.records))
        step.update(place=step.stack.save(step.work))
        step.set_checkpoint(node.name, step.state)
        id = step.later(1)
        match node:
            case Subtask():
                if not handoffs.has_task_already(step):
                    step.append(task := node.task(step.ctx, input, step.resolve))
                    log_task(step, node, input, task)
                step.update(progress=Progress(node=node.name))
                return NextActions(state=step.state)
            case Fanout():
                return branches.join(step, ())
            case CodeNode():
                count_step(step)
                text = step.events.preview(step.text_of(level.frame.input), SUMMARY)
                action = Action(kind="node", step=id, name=node.name, text=text, seconds=node.timeout)
            case ToolNode():
                try:
                    arguments = node.arguments(input)
                except BadArguments as error:
                    raise Pause(f"The arguments for {node.name} are wrong: {error}.") from None
                count_step(step)
                action = tool_action(step, id, node.tool, arguments)
            case Ask():
                action = Action(
                    kind="ask", step=id, name=node.name, question=question(step, id, input, node.timeout)
                )
            case Sleep():
                length = input if isinstance(input, float) else input.total_seconds()
                action = Action(kind="sleep", step=id, name=node.name, seconds=seconds(max(length, 0.001)))
                lasts = str(timedelta(seconds=round(action.seconds)))
                step.events.report("sleeping", lasts, data={"seconds": action.seconds})
            case WaitFor():
                action = Action(kind="signal", step=id, name=node.signal.__name__, seconds=node.timeout or 0)
            case _:
                raise Pause(f"{node.name} is a kind of node that Perdure cannot run.")
        return NextActions(state=step.state, actions=(action,))

    def leave(self, outcome: Outcome) -> NextActions | Outcome | None:
        step = self.step
        inner = step.stack[-1]
        text = outcome_text(step, outcome)
        log_node_end(step, inner.node, outcome)
        within = step.stack[-2].frame.visit if len(step.stack) > 1 else None
        since = inner.frame.since or step.run.created_at
        step.events.report("node_ended", text, since=since, data={"within": within, "failed": outcome.failed})
        if step.label and not step.checkpoint:  # in case no other checkpoint follows
            step.set_checkpoint(inner.node.name, step.state.model_copy(update={"result": outcome}))
        if len(step.stack) == step.state.base + 1:
            shown = outcome.text if outcome.failed else step.events.preview(text)
            carried = {"text": shown, "storage": step.state.storage, "head": step.state.head}
            return NextActions(state=step.state, end=outcome.model_copy(update=carried))
        step.stack = Stack(step.stack[:-1])
        outer, position = step.stack.top(Strategy), step.stack[-1].frame.position or ""  # type: ignore[type-abstract]
        if outcome.kind == "halt":
            return outcome
        if outcome.failed:
            rescued = outer.rescue(position, Fail(text), step.records)
            pause_if_unsettled(step)
            return self.follow(rescued)
        output = read(step.work, inner.node.output, outcome.ref, f"output of {inner.node.name}")
        return self.follow(outer.proceed(position, output, step.records))

    def follow(self, decision: Visit | Done) -> Outcome | None:
        step = self.step
        if isinstance(decision, Done):
            node = step.stack[-1].node
            return Outcome(ref=write(step.work, node.output, decision.output, f"output of {node.name}"))
        node = decision.node
        input = write(step.work, node.input, decision.input, f"input of {node.name}")
        outer = step.stack[-1].frame.visit
        step.stack = step.stack.entering(node, input, decision.position, step.new_visit())
        step.events.report("node_started", step.text_of(input), data={"within": outer})
        return None
