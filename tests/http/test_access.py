"""Roles, the shell and the files, who can cause an undo, and what a customer sees."""

import asyncio
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest
from fastapi import BackgroundTasks
from pydantic import BaseModel

from perdure import (
    Agent,
    App,
    Context,
    Fail,
    Files,
    Shell,
    Steps,
    WaitFor,
    ask_user,
    strategy,
    tool,
    write_tool,
)
from perdure.errors import DefinitionError, Forbidden
from perdure.http import Api, BearerJWT, Caller, Identity, Limits
from perdure.testing import call
from tests.http import kit
from tests.http.kit import bearer, follow, ledger, pay

DEVELOPER, OPERATOR = bearer("ada", roles=["developer"]), bearer("olga", operator=True)
ASK = call("ask_user", question="Go on?")

coder = Agent("coder", tools=[ask_user, pay], roles=["developer"])


@pytest.fixture
def serve(perdure):
    ledger.clear()

    @asynccontextmanager
    async def serving(app, *script, routes=lambda api: None):
        async with perdure.client(app, model=script) as client:
            api = Api(client, authenticate=BearerJWT(secret=kit.SECRET), limits=Limits(rate=100_000))
            routes(api)
            async with kit.serving(api.server(), headers=bearer("ada"), params={"wait": 60}) as http:
                yield http, client

    return serving


async def post(http, path, headers=None, **body):
    response = await http.post(path, json=body, headers=headers)
    assert response.status_code == 200, response.text
    return response.json()


async def results(client, id):
    return [event.text for event in await (await client.get(id)).events() if event.kind == "tool_returned"]


@pytest.mark.parametrize("roles", ["staff", [""], [1], 7])
def test_an_agents_roles_are_a_list_of_names(roles):
    with pytest.raises(DefinitionError, match="roles="):
        Agent("a", roles=roles)


async def test_roles_hold_on_an_apps_own_routes_and_in_a_session_that_another_agent_shares(serve):
    refused = asyncio.Event()

    def routes(api):
        async def later(user):
            try:
                await (await api.client()).start(coder, "Hi", user=user)
            except Forbidden:
                refused.set()

        @api.router.post("/own/{way}")
        async def own(way: str, caller: Caller, tasks: BackgroundTasks, id: str = "") -> None:
            client = await api.client()
            ways = {
                "api": lambda: api.start(coder, "Hi", caller),
                "client": lambda: client.start(coder, "Hi", user=caller.user),
                "schedule": lambda: client.schedules.create("s", coder, "Hi", every=timedelta(days=1)),
            }
            if way == "later":
                tasks.add_task(later, caller.user)
            elif way in ways:
                await ways[way]()
            else:
                await getattr(await client.get(id), way)(1)

    async with serve(App([coder, kit.asker]), ASK, "Done.", routes=routes) as (http, client):
        assert [agent["name"] for agent in (await http.get("/agents")).json()] == ["asker"]
        assert len((await http.get("/agents", headers=DEVELOPER)).json()) == 2
        assert (await http.get("/agents", headers=bearer("ada", roles={"developer": 0}))).status_code == 401
        run = await post(http, "/agents/coder/sessions/s/messages", DEVELOPER, input="Hi")

        # The same user, whose token no longer has the role.
        for way in ("api", "client", "schedule", "fork", "rollback"):
            assert (await http.post(f"/own/{way}", params={"id": run["id"]})).status_code == 403, way
        await post(http, "/own/later")
        await asyncio.wait_for(refused.wait(), 30)
        for path, body in (
            ("/agents/asker/sessions/s/messages", {"input": "Pay me"}),
            (f"/runs/{run['id']}/reply", {"text": "Pay me"}),
            (f"/runs/{run['id']}/cancel", None),
        ):
            assert (await http.post(path, json=body)).status_code == 403, path
        with pytest.raises(Forbidden, match="needs the role developer"):
            await client.start(coder, "Hi", roles=["staff"])

        assert [each.id for each in await client.list()] == [run["id"]]
        assert (await post(http, f"/runs/{run['id']}/reply", DEVELOPER, text="Yes"))["result"] == "Done."


async def test_a_sub_agent_is_called_only_in_a_run_whose_caller_has_its_role(serve):
    front, direct = Agent("front", tools=[coder.as_tool()]), Agent("direct", strategy=coder.as_node())
    delegate = call("coder", input="Pay")
    script = delegate, "No.", delegate, call(pay, amount=5), "Paid.", "Done."
    async with serve(App([front, direct]), *script) as (http, _):
        assert (await post(http, "/agents/front/runs", input="Pay"))["result"] == "No."
        failed = await post(http, "/agents/direct/runs", input="Pay")
        assert (failed["status"], "coder was not called" in failed["reason"], ledger) == ("failed", True, [])
        assert (await post(http, "/agents/front/runs", DEVELOPER, input="Pay"))["result"] == "Done."
        assert ledger == [5]


