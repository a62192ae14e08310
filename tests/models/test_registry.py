import socket
import subprocess
import sys
from decimal import Decimal

import pytest

from perdure.errors import InputError, ModelError
from perdure.messages import Usage
from perdure.models import Ollama, registry
from perdure.models.prices import Price, cost
from perdure.models.registry import check_name, register, resolve
from perdure.models.roles import available_roles
from tests.models.server import MockProvider, Raw


def test_a_name_gives_one_model_however_it_is_typed():
    model = resolve("ollama:llama3:8b")
    assert model is resolve(" Ollama: llama3:8b ") is resolve(model)
    assert model.name == "ollama:llama3:8b"
    assert resolve("anthropic:claude-sonnet-5-6").context_window >= 200_000
    assert resolve("openai-chat:unheard-of").context_window is None


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ("antropic:claude", "Did you mean anthropic:claude"),
        ("gpt-6-luna", "Did you mean openai:gpt-6-luna"),
        ("openai/gpt-6-luna", "Did you mean openai:gpt-6-luna"),
        ("smrt", "Did you mean smart"),
        ("openai:", "lacks a name"),
        ("", "provider:name"),
    ],
)
def test_a_wrong_name_gets_advice(spec, advice):
    with pytest.raises(InputError, match=advice):
        check_name(spec)


def test_no_sdk_is_imported_until_its_provider_is_used():
    code = (
        "import sys, perdure.models.registry as r; r.check_name('openai:x'); r.check_name('Fast');"
        "print(*sorted({'openai', 'anthropic', 'ollama', 'genai_prices', 'httpx'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_an_upper_floor_can_add_a_name(monkeypatch):
    for table in ("_providers", "_bare", "_models"):
        monkeypatch.setattr(registry, table, getattr(registry, table).copy())
    register("mine", lambda name: Ollama(name or "default"), bare=True)
    assert (resolve("mine").name, resolve("mine:big").name) == ("ollama:default", "ollama:big")


def test_roles_follow_the_keys_unless_they_are_set(monkeypatch):
    def providers():
        return [spec.partition(":")[0] for spec in available_roles().values()]

    monkeypatch.setenv("ANTHROPIC_API_KEY", "set")
    assert providers() == ["anthropic"] * 3
    monkeypatch.setenv("OPENAI_API_KEY", "set")
    assert providers() == ["openai", "anthropic", "openai"]
    monkeypatch.setenv("PERDURE_MODEL_FAST", "ollama:tiny")
    assert resolve("FAST").name == "ollama:tiny"
    assert resolve("smart", {"smart": "fast"}).name == "ollama:tiny"
    assert resolve("fast", {"fast": "ollama:mine"}).name == "ollama:mine"


def test_without_keys_roles_go_to_ollamas_largest_model_that_calls_tools(monkeypatch):
    sizes = {"small": 1, "embedder": 3, "large": 2}
    tags = Raw({"models": [{"model": name, "size": size} for name, size in sizes.items()]})

    def show(body):
        return Raw(
            {"model_info": {}, "capabilities": ["embedding" if body["model"] == "embedder" else "tools"]}
        )

    monkeypatch.setattr("perdure.models.roles._found_in_ollama", {})
    with MockProvider(tags, show, show) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        assert available_roles() == dict.fromkeys(("fast", "smart", "reasoning"), "ollama:large")
    assert resolve("smart").name == "ollama:large", "an outage must not take the role away"


def test_with_no_model_at_all_a_role_says_how_to_get_one(monkeypatch):
    with MockProvider(Raw({"models": []})) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        assert available_roles() == {}
        with pytest.raises(ModelError, match="OPENAI_API_KEY"):
            resolve("smart")


def test_cost_is_known_overridden_or_unknown_but_never_guessed():
    def usage(model):
        return Usage(model=model, input_tokens=1000, cache_read_tokens=400, output_tokens=100)

    price = Price(input=2, output=10, cache_read="0.5")
    assert cost(Usage(model="openai:gpt-6.1-terra", input_tokens=1000, output_tokens=100)) == Decimal(
        "0.0015"
    )
    assert cost(usage("anthropic:claude-sonnet-5-6")) == cost(usage("anthropic:claude-sonnet-5-5")) > 0
    assert [cost(usage(name)) for name in ("ollama:llama3", "openai:unheard-of", "custom")] == [None] * 3
    for key in ("ollama:llama3", "llama3", "ollama"):
        assert cost(usage("ollama:llama3"), {key: price}) == Decimal("0.0024")


def test_ollamas_sdk_is_not_imported_to_learn_that_none_runs(monkeypatch):
    monkeypatch.delenv("OLLAMA_HOST", raising=False)
    monkeypatch.setitem(sys.modules, "ollama", None)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr("perdure.models.roles._USUAL_OLLAMA", closed.getsockname())
        assert available_roles() == {}
