"""Which parts of a value carry a mark."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Generic, NamedTuple, NewType, NotRequired, TypeVar

import pytest
from pydantic import BaseModel, Field, RootModel
from typing_extensions import TypeAliasType, TypedDict

from perdure import Attachment, Grounded, Untrusted, tool
from perdure.agents.marks import Mark, leaves

T = TypeVar("T")


class Mail(BaseModel):
    id: str
    body: Untrusted[str] = Field(alias="Body")


class Base(BaseModel):
    id: str


class Child(Base):
    body: Untrusted[str] | None


class Thread(BaseModel):
    id: str
    body: Untrusted[str] = ""
    replies: list["Thread"] = []


class Bodies(RootModel[list[Untrusted[str]]]):
    pass


@dataclass
class Page(Generic[T]):
    id: str
    items: list[T]


class Row(TypedDict):
    id: str
    body: NotRequired[Untrusted[str]]


class Pair(NamedTuple):
    id: str
    body: Untrusted[str]


MAIL = Mail(id="ours", Body="theirs")


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Mail, MAIL),
        (Any, [MAIL]),
        (list[Mail] | None, [{"id": "ours", "body": "theirs"}]),
        (Base, Child(id="ours", body="theirs")),
        (Thread, Thread(id="ours", replies=[Thread(id="ours", body="theirs")])),
        (tuple[str, Bodies], ("ours", Bodies(["theirs"]))),
        (tuple[str, Bodies], ["ours", ["theirs"]]),
        (Page[Untrusted[str]], Page("ours", ["theirs"])),
        (Row, {"id": "ours", "body": "theirs"}),
        (Pair, Pair("ours", "theirs")),
        (dict[str, Untrusted[str]], {"ours": "theirs"}),
        (dict[Untrusted[str], str], {"theirs": "ours"}),
        (tuple[str, NewType("Text", Untrusted[str])], ("ours", "theirs")),
        (tuple[str, TypeAliasType("Text", Untrusted[str])], ("ours", "theirs")),
        (tuple[Mail | str, Mail], ("ours", "theirs")),
        (Any, ["ours", Attachment(media_type="image/png", data="", name="theirs")]),
    ],
)
def test_a_mark_is_found_in_any_kind_of_type(hint, value):
    assert {(leaf.text, leaf.is_marked) for leaf in leaves(value, hint)} == {
        ("ours", False),
        ("theirs", True),
    }


def test_a_mark_covers_all_that_is_inside_it_and_a_field_under_its_alias():
    assert all(leaf.is_marked for leaf in leaves({"a": [MAIL, 1]}, Untrusted[dict]))
    assert [leaf.text for leaf in leaves({"id": "ours", "Body": "theirs"}, Mail) if not leaf.is_marked] == [
        "ours"
    ]


def test_an_excluded_field_of_an_argument_is_checked_and_one_of_a_result_grounds_nothing():
    class Target(BaseModel):
        iban: Grounded[str] = Field(exclude=True)

    assert [leaf.is_marked for leaf in leaves(Target(iban="a"), Target, Mark.GROUNDED)] == [True]
    assert not list(leaves(Target(iban="a"), Target))


def test_a_number_has_one_spelling():
    assert {leaf.text for leaf in leaves([100, 100.0, Decimal("100.00"), Decimal("1E+2")])} == {"100"}


def test_a_model_is_shown_no_mark():
    def plain(iban: str) -> str: ...
    def marked(iban: Grounded[str]) -> Untrusted[str]: ...

    assert tool(marked).spec.parameters == tool(plain).spec.parameters
