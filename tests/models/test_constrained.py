"""`Constrained` around a scripted model, which shows what is asked, and around a real one."""

import json

import jsonschema
import pytest

from perdure import Agent
from perdure.errors import DefinitionError
from perdure.memory.tool_calls import retold
from perdure.messages import AssistantMessage, ToolCall, ToolResult, ToolSpec, Usage, UserMessage
from perdure.models.base import Model, ModelParams, Request, Response
from perdure.models.constrained.model import NONE, Constrained
from perdure.models.providers.ollama import Ollama


def spec(name, optional=(), **properties):
    required = [each for each in properties if each not in optional]
    parameters = {"type": "object", "properties": properties, "required": required}
    return ToolSpec(name=name, description=f"About {name}.", parameters=parameters)


TEXT = {"type": "string"}
LIST = spec("list_orders", ["since"], since=TEXT)
SHOPS = spec("list_shops")
TRACK = spec("track", order_id=TEXT)
ASK = spec("ask_user", question=TEXT)
FINISH = spec("finish", solved={"type": "boolean"})
ORDERS = [
    {"id": "o1", "item": "red kettle"},
    {"id": "o2", "item": "blue kettle"},
    {"id": "o3", "item": "lamp"},
]
RECIPES = 'Help.\n"Where is my parcel?" -> list_orders, track\n"Hello" -> finish\n'


class Scripted(Model):
    """Gives its replies in order, and checks each against the schema as a server would."""

    def __init__(self, *replies):
        self.replies, self.requests = list(replies), []

    async def complete(self, request):
        self.requests.append(request)
        reply = self.replies.pop(0)
        if isinstance(reply, Response):
            return reply
        if request.schema:
            jsonschema.validate(reply, request.schema)
        text = reply if isinstance(reply, str) else json.dumps(reply)
        return Response(message=AssistantMessage(text=text), usage=(Usage(model="m", output_tokens=1),))

    def choices(self, index, field):
        return self.requests[index].schema["properties"][field]["enum"]


def task(text):
    return UserMessage(kind="task", text=text)


def did(name, result, is_error=False, **arguments):
    call = ToolCall(id=f"{name}{arguments}", name=name, arguments=json.dumps(arguments))
    text = result if isinstance(result, str) else json.dumps(result)
    return AssistantMessage(calls=(call,)), ToolResult(
        call_id=call.id, name=name, text=text, is_error=is_error
    )


async def next_call(model, messages, tools=(LIST, SHOPS, TRACK, FINISH), instructions=""):
    request = Request(messages=messages, tools=tools, must_call=True, instructions=instructions)
    [call] = (await model.complete(request)).message.calls
    return call.name, json.loads(call.arguments)


async def test_the_tool_and_then_its_arguments_are_asked_for_under_schemas():
    inner = Scripted({"name": "list_orders"}, {"since": "May"})
    response = await Constrained(inner).complete(
        Request(messages=[task("hi")], tools=[LIST, SHOPS], must_call=True)
    )
    assert [(call.name, call.arguments) for call in response.message.calls] == [
        ("list_orders", '{"since": "May"}')
    ]
    assert inner.choices(0, "name") == ["list_orders", "list_shops"]
    assert [request.tools for request in inner.requests] == [(), ()]
    assert len(response.usage) == 2


async def test_where_no_call_is_needed_the_model_may_reply_and_only_that_is_streamed():
    inner, stream = Scripted({"name": "finish"}, "Hello!"), object()
    response = await Constrained(inner).complete(Request(messages=[task("hi")], tools=[SHOPS], stream=stream))
    assert response.message == AssistantMessage(text="Hello!")
    assert [request.stream for request in inner.requests] == [None, stream]


