import httpx
import pytest

from perdure.http import Api, BearerJWT
from tests.engine.durability.kit import reaches
from tests.engine.durability.world import World
from tests.http import staffed
from tests.http.kit import SECRET, bearer, follow, serving
from tests.http.process import running

ADA, KIM, ROOT = bearer("ada", roles=["staff"]), bearer("kim", roles=["staff"]), bearer("root", operator=True)
BOB = bearer("bob", roles=["carrier"])


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD", str(tmp_path))
    return World(tmp_path)


async def test_staff_see_and_decide_their_approvals_and_nothing_more(perdure, world):
    async with (
        perdure.client(staffed.app) as client,
        serving(Api(client, authenticate=BearerJWT(secret=SECRET)).server(), headers=ADA) as http,
    ):
        run = await client.start("desk", "Refund me", user="ada")
        id, url = (await reaches(run, "waiting")).question.id, f"/runs/{run.id}"

        async def inbox(who):
            return [each["arguments"] for each in (await http.get("/approvals", headers=who)).json()]

        async def approve(who, wait=0, **body):
            return await http.post(
                f"{url}/approve?wait={wait}", json={"question_id": id, **body}, headers=who
            )

        assert [await inbox(who) for who in (KIM, ROOT, ADA, BOB)] == [[{"amount": 900}]] * 2 + [[]] * 2
        assert (await http.get("/approvals?after=nonsense", headers=KIM)).status_code == 422
        for body in ({"text": "any news?"}, {"text": "yes", "question_id": id}):
            told = (await http.post(f"{url}/reply?wait=30", json=body)).json()
            assert (told["status"], "waiting for approval" in told["question"]["text"]) == ("waiting", True)
        refused = [
            await approve(ADA),
            await approve(bearer("ada", operator=True)),
            await approve(BOB),
            await approve(KIM, question_id="q1"),
            await approve(KIM, arguments={"amount": "lots"}),
            await approve(KIM, approved=False, arguments={"amount": 1}),
            await http.get(url, headers=KIM),
            await http.post(f"{url}/cancel", headers=KIM),
        ]
        assert [each.status_code for each in refused] == [403, 403, 404, 404, 422, 422, 404, 404]

        done = await approve(KIM, 30, arguments={"amount": 150}, reason="looks shady")
        assert (done.json()["status"], "secret" in done.text) == ("succeeded", False)
        assert (await approve(ROOT, approved=False)).status_code == 409
        assert "shady" not in f"{await follow(http, run.id)}{(await http.get(url)).text}"
        (write,) = (await http.get(f"{url}/details", headers=ROOT)).json()["writes"]
        assert (write["approved_by"], write["approvals"][0]["reason"]) == ("kim", "looks shady")
    assert world.effects() == ["refund 150"]


@pytest.mark.slow
async def test_a_decision_outlives_a_server_and_a_worker_that_are_killed_before_its_write(
    perdure, workers, world, tmp_path
):
    hosted, env = "tests.http.staffed:trapped_app", {**perdure.env, "PERDURE_JWT_SECRET": SECRET}
    async with perdure.client(staffed.app, worker=False) as client:
        async with client.worker():
            run = await client.start("desk", "Refund me", user="ada")
            id = (await reaches(run, "waiting")).question.id
        world.trap("before settle", "kill")
        with running(["perdure", "--app", hosted, "serve", "--port", "0"], env, tmp_path / "log") as server:
            url = (await server.logged("serving"))["url"]
            async with httpx.AsyncClient(base_url=url, timeout=90, trust_env=False, headers=KIM) as http:
                with pytest.raises(httpx.TransportError):
                    await http.post(
                        f"/runs/{run.id}/approve", json={"question_id": id, "arguments": {"amount": 5}}
                    )
            assert await world.sprung("before settle") == server.pid

        world.trap(f"{run.id} after check", "kill")
        assert await workers.spawn(hosted).exited() == -9
        assert world.effects() == []
        async with client.worker():
            (write,) = (await reaches(run, "succeeded")).writes
        assert [event.kind for event in await run.events()].count("approval_granted") == 1
    assert (world.effects(), write.approved_by) == (["refund 5"], "kim")
