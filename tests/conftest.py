import gc
import os

import pytest

pytest_plugins = [
    "tests.fixtures.secrets",
    "tests.fixtures.ollama",
    "tests.fixtures.databases",
    "tests.fixtures.workers",
]

gc.set_threshold(50_000, 20, 20)  # the default spends a twentieth of the suite's time collecting

# So that no long file is left to run alone at the end.
LONGEST = (
    "test_upgrade",
    "test_agentdojo",
    "test_outages",
    "test_chaos",
    "test_every_kind",
    "test_schemathesis",
    "test_kills",
    "test_docs",
)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in LONGEST)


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
