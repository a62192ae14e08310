"""A tool, a node or a caller gets what was validated, and a model sees plain JSON."""

import dataclasses
import json
import math
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Generic, Literal, TypeVar
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import (
    Base64Str,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Json,
    PlainSerializer,
    RootModel,
    ValidationError,
    computed_field,
    create_model,
)

from perdure import Agent, Context, Key, Steps, node, strategy, tool, write_tool
from perdure.agents.arguments import BadArguments
from perdure.agents.values import MARK, ValueType, shown
from perdure.errors import Fail, InputError, RunError
from perdure.http import Api, Identity
from perdure.messages import Attachment, ToolResult
from perdure.testing import call

T = TypeVar("T")
Day = Annotated[datetime, PlainSerializer(lambda moment: moment.date().isoformat())]


class Colour(Enum):
    RED = "red"


class Box(BaseModel, Generic[T]):
    item: T


class Change(BaseModel):
    name: str | None = None
    email: str | None = None


class Animal(BaseModel):
    name: str


class Dog(Animal):
    tricks: int

    @computed_field
    @property
    def is_clever(self) -> bool:
        return self.tricks > 2


def described(value):
    """All that a tool could notice of a value."""
    if isinstance(value, BaseModel):
        return type(value), described(dict(value)), sorted(value.model_fields_set)
    if dataclasses.is_dataclass(value):
        return type(value), described(vars(value))
    if isinstance(value, dict):
        return [(described(key), described(item)) for key, item in value.items()]
    if isinstance(value, list | tuple | set | frozenset):
        items = list(map(described, value))
        return type(value), sorted(items, key=str) if isinstance(value, set | frozenset) else items
    return type(value), str(value)


def through_json(stored):
    return json.loads(json.dumps(stored, allow_nan=False))


def round_trip(annotation, value):
    kind = ValueType(annotation, "test")
    return kind.load(through_json(kind.check(value)))


def as_argument(annotation):
    def use(value): ...

    use.__annotations__["value"] = annotation
    return tool(use).arguments


# A generated type is its annotation, and a strategy for its values.
SCALARS = [
    (int, st.integers()),
    (bool, st.booleans()),
    (float, st.floats() | st.sampled_from([math.inf, -math.inf, math.nan])),
    (str, st.sampled_from(["", "1", "1.10", "red", "2027-03-04", "NaN", str(UUID(int=1))])),
    (Decimal, st.decimals(-99, 99, places=2)),
    (date, st.dates()),
    (datetime, st.datetimes() | st.just(datetime(2027, 3, 4))),
    (time, st.times()),
    (timedelta, st.timedeltas(timedelta(-9), timedelta(9))),
    (UUID, st.uuids()),
    (Colour, st.just(Colour.RED)),
    (Literal["red"], st.just("red")),
]
UNTYPED = st.recursive(
    st.one_of(values for kind, values in SCALARS if kind is not Colour),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from([MARK, "json", 1]), inner),
    max_leaves=3,
)


@st.composite
def records(draw, inner):
    fields, needed, optional = {}, {}, {}
    for name in "abc"[: draw(st.integers(1, 3))]:
        kind, values = draw(inner)
        options = {"exclude": draw(st.booleans()), "alias": draw(st.sampled_from([None, f"{name}-alias"]))}
        if has_default := draw(st.booleans()):
            default = draw(values | st.none())
            options |= draw(
                st.sampled_from([{"default": default}, {"default_factory": lambda it=default: it}])
            )
            if "default_factory" in options and default is None:
                kind = kind | None
        fields[name] = (kind, Field(**options))
        (optional if has_default else needed)[name] = values
    name = f"Record{uuid4().hex}"
    if draw(st.booleans()):
        cls = dataclasses.make_dataclass(
            name, [(key, kind) for key, (kind, _) in fields.items() if key in needed]
        )
        return cls, st.fixed_dictionaries(needed).map(lambda values: cls(**values))

    class Base(BaseModel):
        model_config = ConfigDict(validate_by_name=True, extra=draw(st.sampled_from(["ignore", "forbid"])))

        @computed_field
        @property
        def derived(self) -> int:
            return 1

    cls = create_model(name, __base__=Base, **fields)
    return cls, st.fixed_dictionaries(needed, optional=optional).map(lambda values: cls(**values))


def containers(inner):
    scalars = st.sampled_from([each for each in SCALARS if each[0] is not float])
    keys = st.lists(scalars, min_size=2, max_size=2).map(union)
    return st.one_of(
        st.lists(inner, min_size=2, max_size=2).map(union),
        inner.map(lambda it: (list[it[0]], st.lists(it[1], max_size=2))),
        inner.map(lambda it: (tuple[it[0], ...], st.lists(it[1], max_size=2).map(tuple))),
        inner.map(lambda it: (Box[it[0]], it[1].map(lambda item: Box[it[0]](item=item)))),
        keys.map(lambda it: (frozenset[it[0]], st.frozensets(it[1], max_size=2))),
        st.tuples(keys, inner).map(
            lambda it: (dict[it[0][0], it[1][0]], st.dictionaries(it[0][1], it[1][1], max_size=2))
        ),
        records(inner),
    )


