import pytest

from perdure.middleware.tracing import Tracing


@pytest.mark.parametrize(
    ("model", "provider", "name"),
    [
        ("gemini:flash", "gcp.gemini", "flash"),
        ("bedrock:claude-v1:0", "aws.bedrock", "claude-v1:0"),
        ("mistral:small", "mistral_ai", "small"),
        ("openai-chat:gpt", "openai", "gpt"),
        ("anthropic:claude", "anthropic", "claude"),
        ("fallback(openai:a, gemini:b)", "fallback", "fallback(openai:a, gemini:b)"),
    ],
)
def test_a_span_names_its_provider_as_opentelemetry_does(model, provider, name):
    labels = Tracing({}, "agent", False, model, [])._labels(model)
    assert (labels["gen_ai.provider.name"], labels["gen_ai.request.model"]) == (provider, name)
