import asyncio
import json
import time

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from fastapi import FastAPI, HTTPException, Response

from perdure.errors import SetupError, Unreachable
from perdure.http import Api, BearerJWT, Caller, Identity, Limits
from tests.fixtures.workers import eventually
from tests.http.kit import SECRET, app, bearer, serving


def local(api, client=("127.0.0.1", 1)):
    transport = httpx.ASGITransport(api.server(), client=client)
    return httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1:8000")


async def test_only_a_signed_current_token_for_this_service_passes():
    ours = {"iss": "us", "aud": "perdure"}
    bad = {
        "none": {},
        "basic": {"authorization": "Basic YTpi"},
        "garbage": {"authorization": "Bearer a.b.c"},
        "another key": bearer("ada", **ours, key=SECRET[::-1]),
        "unsigned": bearer("ada", **ours, key=None, algorithm="none"),
        "expired": bearer("ada", **ours, exp=time.time() - 100),
        "endless": bearer("ada", **ours, exp=None),
        "nobody's": bearer(None, **ours),
        "a name too long": bearer("a" * 200, **ours),
        "another audience": bearer("ada", iss="us", aud="shop"),
        "another issuer": bearer("ada", iss="them", aud="perdure"),
    }
    async with local(
        Api(app, authenticate=BearerJWT(secret=SECRET, issuer="us", audience="perdure"))
    ) as http:
        assert (await http.get("/agents", headers=bearer("ada", **ours))).status_code == 200
        for why, headers in bad.items():
            response = await http.get("/agents", headers=headers)
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), why


async def test_tokens_are_checked_against_an_issuers_published_keys(caplog):
    key, stranger = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    issuer = FastAPI()
    jwk = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "k"}
    issuer.get("/keys")(lambda: {"keys": [jwk]})
    issuer.get("/page")(lambda: Response("<html>Sign in</html>"))
    issuer.get("/bytes")(lambda: Response(b"\x80\x81"))
    issuer.get("/list")(lambda: [jwk])
    issuer.get("/empty")(lambda: {"keys": []})
    issuer.get("/numbers")(lambda: {"keys": [1]})
    signed = {"aud": "perdure", "headers": {"kid": "k"}}

    async def status(url, **token):
        async with local(Api(app, authenticate=BearerJWT(jwks_url=url, audience="perdure"))) as http:
            return (await http.get("/agents", headers=bearer("ada", **signed, **token))).status_code

    async with serving(issuer) as keys:
        url = str(keys.base_url.join("/keys"))
        assert await status(url, key=key, algorithm="ES256") == 200
        assert await status(url, key=stranger, algorithm="ES256") == 401
        assert await status(url, key=SECRET, algorithm="HS256") == 401
        assert await status(f"{url}-gone", key=key, algorithm="ES256") == 503
        for path in ("/page", "/bytes", "/list", "/empty", "/numbers"):
            caplog.clear()
            assert await status(str(keys.base_url.join(path)), key=key, algorithm="ES256") == 503, path
            assert any("JSON set of signing keys" in getattr(line, "reason", "") for line in caplog.records)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("PERDURE_JWT_SECRET", "short", "32 characters"),
        ("PERDURE_JWT_ISSUER", "us", "either a secret or a JWKS URL"),
        ("PERDURE_JWT_JWKS_URL", "http://127.0.0.1:1/keys", "needs an audience"),
        ("PERDURE_HTTP_RATE", "lots", "rate"),
    ],
)
def test_a_setting_that_is_wrong_or_half_given_stops_the_start(monkeypatch, name, value, cause):
    monkeypatch.setenv(name, value)
    with pytest.raises(SetupError, match=cause):
        Api(app)


async def test_without_authentication_only_programs_on_this_machine_are_served():
    api = Api(app)
    async with local(api) as http, local(api, client=("192.0.2.1", 1)) as remote:
        for headers in (
            {},
            {"host": "localhost:8000"},
            {"host": "[::1]"},
            {"origin": "http://127.0.0.1:8000"},
        ):
            assert (await http.get("/agents", headers=headers)).status_code == 200, headers
        for headers in (
            {"host": "rebound.example"},
            {"host": "rebound.example", "origin": "http://rebound.example"},
            {"host": "odd_name!.example"},
            {"origin": "https://page.example"},
            {"origin": "null"},
            {"x-forwarded-for": "192.0.2.1"},
        ):
            assert (await http.post("/runs/r/cancel", headers=headers)).status_code == 403, headers
        assert (await remote.get("/agents")).status_code == 403


