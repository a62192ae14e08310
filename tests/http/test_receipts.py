from perdure.http import Api, BearerJWT
from perdure.testing import call
from tests.http import kit


async def test_a_customer_sees_writes_without_results_and_only_an_operator_undoes_them(served):
    operator = kit.bearer("kim", operator=True)
    async with served(call(kit.pay, amount=7), "Done.") as http:
        run = (await http.post("/agents/clerk/runs?wait=60", json={"input": "Pay"})).json()
        receipt = [{"tool": "pay", "state": "done", "step": "3", "arguments": {"amount": 7}}]
        assert run["writes"] == receipt
        assert (await http.get(f"/runs/{run['id']}?wait=1")).json()["writes"] == receipt
        assert (await http.get("/runs")).json()[0]["writes"] == receipt
        assert (await kit.follow(http, run["id"]))[-1][2]["writes"] == receipt

        route = f"/runs/{run['id']}/undo?wait=60"
        assert (await http.post(route)).status_code == 403
        (planned,) = (await http.post(route, json={"dry_run": True}, headers=operator)).json()
        assert (planned["state"], kit.ledger) == ("done", [7])
        (undone,) = (await http.post(route, headers=operator)).json()
        assert (undone["state"], kit.ledger) == ("undone", [7, -7])


async def test_a_customer_does_not_see_the_replays_of_their_runs(perdure):
    async with perdure.client(kit.app) as client:
        run = await client.start(kit.quote, kit.Order(item="tea"), user="ada")
        await run.result()
        again, api = await run.replay(), Api(client, authenticate=BearerJWT(secret=kit.SECRET))
        async with kit.serving(api.server(), headers=kit.bearer("ada")) as http:
            assert [each["id"] for each in (await http.get("/runs")).json()] == [run.id]
            assert (await http.get(f"/runs/{again.id}")).status_code == 404
            listed = (await http.get("/runs", headers=kit.bearer("kim", operator=True))).json()
            assert [each["is_rehearsal"] for each in listed] == [True, False]