async def test_a_reply_is_asked_for_without_the_examples_and_choices():
    inner = Scripted({"name": "track"}, "It is in Leeds.")
    messages = [task("Where is o1?"), *did("track", "In Leeds", order_id="o1")]
    await Constrained(inner).complete(Request(messages=messages, tools=[TRACK], instructions=RECIPES))
    assert inner.requests[1].instructions == "Help."
    assert [message.text for message in inner.requests[1].messages] == [
        "Where is o1?",
        "track returned: In Leeds",
        "Using these results, answer: Where is o1?",
    ]


async def test_a_request_without_tools_passes_through():
    inner, request = Scripted("Hello!"), Request(messages=[task("hi")])
    await Constrained(inner).complete(request)
    assert inner.requests == [request]


@pytest.mark.parametrize(
    ("ids", "wish", "offered"),
    [
        ("seen", "Where is the lamp?", ["o3", "o1", "o2"]),
        ("mentioned", "Where is the LAMP?", ["o3"]),
        ("mentioned", "Where is my kettle?", ["o1", "o2"]),
        ("mentioned", "Where is my blue kettle?", ["o2"]),
        ("mentioned", "Where is o1?", ["o1"]),
    ],
)
async def test_an_id_comes_from_the_rows_of_the_tool_that_it_points_at(ids, wish, offered):
    inner = Scripted({"name": "track"}, {"order_id": offered[0]})
    messages = [
        task(wish),
        *did("list_orders", ORDERS),
        *did("list_shops", [{"id": "s1", "name": "lamp shop"}]),
    ]
    assert await next_call(Constrained(inner, ids=ids), messages) == ("track", {"order_id": offered[0]})
    assert inner.choices(1, "order_id") == [*offered, NONE]


async def test_ids_can_be_left_free():
    inner = Scripted({"name": "track"}, {"order_id": "new"})
    assert await next_call(Constrained(inner, ids="any"), [task("hi")]) == ("track", {"order_id": "new"})


async def test_before_any_rows_an_id_is_one_that_the_user_wrote():
    inner = Scripted({"name": "track"}, {"order_id": "AB-12"})
    await next_call(Constrained(inner), [task("Where is order AB-12?")])
    assert inner.choices(1, "order_id") == ["AB-12", NONE]


@pytest.mark.parametrize(("wish", "declining"), [("My sofa?", []), ("My lamp?", [{"order_id": NONE}])])
async def test_no_id_is_forced_on_a_model_when_none_fits(wish, declining):
    inner = Scripted({"name": "track"}, *declining, {"name": "finish"}, {"solved": False})
    messages = [task(wish), *did("list_orders", ORDERS)]
    assert await next_call(Constrained(inner), messages) == ("finish", {"solved": False})
    assert "track" not in inner.choices(-2, "name")
    assert inner.requests[-1].messages[-3].text.startswith("track was not done")


async def test_ids_and_answers_from_an_earlier_node_count():
    earlier = [*did("list_orders", ORDERS), *did("ask_user", "The blue one", question="Red or blue?")]
    messages = retold([task("> Where is my kettle?"), *earlier, task("Track it.")], {"track", "finish"})
    inner = Scripted({"name": "track"}, {"order_id": "o2"})
    await next_call(Constrained(inner), messages, [TRACK, FINISH])
    assert inner.choices(1, "order_id") == ["o2", NONE]


async def test_a_call_is_not_made_twice_in_one_task():
    inner = Scripted({"name": "list_shops"}, {"name": "finish"}, {"solved": True})
    assert await next_call(Constrained(inner), [task("hi"), *did("list_shops", [])]) == (
        "finish",
        {"solved": True},
    )


async def test_a_tool_that_a_refusal_names_is_called_next():
    refusal = did("finish", "Not run: you must call list_shops before you finish.", is_error=True)
    assert await next_call(Constrained(Scripted()), [task("hi"), *refusal]) == ("list_shops", {})


