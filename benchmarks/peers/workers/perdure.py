"""Perdure with its defaults and its SQLite store.

With `--local`, the read tool is a local activity. With `--tuned`, heartbeats are 10 s apart, as the manual
advises for many slow steps.
"""

import sys

from benchmarks.peers import workload
from perdure import Agent, App, Memory, Settings, Window, ask_user, tool, write_tool

MODEL = f"openai-chat:{workload.MODEL}"
MAX_STEPS = 1_000_000
WINDOW = 40


def build(*, local: bool = False, settings: Settings | None = None) -> App:
    read = (tool(local=True) if local else tool)(workload.read_page)
    tools = [read, write_tool(workload.transfer_money)]
    options = {"instructions": workload.INSTRUCTIONS, "model": MODEL, "max_steps": MAX_STEPS}
    agents = [
        Agent("agent", tools=tools, **options),
        Agent("windowed", tools=tools, memory=Memory(window=Window(messages=WINDOW)), **options),
        Agent("asking", tools=[ask_user], **options),
    ]
    return App(agents, settings=settings)


app = build(
    local="--local" in sys.argv, settings=Settings(heartbeat_interval=10) if "--tuned" in sys.argv else None
)

if __name__ == "__main__":
    app.host()
