import asyncio
import json
from datetime import timedelta

from perdure.http import Api, BearerJWT
from perdure.testing import call
from tests.fixtures.workers import eventually
from tests.http import kit
from tests.http.kit import bearer, follow, ledger, pay

WAIT = {"wait": 60}
OPERATOR = bearer("olga", operator=True)


async def post(http, path, body=None, **options):
    response = await http.post(path, json=body, params=WAIT, **options)
    assert response.status_code == 200, response.text
    return response.json()


async def test_a_run_takes_typed_input_acts_as_the_tokens_user_and_gives_a_typed_result(served):
    async with served() as http:
        run = await post(http, "/agents/quote/runs", {"input": {"item": "tea", "count": 3}})
        assert run["result"] == {"customer": "ada", "item": "tea", "total": "7.50"}
        assert (await http.get(f"/runs/{run['id']}")).json() == run

        wrong = await http.post("/agents/quote/runs", json={"input": {"item": "tea", "count": "many"}})
        assert (wrong.status_code, "body.input.count" in wrong.json()["detail"]) == (422, True)
        as_bob = await http.post("/agents/quote/runs", json={"input": {"item": "tea"}, "user": "bob"})
        assert as_bob.status_code == 422

        odd = "nul \0, half \ud800, line\n\ndata: x"
        sent = {"content": json.dumps({"input": odd}), "headers": {"content-type": "application/json"}}
        asked = (await http.post("/agents/asker/runs", params=WAIT, **sent)).json()
        assert asked["question"]["text"] == odd
        assert (await follow(http, asked["id"], params={"to_end": False}))[-1][2] == asked


async def test_openapi_shows_each_agents_own_types(served):
    async with served(worker=False) as http:
        document = (await http.get("/openapi.json")).json()
    start, schemas = document["paths"]["/agents/quote/runs"]["post"], document["components"]["schemas"]

    def resolved(holder):
        return schemas[holder["$ref"].rpartition("/")[2]]["properties"]

    body = resolved(start["requestBody"]["content"]["application/json"]["schema"])
    answer = resolved(start["responses"]["200"]["content"]["application/json"]["schema"])
    assert list(resolved(body["input"])) == ["item", "count"]
    assert list(resolved(answer["result"]["anyOf"][0])) == ["customer", "item", "total"]
    assert start["security"] == [{"HTTPBearer": []}]


async def test_an_idempotency_key_gives_one_run_for_each_user(served):
    key, order = {"idempotency-key": "k1"}, {"input": {"item": "tea"}}
    async with served() as http:
        runs = await asyncio.gather(*(post(http, "/agents/quote/runs", order, headers=key) for _ in range(5)))
        bobs = await post(http, "/agents/quote/runs", order, headers=key | bearer("bob"))
        other = await http.post("/agents/quote/runs", json={"input": {"item": "rum"}}, headers=key)
        listed = (await http.get("/runs")).json()
    assert {run["id"] for run in runs} == {run["id"] for run in listed} != {bobs["id"]}
    assert (len(listed), bobs["result"]["customer"]) == (1, "bob")
    assert (other.status_code, "another input" in other.text) == (409, True)


async def test_an_idempotency_key_of_an_erased_run_gets_a_conflict(perdure):
    request = {"json": {"input": {"item": "tea"}}, "headers": {"idempotency-key": "erased"} | bearer("ada")}
    async with perdure.client(kit.app) as client:
        api = Api(client, authenticate=BearerJWT(secret=kit.SECRET))
        async with kit.serving(api.server()) as http:
            assert (await http.post("/agents/quote/runs?wait=30", **request)).json()["status"] == "succeeded"
            await client.prune(timedelta())  # like `forget`, until Temporal has carried out the deletion
            again = await http.post("/agents/quote/runs", **request)
        assert (again.status_code, "Use a new key" in again.text, await client.list()) == (409, True, [])