async def test_the_rate_limit_is_each_users_own_and_says_when_to_come_back():
    async with local(Api(app, authenticate=BearerJWT(secret=SECRET), limits=Limits(rate=3))) as http:
        responses = [await http.get("/agents", headers=bearer("ada")) for _ in range(4)]
        assert [response.status_code for response in responses] == [200, 200, 200, 429]
        assert 0 < int(responses[-1].headers["retry-after"]) <= 20
        assert (await http.get("/agents", headers=bearer("bob"))).status_code == 200


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        (bearer("ada") | {"content-length": 10**9}, b"", b"413"),
        (bearer("ada") | {"transfer-encoding": "chunked"}, b"400\r\n" + b" " * 1024 + b"\r\n", b"413"),
        ({"content-length": 900}, b"", b"401"),
    ],
)
async def test_a_request_is_refused_before_its_body_has_arrived(headers, body, status):
    api = Api(app, authenticate=BearerJWT(secret=SECRET), limits=Limits(body=1000))
    async with serving(api.server()) as http:
        reader, writer = await asyncio.open_connection(http.base_url.host, http.base_url.port)
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        writer.write(f"POST /agents/asker/runs HTTP/1.1\r\nhost: localhost\r\n{lines}\r\n".encode() + body)
        assert status in await asyncio.wait_for(reader.readline(), 60)
        writer.close()


async def test_a_closed_stream_gives_its_place_to_another(served):
    async with served(worker=False, streams=1) as http:
        url = f"/runs/{(await http.post('/agents/asker/runs', json={'input': '?'})).json()['id']}/events"

        async def status():
            async with http.stream("GET", url) as response:
                return response.status_code

        async def has_room():
            return await status() == 200

        async with http.stream("GET", url) as first:
            assert (first.status_code, await status()) == (200, 429)
        await eventually(has_room)


async def test_the_router_works_in_a_backend_with_its_own_login_and_routes(perdure):
    async def by_cookie(request):
        if "user" not in request.cookies:
            raise HTTPException(401, "Log in.")
        return Identity(request.cookies["user"])

    async with perdure.client(app) as client:
        api = Api(client, authenticate=by_cookie, limits=Limits(body=100))

        @api.router.get("/me")
        async def me(caller: Caller) -> str:
            return caller.user

        backend = FastAPI()
        backend.include_router(api.router, prefix="/ai")
        backend.get("/open")(lambda: "to all")
        async with serving(backend) as http:
            assert [(await http.get(path)).status_code for path in ("/open", "/ai/me")] == [200, 401]
            http.cookies.set("user", "cy")
            run = await http.post("/ai/agents/quote/runs?wait=60", json={"input": {"item": "tea"}})
            assert run.json()["result"]["customer"] == (await http.get("/ai/me")).json() == "cy"
            assert (await http.get("/ai/runs/none")).status_code == 404
            assert (await http.post("/ai/agents/asker/runs", json={"input": "x" * 100})).status_code == 413


async def test_an_outage_is_a_503_that_names_no_host(perdure, monkeypatch):
    def down(id):
        raise Unreachable("The store at db.internal does not answer.")

    async with perdure.client(app, worker=False) as client, local(Api(client)) as http:
        assert (await http.get("/readyz")).status_code == 200
        monkeypatch.setattr(client.app.store.runs, "get", down)
        responses = [await http.get(path) for path in ("/runs/r", "/readyz", "/healthz")]
    assert [response.status_code for response in responses] == [503, 503, 200]
    assert "db.internal" not in json.dumps([response.text for response in responses])


async def test_an_authenticator_may_read_the_body_up_to_the_limit():
    async def by_body(request):
        return Identity(user=json.loads(await request.body())["who"])

    async def echo(body: dict, caller: Caller):
        return [caller.user, body]

    api = Api(app, authenticate=by_body, limits=Limits(body=100))
    api.router.post("/echo")(echo)
    async with local(api) as http:
        assert (await http.post("/echo", json={"who": "ada"})).json() == ["ada", {"who": "ada"}]
        assert (await http.post("/echo", json={"who": "a" * 100})).status_code == 413
