import pytest

from perdure import Agent, Graph, node
from perdure.errors import DefinitionError


@node
def count(text: str) -> int:
    return len(text)


@node
def spell(number: int) -> str:
    return str(number)


@node
def again(text: str) -> str:
    return text


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (lambda g: [], "no path leads from start to the finish"),
        (lambda g: [g.start >> g.finish, again >> g.finish], "no path leads from the start to again"),
        (
            lambda g: [g.start.when(bool) >> count, g.start >> g.finish],
            "no path leads from count to the finish",
        ),
        (lambda g: [g.start >> again, again.when(bool) >> g.finish], r"Add again\.otherwise\(\)"),
        (lambda g: [g.start >> again >> g.finish, again >> count], "again >> count can never be taken"),
        (lambda g: [g.start >> count >> again], r"count gives int, again takes str\. Add \.map"),
        (lambda g: [g.start >> again >> count.named("again")], "two nodes are called again"),
        (lambda g: [g.start >> again.function.call], "again is not a node"),
        (lambda g: [(g.start >> again).when(bool)], "the edge from again leads nowhere"),
        (lambda g: [g.start >> g.finish >> again], "no edge may leave the finish"),
    ],
)
def test_an_incomplete_graph_is_refused_naming_the_node(edges, message):
    g = Graph("g", input=str, output=str)
    with pytest.raises(DefinitionError, match=message):
        g.add(*edges(g))
        Agent("a", strategy=g)


def test_an_incomplete_graph_inside_another_is_refused():
    inner, outer = Graph("inner", input=str, output=str), Graph("outer", input=str, output=str)
    outer.add(outer.start >> inner >> outer.finish)
    with pytest.raises(DefinitionError, match="Graph inner"):
        Agent("a", strategy=outer)


def test_one_node_serves_several_graphs_and_edges_are_tried_in_order(perdure):
    plain, choosy = Graph("plain", input=str, output=int), Graph("choosy", input=str, output=str)
    plain.add(plain.start >> count >> plain.finish)
    choosy.add(
        choosy.start >> count,
        count.when(lambda n: n > 2).map(lambda n: -n) >> spell >> choosy.finish,
        count.when(lambda n: n > 1).map(lambda n: "second") >> choosy.finish,
        count.otherwise() >> spell >> choosy.finish,
    )
    assert perdure.run(Agent("plain", strategy=plain), "abc") == 3
    assert [perdure.run(Agent("a", strategy=choosy), text) for text in ("abc", "ab", "a")] == [
        "-3",
        "second",
        "1",
    ]