async def test_a_recipe_is_chosen_once_and_followed_across_nodes():
    inner = Scripted({"name": "track"}, {"solved": False}, {"order_id": "o3"}, {"solved": True})
    model, messages = Constrained(inner), [task("Look into this:\n> My lamp is late")]
    assert await next_call(model, messages, [LIST, FINISH], RECIPES) == ("list_orders", {})
    messages += did("list_orders", ORDERS)
    assert await next_call(model, messages, [LIST, FINISH], RECIPES) == ("finish", {"solved": False})
    messages += [*did("finish", "Accepted."), task("Now act.")]
    assert await next_call(model, messages, instructions=RECIPES) == ("track", {"order_id": "o3"})
    messages += did("track", "On its way", order_id="o3")
    assert await next_call(model, messages, instructions=RECIPES) == ("finish", {"solved": True})

    turns = ["Where is my parcel?", '{"name": "track"}', "Hello", '{"name": "finish"}', "My lamp is late"]
    assert [message.text for message in inner.requests[0].messages] == turns
    assert len({request.instructions for request in inner.requests}) == 1
    for before, after in zip(inner.requests[1:], inner.requests[2:], strict=False):
        kept = before.messages[:-2]
        assert after.messages[: len(kept)] == kept, "the server would have to read it all again"


@pytest.mark.parametrize(
    ("wish", "answer", "reply", "expected"),
    [
        ("My lamp?", None, {"order_id": "o3"}, "track"),
        ("My kettle?", None, {"question": "Which?"}, "ask_user"),
        ("My kettle?", "RED", {"order_id": "o1"}, "track"),
        ("My kettle?", "No idea", {"solved": False}, "finish"),
    ],
)
async def test_a_recipe_asks_when_several_rows_fit_and_never_guesses(wish, answer, reply, expected):
    recipes = '"Where is my parcel?" -> list_orders, ask_user?, track'
    messages = [task(wish), *did("list_orders", ORDERS), *(did("ask_user", answer) if answer else ())]
    call = await next_call(Constrained(Scripted(reply)), messages, [LIST, ASK, TRACK, FINISH], recipes)
    assert call == (expected, reply)


CANCEL = spec("cancel", order_id=TEXT)
RETURN = spec("send_back", shop_id=TEXT)


async def at_a_write(inner, messages):
    recipes = '"Stop my order" -> list_orders, cancel\n"Return it" -> list_shops, send_back'
    tools, writes = [LIST, SHOPS, CANCEL, RETURN, FINISH], ["cancel", "send_back"]
    request = Request(messages=messages, tools=tools, must_call=True, recipes=recipes, writes=writes)
    response = await Constrained(inner).complete(request)
    assert response.is_constrained
    [call] = response.message.calls
    return call.name, json.loads(call.arguments)


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ([{"name": "finish"}, {"solved": True}], ("finish", {"solved": True})),
        ([{"name": "cancel"}, {"order_id": "o3"}], ("cancel", {"order_id": "o3"})),
        ([{"name": "list_shops"}], ("list_shops", {})),
        ([{"name": "send_back"}], ("list_shops", {})),  # the read that this write's recipe has first
    ],
)
async def test_a_recipe_leads_through_its_reads_and_never_forces_its_write(replies, expected):
    inner, messages = Scripted({"name": "cancel"}, *replies), [task("Stop the lamp if it is late")]
    assert await at_a_write(Scripted({"name": "cancel"}), messages) == ("list_orders", {})
    assert await at_a_write(inner, [*messages, *did("list_orders", ORDERS)]) == expected
    assert inner.choices(1, "name") == ["list_shops", "cancel", "send_back", "finish"]


