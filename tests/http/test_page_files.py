"""How the web page's files are served."""

import re

import httpx
import pytest

from perdure.http import Api, BearerJWT
from perdure.http.page import STATIC
from tests.http import kit


def client(server):
    return httpx.AsyncClient(transport=httpx.ASGITransport(server), base_url="http://test")


async def test_the_files_need_no_token_and_come_with_a_strict_policy():
    async with client(Api(kit.app, authenticate=BearerJWT(secret=kit.SECRET)).server()) as http:
        page = await http.get("/")
        policy = page.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        for path in re.findall(r'(?:src|href)="([^"]+)"', page.text):
            assert (await http.get(path)).headers["content-security-policy"] == policy, path
        for path in ("/page/%2e%2e/page.py", "/page/", "/page/index.html", "/other"):
            assert (await http.get(path)).json() == {"detail": "Not Found"}, path
        assert (await http.post("/")).status_code == 404


async def test_an_apps_own_root_wins_even_if_it_is_added_later():
    server = Api(kit.app).server()
    server.get("/")(lambda: "mine")
    async with client(server) as http:
        assert (await http.get("/")).json() == "mine"


def test_no_script_parses_text_as_html():
    scripts = {file.name: file.read_text() for file in STATIC.glob("*.js")}
    assert "main.js" in scripts
    assert [name for name, code in scripts.items() if re.search(r"HTML\b|document\.write|eval\(", code)] == []


async def test_a_front_end_of_another_origin_that_sends_its_own_token_is_served():
    api = Api(kit.app, authenticate=BearerJWT(secret=kit.SECRET))
    api.router.post("/ping")(lambda: "pong")
    foreign = kit.bearer("ada") | {"sec-fetch-site": "cross-site", "sec-fetch-mode": "cors"}
    cases = [
        ({}, 200),
        ({"cookie": "a=1", "content-type": "application/json"}, 200),
        ({"cookie": "a=1", "sec-fetch-site": "same-origin"}, 200),
        ({"cookie": "a=1", "content-type": "text/plain; application/json"}, 403),
        ({"sec-fetch-mode": "navigate"}, 403),
    ]
    async with client(api.server()) as http:
        for headers, status in cases:
            assert (await http.post("/ping", headers=foreign | headers)).status_code == status, headers


@pytest.mark.parametrize(
    ("origin", "status"), [("http://shop.test", 200), ("http://other.test", 403), ("null", 403)]
)
async def test_over_plain_http_a_cookie_from_another_origin_is_refused(origin, status):
    api = Api(kit.app, authenticate=BearerJWT(secret=kit.SECRET))
    api.router.post("/ping")(lambda: "pong")
    headers = kit.bearer("ada") | {"host": "shop.test", "origin": origin, "cookie": "a=1"}
    async with client(api.server()) as http:
        assert (await http.post("/ping", headers=headers)).status_code == status


async def test_a_wrong_method_is_told_every_method_of_its_path():
    async with client(Api(kit.app).server()) as http:
        for path, allowed in {"/agents/clerk/sessions/s/messages": "GET, POST", "/caller": "GET"}.items():
            response = await http.put(path)
            assert (response.status_code, response.headers["allow"]) == (405, allowed)
            assert response.json() == {"detail": "Method Not Allowed"}
