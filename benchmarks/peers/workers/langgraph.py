"""LangGraph with its SQLite checkpointer. It has no server, so this takes tasks as JSON lines on stdin.

- `durability="sync"`, the only mode that saves each step before the next begins, as the others do.
- Messages are in a `DeltaChannel` (beta), so that a checkpoint does not hold the whole conversation again.
- `invoke` and `SqliteSaver`, a thread for each run. They take less CPU a turn than their async twins.
- A plain two-node graph with tools bound once, and no streaming or tracing.
- It has no setting to call a tool at most once. After a crash the caller resumes the run, with no input.
"""

import asyncio
import gc
import json
import os
import sqlite3
import sys
import traceback
from threading import Thread
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AnyMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.prebuilt import ToolNode, tools_condition

from benchmarks.peers import workload


def read_page(number: int) -> str:
    """Read one page of the archive."""
    return workload.page(number)


def transfer_money(reference: str) -> str:
    """Send the money."""
    return asyncio.run(workload.transfer_money(reference))


TOOLS = [read_page, transfer_money]
INSTRUCTIONS = SystemMessage(workload.INSTRUCTIONS)
model = ChatOpenAI(model=workload.MODEL, use_responses_api=False).bind_tools(TOOLS)


class State(TypedDict):
    messages: Annotated[list[AnyMessage], DeltaChannel(_messages_delta_reducer)]


def think(state: State) -> State:
    return {"messages": [model.invoke([INSTRUCTIONS, *state["messages"]])]}


builder = StateGraph(State).add_node(think).add_node("tools", ToolNode(TOOLS))
builder.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")


def run(graph: Any, resume: bool, **fields: Any) -> None:
    task = workload.Task(**fields)
    input = None if resume else {"messages": [HumanMessage(task.prompt)]}
    config = {"configurable": {"thread_id": task.id}, "recursion_limit": 2 * task.turns + 10}
    try:
        answer = graph.invoke(input, config, durability="sync")["messages"][-1].content
    except Exception as error:
        traceback.print_exc()
        answer = repr(error)[:200]
    os.write(sys.stdout.fileno(), json.dumps([task.id, answer]).encode() + b"\n")  # in one piece


if __name__ == "__main__":
    graph = builder.compile(checkpointer=SqliteSaver(sqlite3.connect("store.db", check_same_thread=False)))
    gc.freeze()
    for line in sys.stdin:
        Thread(target=run, args=[graph], kwargs=json.loads(line), daemon=True).start()