async def test_the_shell_and_files_refuse_a_customer_unless_the_agent_names_its_roles(serve, tmp_path):
    shell = Shell(tmp_path)

    @write_tool
    def wrapped(ctx: Context) -> str:
        """Calls the shell as a function."""
        return shell.run_command(ctx, "touch made").output

    tools = [shell, Files(tmp_path), wrapped]
    app = App([Agent("open", tools=tools), Agent("named", tools=tools, roles=["developer"])])
    write = call("write_file", path="made", content="x")
    tries = call("run_command", command="touch made"), call("list_files"), write, call(wrapped), "No."
    async with serve(app, *tries, write, "No.", write, "Done.", call(wrapped), "Done.") as (http, client):
        run = await post(http, "/agents/open/runs", DEVELOPER, input="Go")  # and is asked for no approval
        assert ["only operators may" in text for text in await results(client, run["id"])] == [True] * 4
        fork = await (await client.get(run["id"])).fork(1)
        assert (await fork.result(), (tmp_path / "made").exists()) == ("No.", False)

        for agent, caller in (("open", OPERATOR), ("named", DEVELOPER)):
            await post(http, f"/agents/{agent}/runs", caller, input="Go")
            (tmp_path / "made").unlink()


async def test_a_customers_words_take_an_operators_authority_from_a_run_and_a_yes_does_not(serve, tmp_path):
    editor = Agent("editor", tools=[ask_user, Shell(tmp_path)])
    script = call("run_command", command="touch a"), ASK, call("run_command", command="touch b"), "Done."
    async with serve(App([editor]), *script) as (http, client):
        run = await client.start(editor, "Go", user="ada", session="s")
        await post(http, f"/runs/{run.id}/approve", question_id=(await run.wait()).question.id)
        ended = await post(http, "/agents/editor/sessions/s/messages", input="Now make b")
        assert (ended["result"], (tmp_path / "a").exists(), (tmp_path / "b").exists()) == (
            "Done.",
            True,
            False,
        )


async def test_a_run_with_no_recorded_principal_gets_the_files_only_from_an_operator(serve, tmp_path):
    editor, listing = Agent("editor", tools=[ask_user, Files(tmp_path)]), call("list_files")
    async with serve(App([editor]), *[ASK, listing, "Done."] * 3) as (http, client):

        async def from_the_first_release(id=None):
            run = await client.start(editor, "Go", user="ada", id=id)
            await run.wait()
            with client.app.store.runs.lock(run.record.uuid) as locked:
                locked.update(principal=None)
            return await client.get(run.id)

        run = await from_the_first_release()
        await post(http, f"/runs/{run.id}/reply", text="yes")
        assert "only operators may" in (await results(client, run.id))[-1]

        run = await from_the_first_release()
        await run.workflow.signal("reply", "yes")
        assert "did not record who" in (await run.wait()).reason
        await run.resume()
        assert (await run.result(), "Not run" in (await results(client, run.id))[-1]) == ("Done.", False)

        run = await from_the_first_release("an-id-that-no-route-makes")
        await run.workflow.signal("reply", "yes")
        assert (await run.wait()).result == "Done."


@strategy(uses=[pay])
async def transfer(steps: Steps, amount: int) -> str:
    await steps.call(pay, amount)
    raise Fail(await steps.ask("Anything else?"))


bank = Agent("bank", strategy=transfer, user_can_undo=False)


async def test_only_an_operator_can_cause_an_undo_where_the_agent_says_so(serve):
    async with serve(App([bank, kit.clerk]), "Noted.") as (http, client):
        cancelled = await post(http, "/agents/bank/sessions/s/messages", input=1)
        assert (await post(http, f"/runs/{cancelled['id']}/cancel"))["status"] == "cancelled"
        failed = await post(http, "/agents/bank/runs", input=2)
        assert (await post(http, f"/runs/{failed['id']}/reply", text="Fail!"))["status"] == "failed"
        with pytest.raises(Forbidden):
            await (await client.get(failed["id"], roles=[])).rollback(1)
        assert ledger == [1, 2]

        turn = await post(http, "/agents/clerk/sessions/s/messages", input="Did it go?")
        told = [message.text for message in await (await client.get(turn["id"])).transcript()]
        assert any('took effect, and they stand: pay({"amount": 1})' in text for text in told)

        with pytest.raises(Forbidden):
            await (await client.get(failed["id"], roles=[])).undo()
        await post(http, f"/runs/{cancelled['id']}/undo", OPERATOR)
        other = await post(http, "/agents/bank/runs", input=3)
        await post(http, f"/runs/{other['id']}/cancel", OPERATOR)
        assert ledger == [1, 2, -1, 3, -3]
    assert not Agent("front", tools=[bank.as_tool()]).user_can_undo


