import socket

import httpx
import pytest

from perdure.cli import main
from perdure.embedded.daemon import free_ports
from perdure.embedded.temporal import EmbeddedTemporal
from tests.fixtures.workers import ROOT
from tests.http.process import running


@pytest.mark.slow
async def test_with_no_setup_serve_hosts_the_bank_and_the_bot(tmp_path):
    (port,) = free_ports([19464])
    env = {"PERDURE_HOME": str(tmp_path), "PERDURE_EMBEDDINGS": "off", "PERDURE_METRICS_PORT": str(port)}
    with (
        EmbeddedTemporal(tmp_path, throwaway=True),
        running(["perdure", "serve", "--port", "0"], env, tmp_path / "log") as server,
    ):
        url = (await server.logged("serving"))["url"]
        async with httpx.AsyncClient(base_url=url, timeout=90, trust_env=False) as http:

            async def post(path, user="default", **body):
                response = await http.post(path, json=body, headers={"perdure-user": user})
                assert response.status_code == 200, response.text
                return response.json()

            asked = await post("/support", "ada", message="Send $20 to Mike", session="s")
            assert "Which Mike" in asked["question"]["text"]
            assert "perdure_slots_limit" in (await http.get(f"http://127.0.0.1:{port}/metrics")).text
            sams = await post("/support", "sam", message="What is my balance?", session="s")
            assert "240.75" in sams["result"]["actions_taken"]
            sent = await post("/support", "ada", message="Chen", session="s")
            assert (sent["id"], "Mike Chen" in sent["result"]["actions_taken"]) == (asked["id"], True)

            greeted = await post("/chat-respond", message="Hello", persona="support", session="c")
            assert (greeted["session"], greeted["result"]["flagged"]) == ("c", False)
            refused = (await post("/generate", message="I will kill you"))["result"]
            assert (refused["flagged"], any("violence" in name for name in refused["categories"])) == (
                True,
                True,
            )
            assert (
                await http.post("/generate", json={"message": "Hi", "persona": "pirate"})
            ).status_code == 422
        assert await server.stopped() == 0


@pytest.mark.parametrize(("host", "cause"), [("0.0.0.0", "needs authentication"), ("127.0.0.1", "in use")])
def test_serve_says_why_it_will_not_listen(capsys, monkeypatch, host, cause):
    monkeypatch.setattr("perdure.telemetry.configure_logging", lambda level: None)  # which is pytest's here
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--host", host, "--port", str(taken.getsockname()[1])], folder=ROOT) == 1
    assert cause in capsys.readouterr().err
