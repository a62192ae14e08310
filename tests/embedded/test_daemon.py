"""Background servers, with Python's own HTTP server standing for any."""

import json
import socket
import subprocess
import sys

import psutil
import pytest

from perdure.embedded.daemon import LOOPBACK, Daemon, Launch
from perdure.errors import SetupError


class Web(Daemon):
    def __init__(self, folder):
        super().__init__("web", folder, [0])

    def launch(self, ports, progress):
        return http_server(ports)

    def endpoint(self, record):
        return record


def http_server(ports):
    return Launch([sys.executable, "-Sm", "http.server", "--bind", LOOPBACK, str(ports[0])])


@pytest.fixture
def daemon(tmp_path):
    daemon = Web(tmp_path)
    yield daemon
    daemon.stop()


@pytest.fixture
def bystander():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        yield process
        process.kill()


def test_a_stopped_server_is_gone_and_comes_back_on_its_port(daemon):
    first = daemon.start()
    assert daemon.start() == daemon.status() == first
    assert daemon.stop()
    assert daemon.status() is None
    assert not daemon.stop()
    second = daemon.start()
    assert second.ports == first.ports
    assert second.pid != first.pid


def test_a_pid_that_another_process_reuses_is_never_signalled(daemon, bystander, tmp_path):
    stale = {"pid": bystander.pid, "mark": "old", "ports": [0], "ready": True}
    (tmp_path / "web.json").write_text(json.dumps(stale))
    assert daemon.status() is None
    assert not daemon.stop()
    assert daemon.start().pid != bystander.pid
    assert bystander.poll() is None


@pytest.mark.parametrize("content", [b"", b"12345", b"\xff{", b'{"pid": 1}'])
def test_a_damaged_record_counts_as_no_server(daemon, tmp_path, content):
    (tmp_path / "web.json").write_bytes(content)
    assert daemon.status() is None
    assert daemon.start() == daemon.status()


def test_a_port_taken_at_the_last_moment_is_not_mistaken_for_our_server(daemon):
    rivals = []

    def launch(ports, progress):
        if not rivals:
            rivals.append(socket.create_server((LOOPBACK, ports[0])))
        return http_server(ports)

    daemon.launch = launch
    record = daemon.start()
    with rivals[0] as rival:
        assert record.ports != [rival.getsockname()[1]]


def test_a_start_cut_short_leaves_no_second_server(daemon, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    earlier = Web(tmp_path)
    earlier.launch = lambda ports, progress: Launch(http_server(ports).command, ready=interrupt)
    with pytest.raises(KeyboardInterrupt):
        earlier.start()
    half_started = psutil.Process(json.loads((tmp_path / "web.json").read_text())["pid"])
    assert daemon.status() is None
    daemon.start()
    assert not half_started.is_running()


def test_a_server_that_dies_at_once_is_reported_in_its_own_words(daemon):
    daemon.launch = lambda *_: Launch([sys.executable, "-c", "raise SystemExit('the disk is full')"])
    with pytest.raises(SetupError, match=r"(?s)web did not start.*web\.log.*the disk is full"):
        daemon.start()


def test_a_home_that_is_a_file_is_named(tmp_path):
    (tmp_path / "home").touch()
    with pytest.raises(SetupError, match=r"Could not start web in .*home"):
        Web(tmp_path / "home").start()


def test_asking_after_a_server_creates_nothing(tmp_path):
    daemon = Web(tmp_path / "home")
    assert (daemon.status(), daemon.stop()) == (None, False)
    assert not (tmp_path / "home").exists()