def union(members):
    return members[0][0] | members[1][0], members[0][1] | members[1][1]


TYPES = st.recursive(st.sampled_from([*SCALARS, (Day, st.datetimes())]), containers, max_leaves=5)


@settings(derandomize=True, max_examples=200, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_a_value_of_any_type_comes_back_as_it_was_validated(data):
    annotation, values = data.draw(containers(TYPES) | st.just((Any, UNTYPED)))
    kind = ValueType(annotation, "test")
    value = kind.validate(data.draw(values))
    stored = through_json(kind.check(value))
    assert described(kind.load(stored)) == described(value)
    assert annotation is Any or MARK not in json.dumps(shown(stored))


@pytest.mark.parametrize(
    ("annotation", "written", "expected"),
    [
        (datetime | date, "2027-03-04", date(2027, 3, 4)),
        (date | str, "2027-03-04", date(2027, 3, 4)),
        (float | Decimal, "1.10", Decimal("1.10")),
        (UUID | str, str(UUID(int=1)), UUID(int=1)),
        (Day, "2027-03-04T09:30", datetime(2027, 3, 4, 9, 30)),
        (Change, {"name": "Ada"}, Change(name="Ada")),
        (list[Change], [{"email": None}, {}], [Change(email=None), Change()]),
        (RootModel[list[Change]], [{"name": "Ada"}], RootModel[list[Change]]([Change(name="Ada")])),
        (dict[str, Any], {MARK: {"json": 1, "shown": 2}}, {MARK: {"json": 1, "shown": 2}}),
    ],
)
def test_a_tool_gets_what_was_validated_of_a_models_call(annotation, written, expected):
    arguments = as_argument(annotation)
    stored = through_json(arguments.parse(json.dumps({"value": written})))
    assert described(arguments.load(stored)) == described({"value": expected})
    assert arguments.check(arguments.load(stored)) == stored


def test_data_that_looks_like_an_envelope_cannot_change_what_an_approver_sees():
    forged = {MARK: {"json": 500, "shown": 5}}
    assert shown(as_argument(Any).parse(json.dumps({"value": forged}))) == {"value": forged}
    assert shown(ValueType(Any, "test").dump({"amount": forged})) == {"amount": forged}


def test_a_default_factory_runs_once_and_its_field_stays_unset():
    made = []

    class Order(BaseModel):
        id: UUID = Field(default_factory=lambda: made.append(uuid4()) or made[-1])
        note: str = None
        token: str = Field(exclude=True)

    arguments = as_argument(Order)
    stored = arguments.parse('{"value": {"token": "t"}}')
    order = arguments.load(stored)["value"]
    assert ([order.id], order.token, order.model_fields_set) == (made, "t", {"token"})
    assert shown(stored) == {"value": {"id": str(order.id), "note": None}}


def test_fields_that_only_their_own_json_can_rebuild_survive_beside_patched_ones():
    class Mixed(BaseModel):
        text: Base64Str
        nested: Json[list[int]]
        tags: Annotated[list[str], BeforeValidator(lambda text: text.split(",")), PlainSerializer(",".join)]
        left: int = Field(alias="right")
        right: int = Field(alias="left")
        at: datetime
        unset: int = 0

    at = datetime(2027, 3, 4, 9, tzinfo=ZoneInfo("Europe/Oslo"))
    value = Mixed(text="aGk=", nested="[1]", tags="a,b", left=1, right=2, at=at)
    again = round_trip(Mixed, value)
    assert (described(again), again.at.tzinfo) == (described(value), at.tzinfo)


def test_subclasses_and_look_alike_union_members_keep_their_class():
    class Approved(BaseModel):
        n: int

    class Rejected(BaseModel):
        n: int

    assert round_trip(list[Animal], [Dog(name="Rex", tricks=3)]) == [Dog(name="Rex", tricks=3)]
    stored = ValueType(Approved | Rejected, "test").check(Rejected(n=1))
    assert ValueType(Approved | Rejected, "test").load(stored) == Rejected(n=1)
    with pytest.raises(ValidationError, match="Rejected, which the type no longer has"):
        ValueType(Approved, "test").load(stored)


def test_stored_data_cannot_name_a_class_outside_the_type():
    stored = {MARK: {"json": {"name": "x"}, "patch": {"cls": f"{__name__}:Animal"}}}
    assert ValueType(Any, "test").load(stored) == {"name": "x"}


def test_older_values_load_after_a_deploy_adds_a_field():
    def order(**more):
        return create_model("Order", when=(datetime | date, ...), note=(str, ""), **more)

    old, new = order(), order(rush=(bool, False))
    stored = ValueType(old, "test").check(old(when=datetime(2027, 3, 4)))
    assert described(ValueType(new, "test").load(stored)) == described(new(when=datetime(2027, 3, 4)))
    plain = {"when": "2027-03-04T09:00:00", "note": ""}  # as the first release stored it
    assert ValueType(new, "test").load(plain) == new(when=datetime(2027, 3, 4, 9))


def test_parameters_may_have_aliases_and_any_names_and_all_are_stored():
    @tool
    def fly(
        p1: int,
        p0: int,
        to: Annotated[str, Field(alias="in")],
        origin: str = Field(alias="from"),
        seats: int = Field(2),
    ): ...

    assert list(fly.spec.parameters["properties"]) == ["p1", "p0", "to", "from", "seats"]
    stored = fly.arguments.parse('{"p1": 1, "p0": 0, "in": "OSL", "from": "LHR"}')
    assert (
        stored == fly.arguments.load(stored) == {"p1": 1, "p0": 0, "to": "OSL", "origin": "LHR", "seats": 2}
    )
    with pytest.raises(BadArguments, match="seats: Input should be a valid integer"):
        fly.arguments.check(stored | {"seats": "many"})


@pytest.mark.parametrize(
    ("annotation", "written", "cause"),
    [
        (datetime, "20260314", "since 1970"),
        (list[Box[datetime]], [{"item": 20260314}], "value.0.item: 20260314"),
        (datetime, "2026", "since 1970"),
        (int, "1.000", "could mean 1 or 1000"),
    ],
)
def test_an_argument_with_two_readings_is_refused(annotation, written, cause):
    with pytest.raises(BadArguments, match=cause):
        as_argument(annotation).parse(json.dumps({"value": written}))


def test_a_run_keeps_values_exact_and_shows_plain_json(perdure):
    seen, told, last = [], [], Key("last", Change, Change())
    picture = Attachment(media_type="image/png", data="aGk=")

    @write_tool(approval=True)
    def update(ctx: Context, change: Change) -> list[Animal]:
        seen.append(change.model_dump(exclude_unset=True))
        ctx.set(last, change)
        return [Dog(name="Rex", tricks=3)]

    @update.undo
    def restore(ctx: Context, change: Change, result: list[Animal]) -> None:
        seen.append((change.model_fields_set, ctx.get(last).model_fields_set, result))

    @tool
    def look_alike() -> dict:
        return {"name": "a", "media_type": "b", "data": "c"}

    @tool
    def photo():
        return [picture, -math.inf]

    @node
    def give_up(ctx: Context, text: str) -> Change:
        told.extend(message for message in ctx.history.messages if isinstance(message, ToolResult))
        raise Fail("enough")

    helper = Agent("helper", tools=[update, look_alike, photo]).strategy

    @strategy
    async def flow(steps: Steps, change: Change) -> Change:
        await steps.call(update, change)
        return change if change.email else await steps.run(give_up, await steps.run(helper, "go"))

    agent = Agent("desk", strategy=flow)
    assert perdure.run(agent, Change(email="a@b"), replies=["yes"]).model_fields_set == {"email"}
    (write,) = perdure.info.writes
    dog = {"name": "Rex", "tricks": 3, "is_clever": True}
    assert (write.arguments, write.result) == ({"change": perdure.info.result}, [dog])
    assert perdure.info.result == {"name": None, "email": "a@b"}

    script = [call(update, change={"name": "Bo"}), call(look_alike), call(photo), "Done."]
    with pytest.raises(RunError, match="enough"):
        perdure.run(agent, Change(name="Ada"), script, replies=["yes", "yes"])
    undone = ({"name"}, {"name"}, [Dog(name="Rex", tricks=3)])
    assert seen == [{"email": "a@b"}, {"name": "Ada"}, {"name": "Bo"}, undone, undone]
    assert [(json.loads(result.text), result.attachments) for result in told] == [
        ([dog], ()),
        (look_alike(), ()),
        (["(attached: attachment)", "-Infinity"], (picture,)),
    ]


def test_an_input_with_two_readings_starts_no_run(perdure):
    @node
    def plan(day: datetime) -> str: ...

    with pytest.raises(InputError, match="since 1970"):
        perdure.run(Agent("diary", strategy=plan), "20260314")


async def test_http_shows_a_subclass_and_hides_an_excluded_field(perdure):
    class Visit(Change):
        day: datetime | None = None

    class Kennel(BaseModel):
        animals: list[Animal]
        code: str = Field(exclude=True)

    @node
    def adopt(change: Visit) -> Kennel:
        return Kennel(animals=[Dog(name=",".join(change.model_fields_set), tricks=1)], code="1234")

    async def as_ada(request):
        return Identity(user="ada")

    async with perdure.client(Agent("kennel", strategy=adopt)) as client:
        server = Api(client, authenticate=as_ada).server()
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(server), base_url="http://localhost"
        ) as http:
            for _ in range(2):
                body, headers = {"input": {"name": "Rex"}}, {"Idempotency-Key": "k"}
                run = (await http.post("/agents/kennel/runs?wait=30", json=body, headers=headers)).json()
                assert run["result"] == {"animals": [{"name": "name", "tricks": 1, "is_clever": False}]}
            refused = await http.post("/agents/kennel/runs", json={"input": {"day": "20260314"}})
            assert (refused.status_code, "since 1970" in refused.text) == (422, True)
        assert (await (await client.get(run["id"])).result()).code == "1234"
