"""`--meta`, the filters and pages of `list`, and `cost`."""

from perdure import Agent

greeter = Agent("greeter", instructions=lambda ctx: ctx.metadata.get("tenant", "nobody"))


def test_runs_are_found_and_their_cost_is_summed_by_metadata(cli, id):
    cli.use(greeter, *[lambda request: request.instructions] * 3)
    assert "acme" in cli("run", "greeter", "Hi", "--id", id, "--meta", "tenant = acme", "--meta", "q=a=b").out
    cli("fork", id, "--at", 1, "--id", f"{id}-fork", "--meta", "q=c")
    cli("run", "greeter", "Hi")

    (fork,) = cli("list", "--meta", "tenant=acme", "--since", "today", "--limit", 1, "--json").json
    (source,) = cli("list", "--meta", "tenant=acme", "--after", fork["cursor"], "--json").json
    assert fork["metadata"] == {"tenant": "acme", "q": "c"}
    assert source["metadata"] == {"tenant": "acme", "q": "a=b"}
    assert "tenant=acme" in cli("show", id).out
    assert cli("list", "--write-state", "Done", "--json").json == []

    sums = cli("cost", "--by", "tenant", "--until", "today", "--json").json
    assert [(row["name"], row["calls"]) for row in sums] == [("acme", 2), (None, 1)]
    assert "greeter" in cli("cost").out
    assert cli("cost", "--until", "yesterday", "--json").json == []

    for arguments, message in [
        (("run", "greeter", "Hi", "--meta", "tenant"), "KEY=VALUE"),
        (("run", "greeter", "Hi", "--meta", "a=1", "--meta", "a=2"), "two values"),
        (("run", "greeter", "Hi", "--meta", "a b=1"), "metadata key"),
        (("run", "greeter", "Hi", "--meta", "a=" + "x" * 201), "at most 200"),
        (("list", "--write-state", "lost"), "no write state"),
        (("list", "--after", "7"), "not a cursor"),
        (("cost", "--since", "today", "--until", "yesterday"), "later than"),
    ]:
        result = cli(*arguments)
        assert result.code == 2 and message in result.err
