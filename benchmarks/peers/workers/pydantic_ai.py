"""Pydantic AI on Temporal, with the shared worker settings.

- `TemporalDurability`, since the `TemporalAgent` wrapper is deprecated. Its plugin caches type adapters.
- A model object, since a model that is given by name is built again, with its client, as runs use it.
- No streaming, event handler or instrumentation, which are all extra work.
- No retries in the SDK's client, as its guide says, and no limit on requests.
- No `continue_as_new`: it takes a run past Temporal's history limit, which 100 turns do not reach.
- Not `durable=False` for the tool: that is for tools with no I/O, which run again at each replay.
"""

from pydantic_ai import Agent, Tool, UsageLimits
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow, TemporalDurability
from pydantic_ai.models.openai import OpenAIChatModel
from temporalio import workflow

from benchmarks.peers import workload
from benchmarks.peers.workers.hosting import READ, TRANSFER, host

agent = Agent(
    OpenAIChatModel(workload.MODEL),
    name="agent",
    instructions=workload.INSTRUCTIONS,
    model_settings={"max_retries": 0},
    tools=[Tool(workload.read_page), Tool(workload.transfer_money, metadata={"temporal": TRANSFER})],
    capabilities=[TemporalDurability(activity_config=READ)],
)


@workflow.defn(name="agent")
class Run(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, task: workload.Task) -> str:
        return (await agent.run(task.prompt, usage_limits=UsageLimits(request_limit=None))).output


if __name__ == "__main__":
    host(Run, plugins=[PydanticAIPlugin()])
