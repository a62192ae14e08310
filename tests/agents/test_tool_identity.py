from dataclasses import dataclass
from functools import partial

import pytest

from perdure import write_tool
from perdure.agents.tool_identity import WriteTools


@dataclass
class Account:
    region: str = "eu"
    number: int = 1
    api_key: str = "first"

    @write_tool
    def pay(self, amount: int) -> None: ...


class Labelled(Account):
    tool_identity = "the one account"


def from_closure(region):
    @write_tool
    def pay(amount: int) -> str:
        return region

    return pay


def pay(region: str, amount: int) -> None: ...


def from_partial(region):
    return write_tool(partial(pay, region=region))


def found(before, after):
    """The positions in `after` of the tools that may be the first of `before`."""
    identity = WriteTools(before).identity(before[0])
    return [after.index(tool) for tool in WriteTools(after).matching(identity, after)]


@pytest.mark.parametrize("make", [lambda region: Account(region).pay, from_closure, from_partial])
def test_a_tool_is_told_from_its_namesakes_in_any_order_and_from_its_replacement(make):
    assert found([make("us"), make("eu")], [make("eu"), make("us")]) == [1]
    assert found([make("us"), make("eu")], [make("eu")]) == []
    assert found([make("us")], [make("eu")]) == []


def test_a_number_counts_only_where_it_tells_two_tools_apart():
    assert found([Account(number=1).pay], [Account(number=2).pay]) == [0]
    assert found([Account(number=1).pay, Account(number=2).pay], [Account(number=2).pay]) == []


def test_a_rotated_key_a_declared_identity_and_a_later_change_of_state_make_no_other_tool():
    assert found([Account(api_key="first").pay], [Account(api_key="second").pay]) == [0]
    assert found([Labelled("eu").pay], [Labelled("us").pay]) == [0]
    tools = WriteTools([(account := Account()).pay])
    account.region = "changed by a call"
    assert WriteTools([]).matching(tools.identity(account.pay), [Account().pay])


def test_tools_that_differ_in_nothing_visible_are_marked_ambiguous():
    one, other = Account(api_key="one").pay, Account(api_key="other").pay
    assert WriteTools([one, other]).identity(one).is_ambiguous
    assert not WriteTools([one, Account("us").pay]).identity(one).is_ambiguous


def test_a_namesake_that_a_deploy_adds_does_not_pass_for_the_tool_that_was_there():
    def in_module(name):
        def pay(amount: int) -> None: ...

        pay.__module__ = name
        return write_tool(pay)

    assert found([in_module("eu")], [in_module("us"), in_module("eu")]) == [1]
    assert found([Account(number=1).pay], [Account(number=2).pay, Account(number=1).pay]) == [1]
    assert found([in_module("eu")], [in_module("us"), in_module("uk")]) == [0, 1]
