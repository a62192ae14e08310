"""Pydantic AI on Temporal, with the shared worker settings.

- `TemporalDurability`, since the `TemporalAgent` wrapper is deprecated. Its plugin caches type adapters.
- A model object, since a model that is given by name is built again, with its client, as runs use it.
- No event handler or instrumentation, which are extra work.
- No streaming, except with `--stream`. It then publishes only the reply's parts to a Workflow Stream.
- The SDK's own HTTP client, which allows 1,000 connections.
- No retries in the SDK's client, as its guide says, and no limit on requests.
- No `continue_as_new`: it takes a run past Temporal's history limit, which 100 turns do not reach.
- Not `durable=False` for the tool: that is for tools with no I/O, which run again at each replay.
"""

from openai import AsyncOpenAI
from pydantic_ai import Agent, PartDeltaEvent, PartStartEvent, Tool, UsageLimits
from pydantic_ai.durable_exec.temporal import (
    AgentEventStream,
    PydanticAIPlugin,
    PydanticAIWorkflow,
    TemporalDurability,
    WorkflowStreamTopic,
)
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from temporalio import workflow

from benchmarks.peers import workload
from benchmarks.peers.workers.hosting import READ, STREAMS, TOPIC, TRANSFER, host

topic = WorkflowStreamTopic(TOPIC, events=lambda event: isinstance(event, PartStartEvent | PartDeltaEvent))
agent = Agent(
    OpenAIChatModel(workload.MODEL, provider=OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0))),
    name="agent",
    instructions=workload.INSTRUCTIONS,
    model_settings={"max_retries": 0},
    tools=[Tool(workload.read_page), Tool(workload.transfer_money, metadata={"temporal": TRANSFER})],
    capabilities=[TemporalDurability(activity_config=READ, event_stream_topic=topic if STREAMS else None)],
)


@workflow.defn(name="agent")
class Run(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    def __init__(self) -> None:
        # Readers are cut off before a run ends, so none waits for them.
        self.events = AgentEventStream() if STREAMS else None

    @workflow.run
    async def run(self, task: workload.Task) -> str:
        return (await agent.run(task.prompt, usage_limits=UsageLimits(request_limit=None))).output


if __name__ == "__main__":
    host(Run, plugins=[PydanticAIPlugin()])
