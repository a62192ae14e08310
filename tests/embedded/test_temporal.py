import os
import socket
import subprocess
import sys
from datetime import timedelta

import psutil
import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client

from perdure.embedded import temporal
from perdure.embedded.daemon import LOOPBACK, free_ports
from perdure.embedded.temporal import EmbeddedTemporal

COMMAND = """
import sys, pathlib
from perdure.embedded import temporal
temporal.USUAL_PORTS = (0, 0)
print(temporal.EmbeddedTemporal(pathlib.Path(sys.argv[1])).start().pid)
print(*sys.modules)
"""


@pytest.fixture
def home(tmp_path):
    home = tmp_path / "a home? #1"
    yield home
    EmbeddedTemporal(home, throwaway=True).stop()


def command(home, **env):
    arguments = [sys.executable, "-c", COMMAND, home]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(arguments, env=os.environ | env, text=True, **pipes)


def test_commands_that_start_it_at_once_share_one_server_which_outlives_them(home):
    commands = [command(home, TEMPORAL_API_KEY="for-another-server", TEMPORAL_TLS="true") for _ in range(3)]
    # This returns only if the server holds none of the commands' pipes.
    pids = {int(each.communicate(timeout=150)[0].split()[0]) for each in commands}
    assert pids == {EmbeddedTemporal(home).status().pid}

    [pid] = pids
    assert os.getsid(pid) == pid, "Ctrl-C in the terminal would reach it"
    listeners = [each for each in psutil.Process(pid).net_connections() if each.status == psutil.CONN_LISTEN]
    assert {each.laddr.ip for each in listeners} == {LOOPBACK}

    imported = command(home).communicate(timeout=60)[0].split()
    assert not {"rattler", "temporalio", "pydantic", "filelock", "asyncio"} & set(imported)


async def test_after_a_kill_it_starts_again_with_its_ports_runs_and_settings(home):
    server = EmbeddedTemporal(home, throwaway=True)
    first = server.start()
    client = await Client.connect(first.address)
    await client.start_workflow("kept", id="r1", task_queue="nobody")
    process = psutil.Process(first.pid)
    process.kill()
    psutil.wait_procs([process], timeout=30)
    assert server.status() is None

    second = server.start()
    assert (second.address, second.ui_url) == (first.address, first.ui_url)
    client = await Client.connect(second.address)
    assert (await client.get_workflow_handle("r1").describe()).workflow_type == "kept"
    query = "PerdureStatus = 'a' AND PerdureAgent = 'b' AND PerdureUser = 'c'"
    assert (await client.count_workflows(query)).count == 0
    described = await client.workflow_service.describe_namespace(
        DescribeNamespaceRequest(namespace="default")
    )
    assert described.config.workflow_execution_retention_ttl.ToTimedelta() == timedelta(days=365)


def test_it_takes_the_usual_port_that_is_free_and_another_for_the_one_that_is_not(home, monkeypatch):
    with socket.create_server((LOOPBACK, 0)) as rival:
        taken, [free] = rival.getsockname()[1], free_ports([0])
        monkeypatch.setattr(temporal, "USUAL_PORTS", (taken, free))
        endpoint = EmbeddedTemporal(home).start()
    assert endpoint.address != f"{LOOPBACK}:{taken}"
    assert endpoint.ui_url == f"http://{LOOPBACK}:{free}"
