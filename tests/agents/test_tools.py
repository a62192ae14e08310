import asyncio
from decimal import Decimal
from functools import partial
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from perdure import Agent, Context, Planner, judge, node, strategy, subtask, tool, write_tool
from perdure.agents.arguments import BadArguments, portable_name
from perdure.agents.values import ValueType
from perdure.errors import DefinitionError, RunError
from perdure.messages import Attachment
from perdure.testing import call

DOCSTRINGS = {
    "google": "Find a town.\n\nArgs:\n    name: What it is called.\n",
    "numpy": "Find a town.\n\nParameters\n----------\nname : str\n    What it is called.\n",
    "sphinx": "Find a town.\n\n:param name: What it is called.\n",
}


@pytest.mark.parametrize("style", DOCSTRINGS)
def test_a_model_sees_the_docstring_and_the_hints_but_not_the_context(style):
    def find(context: Context, name: str, limit: Annotated[int, Field(description="At most.", le=9)] = 3): ...

    find.__doc__ = DOCSTRINGS[style]
    spec = tool(find).spec
    assert (spec.name, spec.description) == ("find", "Find a town.")
    assert spec.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["name"],
        "properties": {
            "name": {"type": "string", "description": "What it is called."},
            "limit": {"type": "integer", "description": "At most.", "maximum": 9, "default": 3},
        },
    }


def test_arguments_arrive_as_their_types_whatever_they_are_called():
    class Address(BaseModel):
        post_code: str = Field(alias="postCode")

    @tool
    def ship(schema: Decimal, _to: Address, json: bool = False):
        return schema, _to.post_code, json

    stored = ship.arguments.parse('{"schema": 19.99, "_to": {"postCode": "N1"}}')
    assert ship.invoke(ship.function, Context(), stored) == (Decimal("19.99"), "N1", False)


@pytest.mark.parametrize("amount", ["12345678901234567.89", "0.1", "20.10"])
def test_a_decimal_written_as_a_json_number_keeps_every_digit(amount):
    @tool
    def pay(amount: Decimal): ...

    assert pay.arguments.load(pay.arguments.parse(f'{{"amount": {amount}}}')) == {"amount": Decimal(amount)}


@pytest.mark.parametrize("text", ['{"amount": NaN}', "[]", "null", '{"amount": 1, "p0": 2}', "[" * 100_000])
def test_arguments_that_make_no_sense_are_refused(text):
    @tool
    def pay(amount: Decimal): ...

    with pytest.raises(BadArguments):
        pay.arguments.parse(text)


def test_methods_are_tools_and_undos_of_their_instance(perdure):
    class Shelf:
        def __init__(self):
            self.log = []

        @write_tool
        async def take(self, ctx: Context, book: str) -> int:
            await asyncio.sleep(0)
            self.log.append((ctx.user, book))
            return 7

        @take.undo
        def put_back(self, book: str, result: int) -> None:
            self.log.append((book, result))

        def count(self) -> int:
            return len(self.log)

    shelf, other = Shelf(), Shelf()
    agent = Agent("librarian", tools=[shelf.take, tool(shelf.count)], max_steps=1)
    with pytest.raises(RunError, match="max_steps"):
        perdure.run(agent, "go", [[call("take", book="Emma"), call("count")]], user="ada")
    assert (shelf.log, other.log) == ([("ada", "Emma"), ("Emma", 7)], [])
    assert asyncio.run(other.take(Context(), "Persuasion")) == 7
    with pytest.raises(DefinitionError, match="Take it from an instance"):
        Agent("a", tools=[Shelf.take])


def pay(amount: int) -> None: ...


def untyped(amount): ...


def variadic(*amounts: int): ...


def opaque(lock: asyncio.Lock): ...


def prompt(text: str) -> str: ...


class ForeignTool(BaseModel):
    """Like LangChain's tools, a pydantic model, and so iterable."""

    name: str = "search"


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: tool(untyped), "parameter amount needs a type hint"),
        (lambda: tool(variadic), "cannot be passed by name"),
        (lambda: tool(opaque), "not JSON data"),
        (lambda: tool(timeout=0)(pay), "must be above zero"),
        (lambda: write_tool(approval=lambda amout: True)(pay), "takes amout, but can only take: ctx, amount"),
        (lambda: write_tool(pay).undo(lambda receipt: None), "undo of pay takes receipt"),
        (lambda: Agent("a", tools=[pay]), "pay is not a tool. Mark it"),
        (lambda: Agent("a", tools=[tool(pay), tool(pay)]), "two tools called pay"),
        (lambda: Agent("a", tools=[tool(name="finish")(pay)]), "Perdure's own"),
        (lambda: Agent("a", instruction="typo"), "no option instruction"),
        (lambda: Agent("a", instructions=3), "instructions= takes a str or a function"),
        (lambda: Agent("a", model=3), "model= takes a model's name"),
        (lambda: Agent("a", max_steps="9"), "max_steps= takes an int"),
        (lambda: Agent("a", hooks=[3]), "hooks= takes a list of functions"),
        (lambda: Agent("a", cache="1h"), "A duration is a timedelta"),
        (lambda: Agent("a", tools=[ForeignTool()]), "a ForeignTool is not a tool"),
        (lambda: Agent("a", tools=[{"type": "function"}]), "a dict is not a tool"),
        (lambda: Agent("a", tools=tool(pay)), "takes a list of tools"),
        (lambda: subtask(output=str, instructions=3)(prompt), "instructions= takes a str"),
        (lambda: subtask(output=str, tool=[]), "no option tool. Did you mean tools"),
        (lambda: judge(passmark=3), "no option passmark"),
        (lambda: Planner("a", critics=None), "no option critics"),
        (lambda: tool(retry=1), "no option retry"),
        (lambda: write_tool(aproval=True), "no option aproval"),
        (lambda: node(timeot=1), "no option timeot"),
        (lambda: strategy(use=[]), "no option use"),
        (lambda: tool("pay"), "A function is needed here, not str"),
        (lambda: Agent("a b"), "An agent's name"),
        (lambda: subtask(output=str, requires=["pay"])(prompt), "rule about pay, but no such tool"),
        (lambda: subtask(output=asyncio.Lock)(prompt), "cannot be stored as JSON"),
    ],
)
def test_a_wrong_declaration_is_refused_at_once_with_the_cause(declare, message):
    with pytest.raises(DefinitionError, match=message):
        declare()


