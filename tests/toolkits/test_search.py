from benchmarks.tool_search import measure, synthetic_tools
from perdure import Agent, Context, Graph, Summary, ask_user, compress, model_call, tool, write_tool
from perdure.testing import ScriptedModel, call
from perdure.toolkits import ToolSearch


@write_tool(name="refundOrder")
def refund(order: str) -> str:
    """Give money back."""
    return "Refunded."


@tool(when=lambda ctx: ctx.user == "boss")
def secret_refunds() -> str:
    return "None."


def offered(request):
    return {spec.name for spec in request.tools} - {"search_tools", "ask_user"}


async def test_what_is_loaded_adds_up_and_outlasts_its_worker(perdure):
    search = ToolSearch([refund, secret_refunds, synthetic_tools(20)], limit=1)
    agent = Agent("a", tools=[search, ask_user])
    searches = [call("search_tools", query=query) for query in ("refunding", "get_sales_invoice")]
    model = ScriptedModel(
        call(refund, order="1"), searches, call(ask_user, question="?"), call(refund, order="2"), "done"
    )
    async with perdure.client(agent, model=model) as client:
        run = await client.start(agent, "go")
        assert (await run.wait()).status == "waiting"
    async with perdure.client(agent, model=model) as client:
        run = await client.get(run.id)
        await run.reply("Go on")
        info = await run.wait(to_end=True)
    assert [write.arguments for write in info.writes] == [{"order": "2"}]
    assert offered(model.requests[0]) == set()
    assert offered(model.requests[-1]) == {"refundOrder", "get_sales_invoice"}


def test_what_is_loaded_outlasts_compression(perdure):
    search = ToolSearch([refund])
    first, second = (
        model_call(output=str, name=name, input=str, tools=[search])(lambda text: text) for name in "ab"
    )
    graph = Graph("g", input=str, output=str)
    graph.add(graph.start >> first >> compress(str, Summary()) >> second >> graph.finish)
    model = ScriptedModel(call("search_tools", query="money"), "found", "A summary.", "done")
    assert perdure.run(Agent("a", strategy=graph), "go", model) == "done"
    assert not any(message.role == "tool" for message in model.requests[-1].messages)
    assert offered(model.requests[-1]) == {"refundOrder"}


async def test_a_query_is_only_words():
    search = next(iter(ToolSearch([refund])))
    for query in ("", '"', "_", "NEAR(", "a\x00*"):
        assert await search(Context(), query) == "No tool matches. Try other words."
    assert "refundOrder" in await search(Context(), 'MONEY" OR -')


def test_the_request_does_not_grow_with_the_number_of_tools():
    (_, few, _), (listed, many, loaded) = measure(20), measure(500)
    assert few == many < loaded < listed / 50
