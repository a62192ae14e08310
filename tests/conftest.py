import os

import pytest

pytest_plugins = ["tests.fixtures.ollama", "tests.fixtures.databases", "tests.fixtures.workers"]


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    """No test may spend a developer's key, or reach their Temporal or Ollama."""
    for name in list(os.environ):
        outside = name.startswith(
            ("PERDURE_", "TEMPORAL_", "OTEL_", "LANGFUSE_", "WANDB_", "DD_", "TRACEPARENT")
        ) or name.endswith(("_API_KEY", "_BASE_URL"))
        if outside and name != "PERDURE_CACHE":
            monkeypatch.delenv(name)
    monkeypatch.setenv("OLLAMA_HOST", "127.0.0.1:1")
