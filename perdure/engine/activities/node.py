"""The activity `node:NAME`: one code node."""

from typing import Any

from perdure.agents.basic_nodes import CodeNode
from perdure.engine.activities.compression import compress
from perdure.engine.activities.model_chain import budget_limit
from perdure.engine.payloads import Outcome
from perdure.engine.runtime.retries import with_retries
from perdure.engine.runtime.stack import read, write
from perdure.engine.runtime.step import Step
from perdure.errors import Fail, Halt


async def run_node(step: Step) -> Outcome:
    await step.load()
    node, level, ctx = step.stack.top(CodeNode), step.stack[-1], step.ctx
    input = await step.decide(lambda: read(step.work, node.input, level.frame.input, f"input of {node.name}"))

    async def work() -> Any:
        output = await step.host.run_user_code(lambda: node.invoke(ctx, input))
        if ctx.compression:
            await compress(step, ctx.compression, level.agent.models[0])
        return output

    try:
        output = await with_retries(step, node.name, work, node.timeout, node.retries)
        if step.work.charges:  # the node may have caught the budget's own error
            await budget_limit(step).check()
        ref = await step.decide(lambda: write(step.work, node.output, output, f"output of {node.name}"))
        text = step.events.preview(step.text_of(ref))
        outcome = Outcome(
            ref=ref, text=text, storage=step.put_storage(), label=ctx.label, head=step.state.head
        )
    except (Fail, Halt) as failure:
        outcome = step.failure(str(failure), halt=isinstance(failure, Halt))
    await step.save()
    return outcome