def test_names_that_providers_refuse_become_ones_they_take_and_stay_apart():
    names = [portable_name(name) for name in ("a.b", "a_b", "a b", "x" * 100, "x" * 101, "")]
    assert len(set(names)) == len(names)
    assert names == [portable_name(name) for name in names]


def test_a_default_need_not_fit_its_hint_and_a_partial_hides_what_it_binds():
    def search(index: str, query: str, limit: int = None):  # noqa: RUF013
        """Search."""
        return index, query, limit

    bound = tool(partial(search, index="public"))
    assert (bound.name, list(bound.spec.parameters["properties"])) == ("search", ["query", "limit"])
    stored = bound.arguments.parse('{"query": "q"}')
    assert bound.invoke(bound.function, Context(), stored) == ("public", "q", None)


def test_a_hint_in_quotes_may_name_a_local_class():
    class Local(BaseModel):
        n: int

    @tool
    def use(value: "Local") -> "Local": ...

    assert use.arguments.load({"value": {"n": 1}}) == {"value": Local(n=1)}


def test_a_value_that_the_store_would_hand_back_as_another_is_refused():
    cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]

    @write_tool
    def send(amount: cents) -> SecretStr: ...

    with pytest.raises(DefinitionError, match="parameter of send changes each time"):
        send.arguments.parse('{"amount": 20}')
    with pytest.raises(DefinitionError, match="result with a secret"):
        send.undo(lambda result: None)
    with pytest.raises(DefinitionError, match="holds a secret"):
        ValueType(dict[str, SecretStr], "node").check({"token": SecretStr("abc")})
    assert sorted(ValueType(set[int], "node").check({8, 0, 16})) == [0, 8, 16]


@pytest.mark.parametrize("docstring", ["Find \ud800.", "Find.\n\nArgs:\n    name: Half of \ud800.\n"])
def test_a_tool_that_no_request_could_carry_is_refused_where_it_is_defined(docstring):
    def find(name: str): ...

    find.__doc__ = docstring
    with pytest.raises(DefinitionError, match=r"find cannot be described to a model.*surrogates"):
        tool(find)


def test_an_infinite_default_is_refused_in_a_tool_and_in_an_output():
    class Range(BaseModel):
        most: float = float("inf")

    def find(most: float = float("inf")): ...

    def choose(text: str) -> str: ...

    with pytest.raises(DefinitionError, match=r"find cannot be described to a model\. Out of range"):
        tool(find)
    with pytest.raises(DefinitionError, match=r"finish cannot be described to a model\. Out of range"):
        subtask(output=Range)(choose)


@pytest.mark.parametrize(
    ("style", "rest"),
    [
        ("google", "Warning:\n    It is slow.\n\nReturns:\n    Its id."),
        ("numpy", "Returns\n-------\nint\n    Its id.\n\nNotes\n-----\nIt is slow."),
        ("sphinx", ":returns: Its id.\n\n.. warning:: It is slow."),
    ],
)
def test_a_model_sees_every_section_of_a_docstring_and_text_in_a_hint(style, rest):
    def find(name: str, limit: Annotated[int, "At most."] | None = None): ...

    find.__doc__ = f"{DOCSTRINGS[style]}\n{rest}"
    spec = tool(find).spec
    assert spec.description.split() == f"Find a town. {rest}".split()
    assert [each["description"] for each in spec.parameters["properties"].values()] == [
        "What it is called.",
        "At most.",
    ]


def test_a_callable_object_is_a_tool_or_an_approval_rule():
    class Pay:
        """Pay someone."""

        async def __call__(self, ctx: Context, amount: int) -> str:
            return f"{ctx.user} paid {amount}"

    class Above:
        def __call__(self, amount: int) -> bool:
            return amount > 5

    made = write_tool(approval=Above())(Pay())
    assert (made.name, made.spec.description, made.function.is_async) == ("Pay", "Pay someone.", True)
    assert made.invoke(made.approval, Context(), {"amount": 9}) is True
    assert asyncio.run(made.invoke(made.function, Context(user="ada"), {"amount": 9})) == "ada paid 9"


def test_a_generator_is_a_toolkit_and_none_turns_an_option_off():
    agent = Agent(
        "a", tools=[(tool(each) for each in [pay])], budget=None, cache=None, memory=None, hooks=None
    )
    assert list(agent.strategy.tools()) == list(agent.strategy.tools()) == ["pay"]
    assert (agent.time_limit, agent.cache) == (None, None)


def test_an_attachment_says_that_it_takes_base64():
    assert Attachment(media_type="image/png", data=b"aGk=").data == "aGk="
    for raw in (b"\x89PNG", b"%PDF-1.7"):
        with pytest.raises(ValueError, match="takes base64 text"):
            Attachment(media_type="image/png", data=raw)
