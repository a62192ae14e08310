import shutil
import socket
import subprocess
import sys

import ollama
import pytest

from perdure.cli import main
from perdure.embedded import ollama as embedded
from perdure.embedded import programs, weights
from perdure.embedded.daemon import LOOPBACK, Launch
from perdure.embedded.ollama import EmbeddedOllama, ensure_model, ensure_ollama, trained_for_tools
from perdure.errors import SetupError
from tests.fixtures.ollama import SMOLLM


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind((LOOPBACK, 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize("name", ["qwen3.5:4b", "llama3.2", "someone/model:latest", "hf.co/owner/model-GGUF"])
def test_names_that_ollama_can_pull_are_left_to_it(name):
    assert weights.recognise(name) is None


def test_every_spelling_of_a_hugging_face_name_is_one_model():
    spellings = [SMOLLM, SMOLLM.lower(), f"https://huggingface.co/{SMOLLM}/"]
    assert len({weights.recognise(spelling).name for spelling in spellings}) == 1
    assert weights.recognise("other/SmolLM2-135M-Instruct").name != weights.recognise(SMOLLM).name


def test_a_folder_whose_weights_changed_is_another_model(tmp_path):
    (tmp_path / "config.json").touch()
    (tmp_path / "model.safetensors").write_bytes(b"1")
    before = weights.recognise(str(tmp_path)).name
    assert weights.recognise(f"{tmp_path}/").name == before
    (tmp_path / "model.safetensors").write_bytes(b"22")
    assert weights.recognise(str(tmp_path)).name != before


def test_a_mistyped_folder_is_not_looked_up_as_a_name(closed_port):
    with pytest.raises(SetupError, match=r"\./modles is not a model's folder"):
        ensure_model("./modles", f"http://{LOOPBACK}:{closed_port}")


def test_an_ollama_that_was_named_but_is_down_is_an_error(closed_port, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", f"{LOOPBACK}:{closed_port}")
    with pytest.raises(SetupError, match="No Ollama answers at OLLAMA_HOST"):
        ensure_ollama()
    with pytest.raises(SetupError, match="does not answer"):
        ensure_model("any", f"http://{LOOPBACK}:{closed_port}")


@pytest.mark.ollama
def test_a_running_ollama_is_used(smollm, monkeypatch, tmp_path):
    url, _ = smollm
    monkeypatch.setenv("PERDURE_CACHE", str(tmp_path))
    monkeypatch.setenv("OLLAMA_HOST", url.removeprefix("http://"))
    assert ensure_ollama() == url
    monkeypatch.delenv("OLLAMA_HOST")
    monkeypatch.setattr(embedded, "USUAL_PORT", int(url.rpartition(":")[2]))
    assert ensure_ollama() == url
    assert EmbeddedOllama().status() is None


@pytest.mark.ollama
def test_with_none_running_one_is_started_once(closed_port, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(programs.find_program("ollama", embedded.PACKAGES).parent), prepend=":")
    monkeypatch.setenv("PERDURE_CACHE", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("OLLAMA_HOST", raising=False)
    monkeypatch.setattr(embedded, "USUAL_PORT", closed_port)
    try:
        url = ensure_ollama()
        assert ensure_ollama() == url == EmbeddedOllama().status().url
        assert ollama.Client(url).ps().models == []
    finally:
        assert EmbeddedOllama().stop()


@pytest.mark.ollama
def test_a_hugging_face_model_takes_tools_and_is_imported_once(smollm):
    url, name = smollm
    assert "tools" in ollama.Client(url).show(name).capabilities
    steps = []
    assert ensure_model(SMOLLM, url, lambda *step: steps.append(step)) == name
    assert steps == []


@pytest.mark.ollama
def test_a_small_model_is_not_left_to_write_its_own_calls(smollm, monkeypatch):
    url, name = smollm
    assert not trained_for_tools(name, url)
    monkeypatch.setattr(embedded, "SMALL", 100_000_000)
    assert trained_for_tools(name, url)


@pytest.mark.ollama
def test_a_folder_is_imported_and_answers(smollm, tmp_path):
    url, _ = smollm
    folder = shutil.copytree(weights.recognise(SMOLLM).fetch(lambda *step: None), tmp_path / "My Model")
    steps = []
    name = ensure_model(folder, url, lambda what, *size: steps.append(what))
    client = ollama.Client(url)
    try:
        options = {"temperature": 0, "num_predict": 12, "num_thread": 1}
        reply = client.chat(
            name, [{"role": "user", "content": "What is the capital of France?"}], options=options
        )
    finally:
        client.delete(name)
    assert "Paris" in reply.message.content
    assert steps[0] == f"Importing {folder}"


@pytest.mark.ollama
def test_a_folder_without_usable_weights_is_refused(smollm, tmp_path):
    url, _ = smollm
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(SetupError, match=r"has no \.safetensors files"):
        ensure_model(tmp_path, url)
    (tmp_path / "model.safetensors").write_text("not weights")
    with pytest.raises(SetupError, match="Ollama could not get the model"):
        ensure_model(tmp_path, url)


def test_server_stop_leaves_an_ollama_that_another_process_uses(monkeypatch, tmp_path, capsys):
    def listener(self, ports, progress):  # stands in for Ollama
        return Launch([sys.executable, "-m", "http.server", "--bind", LOOPBACK, str(ports[0])])

    def stop():
        assert main(["server", "stop"]) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PERDURE_CACHE", str(tmp_path))
    monkeypatch.setenv("PERDURE_HOME", str(tmp_path))
    monkeypatch.delenv("OLLAMA_HOST", raising=False)
    monkeypatch.setattr(EmbeddedOllama, "launch", listener)
    other_app = "from perdure.embedded.ollama import ensure_ollama; print(ensure_ollama()); input()"
    with EmbeddedOllama(throwaway=True) as server:
        command = [sys.executable, "-uc", other_app]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as other:
            assert other.stdout.readline().strip() == server.url
            assert "Left Ollama running" in stop()
            other.communicate("\n")
        assert "Stopped Ollama." in stop()
    with pytest.raises(SetupError, match="does not answer"):
        trained_for_tools("any", server.url)
