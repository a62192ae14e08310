from perdure import Agent, App, Settings
from perdure.cli.model_check import call_models
from perdure.models import Fallback
from tests.models.kit import no_ambient_providers  # noqa: F401
from tests.models.server import KEY, BadKey, MockProvider, Say, Status

PING = Say(calls=[("ping", {"word": "hello"})])


async def test_each_model_is_called_once_and_each_mistake_is_named(monkeypatch):
    monkeypatch.setattr("perdure.cli.model_check.available_roles", dict)
    scripts = {
        "good": [PING],
        "key": [BadKey()],
        "name": [Status(404)],
        "picky": [Status(400, "Unsupported parameter: 'temperature'"), PING],
        "extra": [Status(400, "Unknown parameter: 'sed'")],
        "chatty": [Say("Hello!")],
    }
    models = {name: MockProvider(*steps).model("openai-chat", name) for name, steps in scripts.items()}
    helper = Agent("helper", model=models["picky"], params={"temperature": 0})
    agents = [
        Agent("a", model=Fallback("smart", models["key"]), tools=[helper.as_tool()]),
        Agent("b", model=["smart", models["name"], "local", "reasoning", "opnai:x"]),
        Agent("c", model=models["extra"], params={"extra": {"sed": 1}}),
    ]
    app = App(
        agents, models={"smart": models["good"], "fast": models["chatty"]}, settings=Settings(model=None)
    )
    results = [result async for result in call_models(app)]
    expected = [
        ("note", "refuses temperature=0"),
        ("ok", "good called the tool"),
        ("FAIL", "key refused the API key"),
        ("FAIL", "name was not found"),
        ("note", "local is not called"),
        ("FAIL", "reasoning: this role has no model"),
        ("FAIL", "Did you mean openai:x?"),
        ("FAIL", "Unknown parameter: 'sed'"),
        ("FAIL", "chatty made no tool call: 'Hello!'"),
    ]
    for (verdict, text), (wanted, part) in zip(results, expected, strict=True):
        assert (verdict, part in text) == (wanted, True), text
    assert KEY not in str(results)


def test_doctor_calls_models_only_when_asked(cli, monkeypatch):
    with MockProvider(BadKey()) as server:
        for name, value in (server.env | {"PERDURE_MODEL": "openai:gpt-6-luna"}).items():
            monkeypatch.setenv(name, value)
        assert "doctor --call" in cli("doctor").out
        assert not server.requests
        result = cli("doctor", "--call")
    assert result.code == 1
    assert "refused the API key; check OPENAI_API_KEY" in result.out