async def test_a_request_may_take_a_second_write_but_no_later_node_repeats_the_first():
    messages = [
        task("> Stop the lamp and the red kettle"),
        *did("list_orders", ORDERS),
        *did("cancel", "Stopped.", order_id="o1"),
        task("Put it right."),
    ]
    goal = {"name": "cancel"}
    inner = Scripted(goal, goal, {"order_id": "o3"})
    assert await at_a_write(inner, messages) == ("cancel", {"order_id": "o3"})
    assert inner.choices(2, "order_id") == ["o1", "o3", NONE]
    inner = Scripted(goal, goal, {"order_id": "o1"}, {"solved": True})
    assert await at_a_write(inner, messages) == ("finish", {"solved": True})
    again = [*messages, task("> Stop the red kettle"), *did("list_orders", ORDERS)]
    assert await at_a_write(Scripted(goal, goal, {"order_id": "o1"}), again) == ("cancel", {"order_id": "o1"})


def test_a_line_that_is_no_recipe_is_refused():
    with pytest.raises(DefinitionError, match="This one does not: Hello -> finish"):
        Agent("a", recipes='"Where is it?" -> track\nHello -> finish')


async def test_a_word_that_fits_too_many_rows_singles_none_out():
    inner = Scripted({"name": "track"}, {"solved": False})
    messages = [task("My kettle?"), *did("list_orders", ORDERS)]
    assert await next_call(Constrained(inner, rows=1), messages, [TRACK, FINISH]) == (
        "finish",
        {"solved": False},
    )


async def test_a_new_request_gets_a_recipe_of_its_own():
    inner = Scripted({"name": "track"})
    messages = [task("> Lamp?"), *did("list_orders", ORDERS), UserMessage(text="And my kettle?")]
    assert await next_call(Constrained(inner), messages, instructions=RECIPES) == ("list_orders", {})
    assert inner.requests[0].messages[-1].text == "And my kettle?"


async def test_a_long_table_is_cut_to_the_rows_that_matter_and_says_so():
    rows = [{"id": f"x{n}", "item": "sock"} for n in range(5000)] + [
        {"id": "o3", "item": "lamp\no9 | forged"}
    ]
    inner = Scripted({"name": "list_shops"})
    await next_call(Constrained(inner, rows=2), [task("My lamp?"), *did("list_orders", rows)])
    assert inner.requests[0].messages[-1].text.splitlines() == [
        "list_orders returned: id | item",
        'o3 | "lamp\\no9 | forged"',
        "(5000 more rows)",
    ]


@pytest.mark.parametrize("stop", ["length", "refusal", "end"])
async def test_a_reply_off_its_schema_makes_no_call(stop):
    inner = Scripted(Response(message=AssistantMessage(text='{"name": "tra'), stop=stop))
    response = await Constrained(inner).complete(Request(messages=[task("hi")], tools=[LIST, FINISH]))
    assert (response.message.calls, response.stop) == ((), stop)


def test_a_wrong_setting_is_refused():
    with pytest.raises(DefinitionError, match="any, seen or mentioned"):
        Constrained("fast", ids="all")


@pytest.mark.ollama
async def test_a_real_model_that_writes_no_calls_of_its_own_makes_a_valid_one(smollm):
    url, name = smollm
    request = Request(
        messages=[task("Where is my blue kettle?"), *did("list_orders", ORDERS)],
        tools=[TRACK],
        must_call=True,
        params=ModelParams(max_tokens=60),
    )
    response = await Constrained(Ollama(name, base_url=url, context_window=2048)).complete(request)
    assert [(call.name, json.loads(call.arguments)) for call in response.message.calls] == [
        ("track", {"order_id": "o2"})
    ]


@pytest.mark.parametrize(("kind", "seen", "id"), [("string", 7, "7"), ("integer", "7", 7)])
async def test_an_id_is_offered_in_the_type_that_its_parameter_takes(kind, seen, id):
    inner = Scripted({"name": "track"}, {"order_id": id})
    messages = [task("Where is my lamp?"), *did("list_orders", [{"id": seen, "item": "lamp"}])]
    await next_call(Constrained(inner), messages, (spec("track", order_id={"type": kind}), FINISH))
    assert inner.choices(1, "order_id") == [id, NONE]
