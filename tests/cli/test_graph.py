import re

from perdure import Agent, Graph, node
from perdure.strategies.function import strategy
from perdure.strategies.mermaid import mermaid
from perdure.strategies.parallel import parallel
from perdure.strategies.steps import Steps


@node
def same(number: int) -> int:
    return number


def is_even(number):
    return number % 2 == 0


def edges(chart):
    """Each edge with the names of its ends in place of their ids."""
    names = dict(re.findall(r'(n\d+)[\[({]+"(.*)"', chart))
    return [
        re.sub(r"\bn\d+\b", lambda id: names[id[0]], line.strip())
        for line in chart.splitlines()
        if "->" in line
    ]


def test_edges_are_labelled_with_their_conditions(cli):
    a, b, c = (same.named(name) for name in "abc")
    g = Graph("g", input=int, output=int)
    g.add(
        g.start >> a,
        a.when(lambda n: n == 1).map(lambda n: n + 1).when(lambda n: n != 5) >> b >> g.finish,
        a.when(is_even) >> c >> a,
        a.when(eval("lambda n: n")) >> b,
        a.otherwise() >> g.finish,
    )
    cli.use(Agent("only", strategy=g))
    assert edges(cli("graph").out) == [
        "start --> a",
        'a -->|"n == 1 and n != 5"| b',
        'a -->|"is_even"| c',
        'a -->|"condition"| b',
        'a -->|"otherwise"| finish',
        "b --> finish",
        "c --> a",
    ]


def test_a_nested_graph_is_a_box_with_shapes_of_its_own():
    inner, outer = Graph("inner", input=int, output=int), Graph("outer", input=int, output=int)
    inner.add(inner.start >> same >> inner.finish)
    outer.add(outer.start >> same >> inner >> outer.finish)
    chart = mermaid(outer)
    assert re.search(r'subgraph n\d+\["inner"\]\n.*"start".*\n.*"same".*\n.*"finish".*\n  end', chart)
    assert len(set(re.findall(r'(n\d+)\["same"', chart))) == 2
    assert len(edges(chart)) == 5


def test_a_name_stays_text():
    chart = mermaid(same.named('x"] --> <b>end</b> %% `'))
    assert '["x#34;#93; --#62; #60;b#62;end#60;/b#62; #37;#37; #96;"]' in chart


@strategy
async def countdown(steps: Steps, number: int) -> int:
    return await steps.run(countdown, number - 1) if number else await steps.run(same, 0)


def test_a_function_branches_and_an_agent_as_a_tool_are_drawn_too():
    assert {"what next? -.-> same", "what next? -.-> countdown"} <= set(edges(mermaid(countdown)))
    both = edges(mermaid(parallel(same.named("a"), same.named("b"))))
    assert {"start --> split", "split --> a", "b --> merge", "merge --> finish"} <= set(both)
    boss = Agent("boss", tools=[Agent("clerk").as_tool()])
    assert 'boss -.->|"tool"| clerk' in edges(mermaid(boss.strategy))