async def test_a_cancel_that_only_stops_a_run_still_settles_its_write(serve):
    async with serve(App([bank])) as (http, client):
        run = await client.get((await post(http, "/agents/bank/runs", input=13))["id"])  # the line drops
        assert (await post(http, f"/runs/{run.id}/cancel"))["status"] == "paused"
        await run.resolve("done", "paid")
        info = await run.wait(to_end=True)
        assert (info.status, [write.state for write in info.writes], ledger) == ("cancelled", ["done"], [13])


async def test_an_app_can_keep_all_that_its_tools_take_and_give_from_customers(serve):
    @tool
    def score(ctx: Context, key: str) -> str:
        """Give a fraud score."""
        ctx.note("SECRET note")
        return "SECRET score"

    @write_tool
    def flag(why: str) -> str:
        """Flag the account."""
        return "SECRET receipt"

    @tool
    def block() -> str:
        """Refuse."""
        raise Fail("SECRET reason")

    analyst = Agent("analyst")
    app = App([Agent("desk", tools=[score, flag, block, analyst.as_tool()])], hide_tool_data=True)
    calls = call(score, key="SECRET"), call(score, key=["SECRET"]), call(flag, why="SECRET")
    script = *calls, call("analyst", input="SECRET task"), "SECRET finding", call(block), "All is well."
    async with serve(app, *script) as (http, client):
        failed = await post(http, "/agents/desk/runs", input="Hi")
        run, api = await client.get(failed["id"]), Api(client)
        info = await run.show()
        stored = [info, *info.writes, *await run.transcript()]
        events = await follow(http, run.id)
        seen = [failed, events, (await http.get("/runs")).json()]
        seen += [api.visible(item, Identity("ada", roles=["staff"])) for item in stored]
        assert (failed["status"], "SECRET" in str(seen)) == ("failed", False)
        assert ("tool_called", "flag") in [(kind, data.get("name")) for _, kind, data in events]

        whole = str(await follow(http, run.id, headers=OPERATOR))
        assert all(f"SECRET {word}" in whole for word in ("note", "score", "receipt", "finding", "reason"))
        answered = await post(http, "/agents/desk/runs", input="Hi")
        events = await follow(http, answered["id"])
        assert [data["text"] for _, kind, data in events if kind == "model_replied"] == ["All is well."]


async def test_an_operator_who_decides_for_the_user_is_not_named_and_is_not_quoted_as_the_user(serve):
    @write_tool(approval=True)
    def send(amount: int) -> None:
        ledger.append(amount)

    script = [call(send, amount=1), call(send, amount=2), "Not sent."]
    async with serve(App([Agent("desk", tools=[send])]), *script) as (http, client):
        first = await post(http, "/agents/desk/runs", input="Hi")
        url, refusal = f"/runs/{first['id']}", {"question_id": first["question"]["id"], "approved": False}
        second = await post(http, f"{url}/approve", OPERATOR, **refusal, reason="looks shady")
        late = await http.post(f"{url}/approve", json=refusal)
        await post(http, f"{url}/reply", OPERATOR, text="Call us.", question_id=second["question"]["id"])

        run = await client.get(first["id"])
        await run.result()
        seen = f"{await follow(http, run.id)}{late.text}{(transcript := await run.transcript())}"
        assert (late.status_code, "shady" in seen, "olga" in seen, ledger) == (409, False, False, [])
        refused = "Not run: an approver (an operator) refused it."
        assert [message.text for message in transcript if message.text.startswith("Not run")] == [
            refused,
            f"{refused} The approver's message for the user: Call us.",
        ]
        trail = [(each.decided_by, each.reason) for each in (await run.show()).approvals]
        assert trail == [("olga", "looks shady"), ("olga", "Call us.")]


async def test_a_customer_is_not_told_that_a_wait_for_a_signal_is_a_fault(serve):
    class Parcel(BaseModel): ...

    async with serve(App([Agent("desk", strategy=WaitFor(Parcel))], hide_tool_data=True)) as (http, _):
        shown = await post(http, "/agents/desk/runs", input="Hi")
    assert (shown["status"], shown["reason"]) == ("waiting", "It waits for the signal Parcel.")
