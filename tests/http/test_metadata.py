"""Metadata over HTTP comes from the app's own code, and only operators see it."""

from perdure.http import Api, Identity
from tests.http import kit


async def test_an_authenticator_sets_metadata_and_a_body_cannot(perdure):
    async def who(request):
        user = request.headers["x-user"]
        return Identity(user, operator=user == "kim", metadata={"tenant": f"of-{user}"})

    async with perdure.client(kit.app, worker=False) as client:
        api = Api(client, authenticate=who)
        async with kit.serving(api.server(), headers={"x-user": "ada"}) as http:
            forged = await http.post("/agents/clerk/runs", json={"input": "Hi", "metadata": {"tenant": "x"}})
            assert forged.status_code == 422
            first = (await http.post("/agents/clerk/runs", json={"input": "Hi"})).json()
            second = await api.start(
                kit.clerk, "Hi", Identity("ada"), metadata={"tenant": "of-ada", "a": "b"}
            )
            assert first["metadata"] == {}
            assert (await http.get("/runs?meta=tenant=of-ada")).status_code == 403

            async def listed(**params):
                return await http.get("/runs", params=params, headers={"x-user": "kim"})

            (newer,) = (await listed(meta="tenant=of-ada", limit=1, since=first["created_at"])).json()
            (older,) = (await listed(meta="tenant=of-ada", after=newer["cursor"])).json()
            assert (newer["id"], older["id"], older["metadata"]) == (
                second.id,
                first["id"],
                {"tenant": "of-ada"},
            )
            for wrong in ({"meta": "tenant"}, {"meta": ["a=1", "a=2"]}, {"meta": "a=\0"}, {"after": "x"}):
                assert (await listed(**wrong)).status_code == 422
