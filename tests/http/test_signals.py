"""Signals and attachments over HTTP."""

import base64
from contextlib import asynccontextmanager

from pydantic import BaseModel

from perdure import Agent, WaitFor
from perdure.http import Api, BearerJWT
from tests.http import kit


class Parcel(BaseModel):
    code: str


class Audit(BaseModel):
    pass


returns = Agent("returns", strategy=WaitFor(Parcel), signals={Parcel: ["carrier"], Audit: []})


@asynccontextmanager
async def serving(client):
    api = Api(client, authenticate=BearerJWT(secret=kit.SECRET))
    async with kit.serving(api.server(), headers=kit.bearer("ada")) as http:
        yield http


async def test_only_a_holder_of_its_role_sends_a_signal_and_learns_nothing_else(perdure):
    carrier = kit.bearer("dhl", roles=["carrier"])
    async with perdure.client(returns) as client, serving(client) as http:
        run = await client.start(returns, None, user="ada")

        async def send(headers, name="Parcel", id=run.id, key="1", data=None):
            headers = {**headers, "idempotency-key": key}
            return await http.post(f"/runs/{id}/signals/{name}", json=data or {"code": "X"}, headers=headers)

        assert (await send(kit.bearer("ada"))).status_code == 403
        for sender, name in [
            (kit.bearer("eve"), "Parcel"),
            (carrier, "Audit"),
            (carrier, "reply"),
            (carrier, "parcel"),
        ]:
            refused, unknown = await send(sender, name), await send(sender, name, id="none")
            assert f"may send the signal '{name}'" in refused.json()["detail"]
            assert (refused.status_code, refused.text) == (404, unknown.text.replace("none", run.id))
        assert (await send(carrier, data={"code": 1})).status_code == 422
        assert (await send(carrier, data={"code": "x" * 1_100_000})).status_code == 413
        assert (await send(kit.bearer("root", operator=True), "Audit")).status_code == 200
        assert (await http.get(f"/runs/{run.id}?wait=30")).json()["waits_for"][0]["name"] == "Parcel"
        assert (await send(carrier)).json() == {"repeat": False}
        assert await run.result() == Parcel(code="X")
        assert (await send(carrier)).json() == {"repeat": True}
        assert (await send(carrier, key="2")).status_code == 409
        assert (await http.get(f"/runs/{run.id}", headers=carrier)).status_code == 404


async def test_a_phones_photo_fits_and_other_large_bodies_do_not(perdure):
    photo = {"media_type": "image/jpeg", "data": base64.b64encode(b"x" * 5_000_000).decode(), "name": "a.jpg"}
    async with perdure.client(kit.asker) as client, serving(client) as http:
        path, key = "/agents/asker/sessions/s/messages?wait=30", {"idempotency-key": "k"}
        first = {"input": "A photo?", "attachments": [photo]}
        id = (await http.post(path, json=first, headers=key)).json()["id"]
        assert (await http.post(path, json=first, headers=key)).json()["id"] == id
        assert (await http.post(path, json={"input": "A photo?"}, headers=key)).status_code == 409
        for status, body in [
            (413, {"text": "x" * 1_100_000, "attachments": [photo]}),
            (413, {"text": "", "data": "x" * 1_100_000, "attachments": []}),
            (413, {"text": "", "attachments": [photo] * 3}),
            (422, {"text": "", "attachments": [photo | {"media_type": "text/html"}]}),
            (422, {"text": "", "attachments": [photo | {"data": "data:image/jpeg;base64,AAAA"}]}),
        ]:
            assert (await http.post(f"/runs/{id}/reply", json=body)).status_code == status
        await http.post(f"/runs/{id}/reply", json={"text": "Here", "attachments": [photo]})
        run = await client.get(id)
        assert await run.result() == "Here"
        assert [m.attachments[0].data == photo["data"] for m in await run.transcript()] == [True, True]
