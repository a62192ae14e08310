"""docker-compose.yml, as far as it can be checked with no Docker engine."""

import asyncio
import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack
from uuid import uuid4

import httpx
import pytest

from perdure.embedded import temporal
from perdure.embedded.programs import find_program
from tests.fixtures.workers import ROOT, eventually
from tests.http.kit import SECRET, bearer, events_of
from tests.http.process import PROGRAMS, running

pytestmark = pytest.mark.servers


def compose(folder, dotenv):
    """With a `.env` of the test's own."""
    (folder / ".env").write_text(dotenv)
    program = find_program("docker-compose", ["docker-compose >=5,<6"])
    where = ["--file", ROOT / "docker-compose.yml", "--project-directory", folder, "--profile", "*"]
    return subprocess.run([program, *where, "config", "--format=json"], capture_output=True, text=True)


@pytest.fixture
def services(tmp_path):
    done = compose(tmp_path, f"POSTGRES_PASSWORD=pw\nPERDURE_JWT_SECRET={SECRET}\n")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_every_service_is_pinned_unprivileged_checked_and_on_loopback(services, tmp_path):
    dependencies = [pair for service in services.values() for pair in service.get("depends_on", {}).items()]
    jobs = {name for name, wanted in dependencies if wanted["condition"] == "service_completed_successfully"}
    for name, service in services.items():
        assert "build" in service or re.search(r":\d+\.\d+\.\d+", service["image"]), name
        assert service["user"] not in ("root", "0"), name
        assert name in jobs or "healthcheck" in service, name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ())), name
        for mount in service.get("volumes", ()):
            assert mount["type"] == "volume" or (ROOT / os.path.relpath(mount["source"], tmp_path)).exists()
    assert {name for name, service in services.items() if "profiles" in service} == {"ollama", "jaeger"}


def test_there_is_no_default_password(tmp_path):
    done = compose(tmp_path, "")
    assert (done.returncode, "put one in .env" in done.stderr) == (1, True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def image_folder(folder):
    """What the Dockerfile's last stage copies."""
    folder.mkdir()
    for line in (ROOT / "Dockerfile").read_text().split("WORKDIR")[1].splitlines():
        for name in line.split()[1:-1] if line.startswith("COPY") else ():
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    return folder


@pytest.mark.timeout(400)
async def test_its_commands_and_settings_work_as_plain_processes(services, postgres, perdure, tmp_path):
    """Temporal is the development server here, in a namespace that the stack's script makes."""
    with postgres.connect() as connection:
        for statement in (ROOT / "deploy/databases.sql").read_text().splitlines():
            connection.exec_driver_sql(statement)
    folder, namespace = image_folder(tmp_path / "app"), uuid4().hex
    programs = f"{find_program('temporal', temporal.PACKAGES).parent}{os.pathsep}{PROGRAMS}"

    def on_this_machine(name):
        text, port = json.dumps(services[name]), str(free_port())
        for there, here in {
            "postgresql://postgres:pw@postgres:5432": postgres.url.rpartition("/")[0],
            "temporal:7233": perdure.endpoint.address,
            "0.0.0.0": "127.0.0.1",
            '"/deploy/': f'"{ROOT}/deploy/',
        }.items():
            text = text.replace(there, here)
        service = json.loads(re.sub(r'(?<=[":])800[01](?=["/])', port, text))
        own = {
            "TEMPORAL_NAMESPACE": namespace,
            "PERDURE_HOME": str(tmp_path / f"home-{port}"),
            "PATH": programs,
        }
        service["environment"] |= own
        return service

    async def is_healthy(service):
        check = service["healthcheck"]["test"][1:]
        done = await asyncio.to_thread(subprocess.run, check, env={"PATH": programs}, capture_output=True)
        return done.returncode == 0

    job = on_this_machine("temporal-namespace")
    for _ in range(2):  # as on every `up`
        subprocess.run(job["command"], env={**job["environment"], "HOME": str(tmp_path)}, check=True)

    replicas = [on_this_machine("worker") for _ in range(services["worker"]["deploy"]["replicas"])]
    parts = [*replicas, on_this_machine("api")]
    with ExitStack() as stack:
        first, second, api = processes = [
            stack.enter_context(running(part["command"], part["environment"], tmp_path / f"{n}.log", folder))
            for n, part in enumerate(parts)
        ]
        for process, event in zip(processes, ("worker started", "worker started", "serving"), strict=True):
            await process.logged(event)
        assert [await is_healthy(part) for part in parts] == [True] * 3

        url = (await api.logged("serving"))["url"]
        async with httpx.AsyncClient(
            base_url=url, timeout=90, trust_env=False, headers=bearer("ada")
        ) as http:
            assert (await http.get("/runs", headers={"authorization": ""})).status_code == 401
            run = (await http.post("/support", json={"message": "Send $600 to Sarah"})).json()
            stream = await http.send(http.build_request("GET", f"/runs/{run['id']}/events"), stream=True)

            async def is_found_in_the_web_ui():
                path = f"/api/v1/namespaces/{namespace}/workflows"
                query = {"query": "PerdureStatus='waiting' AND PerdureUser='ada'"}
                async with httpx.AsyncClient(base_url=perdure.endpoint.ui_url, trust_env=False) as ui:
                    return run["id"] in (await ui.get(path, params=query)).text

            await eventually(is_found_in_the_web_ui)
            asker = next(p for p in (first, second) if any(li["event"] == "tool_returned" for li in p.lines))
            asker.kill()
            survivor = second if asker is first else first

            postgres.stop()
            try:
                assert [await is_healthy(part) for part in parts] == [False] * 3
            finally:
                postgres.start()
            await eventually(lambda: is_healthy(parts[-1]))

            await http.post(f"/runs/{run['id']}/approve", json={"question_id": run["question"]["id"]})
            assert [data async for _, _, data in events_of(stream)][-1]["status"] == "succeeded"
            balance = (await http.post("/support", json={"message": "What is my balance?"})).json()
            assert "11,900" in balance["result"]["actions_taken"]
        assert [await survivor.stopped(), await api.stopped()] == [0, 0]
    assert not list(tmp_path.glob("home-*/*.db"))
