"""The OpenAI Agents SDK on Temporal, with the shared worker settings.

- Tracing is off, in the SDK and in the plugin.
- No streaming, except with `--stream`. It then publishes the reply to a Workflow Stream.
- One Chat Completions client for all calls, with no retries of its own, as the plugin advises.
- With `--local`, model calls are local activities (`use_local_activity`). That saves a trip to the server and
  keeps the requests out of the history, but such a call cannot heartbeat or stream.
"""

import sys

from agents import Agent, OpenAIProvider, RunConfig, Runner
from openai import AsyncOpenAI
from temporalio import activity, workflow
from temporalio.contrib.workflow_streams import WorkflowStream
from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin
from temporalio.openai_agents.workflow import activity_as_tool

from benchmarks.peers import workload
from benchmarks.peers.workers.hosting import READ, STREAMS, TOPIC, TRANSFER, host

read_page, transfer_money = activity.defn(workload.read_page), activity.defn(workload.transfer_money)
agent = Agent(
    name="agent",
    model=workload.MODEL,
    instructions=workload.INSTRUCTIONS,
    tools=[activity_as_tool(read_page, **READ), activity_as_tool(transfer_money, **TRANSFER)],
)


@workflow.defn(name="agent")
class Run:
    def __init__(self) -> None:
        self.stream = WorkflowStream() if STREAMS else None

    @workflow.run
    async def run(self, task: workload.Task) -> str:
        config = RunConfig(tracing_disabled=True)
        # The plugin cannot decode a plain string prompt with this release of `openai`.
        message = {"role": "user", "content": [{"type": "input_text", "text": task.prompt}]}
        if STREAMS:
            result = Runner.run_streamed(agent, [message], max_turns=task.turns + 1, run_config=config)
            async for _ in result.stream_events():
                pass
        else:
            result = await Runner.run(agent, [message], max_turns=task.turns + 1, run_config=config)
        return str(result.final_output)


if __name__ == "__main__":
    plugin = OpenAIAgentsPlugin(
        model_params=ModelActivityParameters(
            use_local_activity="--local" in sys.argv, streaming_topic=TOPIC if STREAMS else None, **READ
        ),
        model_provider=OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0), use_responses=False),
        add_temporal_spans=False,
    )
    host(Run, plugins=[plugin], activities=[read_page, transfer_money])
