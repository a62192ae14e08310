"""How large a request is with 20 and with 500 tools: `python -m benchmarks.tool_search`."""

import asyncio
import json
from collections.abc import Iterable
from itertools import islice, product
from typing import Any

from perdure import BaseTool, Context, Tool
from perdure.toolkits import ToolSearch

VERBS = ["get", "list", "create", "update", "delete", "export", "archive", "restore", "assign", "approve"]
AREAS = ["sales", "billing", "support", "shipping", "payroll"]
NOUNS = ["order", "invoice", "ticket", "contact", "contract", "report", "payment", "note", "task", "account"]


def synthetic_tools(count: int) -> list[Tool[..., Any]]:
    def make(area: str, noun: str, verb: str) -> Tool[..., Any]:
        properties = {
            "id": {"type": "string", "description": f"The id of the {noun}."},
            "comment": {"type": "string", "description": "A comment for the audit log."},
        }
        schema = {"type": "object", "properties": properties, "required": ["id"]}
        description = f"{verb.title()} a {noun} in the {area} system."
        return Tool.from_schema(f"{verb}_{area}_{noun}", description, schema, lambda arguments: "Done.")

    return [make(*each) for each in islice(product(AREAS, NOUNS, VERBS), count)]


def size(tools: Iterable[BaseTool], ctx: Context) -> int:
    """Bytes of JSON in the definitions of the tools that a model is offered."""
    offered = [each for each in tools if isinstance(each, Tool) and (not each.when or each.when(ctx, {}))]
    return len(json.dumps([each.spec.model_dump() for each in offered], separators=(",", ":")))


def measure(count: int) -> tuple[int, int, int]:
    tools, ctx = synthetic_tools(count), Context()
    search: Any = ToolSearch(tools)
    before = size(search, ctx)
    asyncio.run(next(iter(search))(ctx, "archive an invoice"))
    return size(tools, ctx), before, size(search, ctx)


if __name__ == "__main__":
    print("| Tools | All listed | Before a search | After one search |\n|---|---|---|---|")
    for count in (20, 500):
        print("| {} | {:,} | {:,} | {:,} |".format(count, *measure(count)))
