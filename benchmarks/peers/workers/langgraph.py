"""LangGraph with its SQLite checkpointer. It has no server, so this takes tasks as JSON lines on stdin.

- `durability="sync"`, the only mode that saves each step before the next begins, as the others do.
- Messages are in a `DeltaChannel` (beta), so that a checkpoint does not hold the whole conversation again.
- A plain two-node graph with tools bound once, and no streaming or tracing.
- It has no way to call a tool at most once. After a crash the caller resumes the run, with `None` as input.
"""

import asyncio
import json
import sys
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AnyMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.prebuilt import ToolNode, tools_condition

from benchmarks.peers import workload

TOOLS = [workload.read_page, workload.transfer_money]
INSTRUCTIONS = SystemMessage(workload.INSTRUCTIONS)
model = ChatOpenAI(model=workload.MODEL, use_responses_api=False).bind_tools(TOOLS)


class State(TypedDict):
    messages: Annotated[list[AnyMessage], DeltaChannel(_messages_delta_reducer)]


async def think(state: State) -> State:
    return {"messages": [await model.ainvoke([INSTRUCTIONS, *state["messages"]])]}


async def route(state: State) -> str:
    return tools_condition(state)  # a plain function would be run in a thread


builder = StateGraph(State).add_node(think).add_node("tools", ToolNode(TOOLS))
builder.add_edge(START, "think").add_conditional_edges("think", route).add_edge("tools", "think")


async def run(graph: Any, resume: bool, **fields: Any) -> None:
    task = workload.Task(**fields)
    config = {"configurable": {"thread_id": task.id}, "recursion_limit": 2 * task.turns + 10}
    state = await graph.ainvoke(
        None if resume else {"messages": [HumanMessage(task.prompt)]}, config, durability="sync"
    )
    print(json.dumps([task.id, state["messages"][-1].content]), flush=True)


async def main() -> None:
    lines = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    async with AsyncSqliteSaver.from_conn_string("store.db") as saver, asyncio.TaskGroup() as runs:
        graph = builder.compile(checkpointer=saver)
        async for line in lines:
            runs.create_task(run(graph, **json.loads(line)))


if __name__ == "__main__":
    asyncio.run(main())