async def test_a_user_reaches_nothing_of_another_users_runs_and_sessions(served):
    bob = bearer("bob")
    async with served() as http:
        run = await post(http, "/agents/asker/sessions/s/messages", {"input": "PIN?"})
        url, question = f"/runs/{run['id']}", {"question_id": run["question"]["id"]}
        tries = [
            await http.get(url, headers=bob),
            await http.get(f"{url}/events", headers=bob),
            await http.post(f"{url}/reply", json={"text": "1"}, headers=bob),
            await http.post(f"{url}/approve", json=question, headers=bob),
            await http.post(f"{url}/cancel", headers=bob),
        ]
        missing = await http.get("/runs/none", headers=bob)
        assert {(r.status_code, r.text.replace(run["id"], "none")) for r in tries} == {(404, missing.text)}
        assert (await http.get("/runs", params={"session": "s"}, headers=bob)).json() == []
        assert (await http.get("/runs", params={"user": "ada"}, headers=bob)).status_code == 403

        his = await post(http, "/agents/asker/sessions/s/messages", {"input": "Mine?"}, headers=bob)
        assert (his["user"], his["question"]["text"]) == ("bob", "Mine?")
        waiting = await http.get("/runs", params={"status": "waiting", "user": "ada"}, headers=OPERATOR)
        assert waiting.json() == [run]

        answered = await post(http, "/agents/asker/sessions/s/messages", {"input": "1234"})
        assert (answered["id"], answered["result"]) == (run["id"], "1234")


async def test_an_approval_needs_its_id_and_a_cancel_undoes_the_write(served):
    script = call(pay, amount=500), call(pay, amount=200), call("ask_user", question="More?")
    async with served(*script) as http:
        run = await post(http, "/agents/clerk/runs", {"input": "Pay up"})
        url, first = f"/runs/{run['id']}", {"question_id": run["question"]["id"]}
        assert (await http.post(f"{url}/reply", json={"text": "yes"})).status_code == 409

        run = await post(http, f"{url}/approve", first | {"approved": False, "reason": "yes"})
        assert (await http.post(f"{url}/approve", json=first)).status_code == 409
        assert ledger == []

        run = await post(http, f"{url}/approve", {"question_id": run["question"]["id"]})
        assert (ledger, run["question"]["text"]) == ([200], "More?")
        assert (
            await http.post(f"{url}/approve", json={"question_id": run["question"]["id"]})
        ).status_code == 409

        assert (await post(http, f"{url}/cancel"))["status"] == "cancelled"
        assert ledger == [200, -200]
        assert (await http.post(f"{url}/reply", json={"text": "late"})).status_code == 409


async def test_only_an_operator_sees_why_a_run_is_paused_and_may_resolve_resume_or_roll_back(served):
    async with served(call(pay, amount=13), RuntimeError("a bug"), "Paid.", "Not paid.") as http:
        run = await post(http, "/agents/clerk/runs", {"input": "Pay up"})
        url = f"/runs/{run['id']}"
        seen = await follow(http, run["id"], params={"to_end": False})
        assert (run["status"], "internal-host-7" in f"{run}{seen}") == ("paused", False)
        assert "internal-host-7" in (await http.get(url, headers=OPERATOR)).json()["reason"]

        done = {"verdict": "done", "result": "paid"}
        for path, body in (("resolve", done), ("resume", None), ("rollback", {"to": 1})):
            assert (await http.post(f"{url}/{path}", json=body)).status_code == 403
        assert (await http.get(f"{url}/details")).status_code == 403

        assert "a bug" in (await post(http, f"{url}/resolve", done, headers=OPERATOR))["reason"]
        assert (await post(http, f"{url}/resume", headers=OPERATOR))["result"] == "Paid."
        first = (await http.get(f"{url}/details", headers=OPERATOR)).json()["checkpoints"][0]["number"]
        (undone,) = await post(http, f"{url}/rollback", {"to": first}, headers=OPERATOR)

        async def has_gone_on():
            return (await http.get(url)).json()["result"] == "Not paid."

        await eventually(has_gone_on)
        assert (undone["arguments"], ledger) == ({"amount": 13}, [13, -13])


async def test_a_stream_resumes_after_its_last_event_id_and_then_tells_a_browser_to_stop(served):
    async with served() as http:
        run = await post(http, "/agents/asker/runs", {"input": "Name?"})
        *before, (_, _, waiting) = await follow(http, run["id"], params={"to_end": False})
        await post(http, f"/runs/{run['id']}/reply", {"text": "Ada"})
        *after, (end, _, last) = await follow(http, run["id"], headers={"last-event-id": before[-1][0]})

        assert before + after == (await follow(http, run["id"]))[:-1]
        assert (waiting["status"], after[0][1], last["result"]) == ("waiting", "answered", "Ada")
        for id, status in ((end, 204), ("nonsense", 422), ("9" * 30, 422)):
            response = await http.get(f"/runs/{run['id']}/events", headers={"last-event-id": id})
            assert response.status_code == status


async def test_a_wait_that_runs_out_gives_the_run_as_it_is(served):
    async with served(worker=False) as http:
        response = await http.post("/agents/asker/runs", json={"input": "?"}, params={"wait": 0.05})
    assert response.json()["status"] == "running"
