import pytest
from opentelemetry import trace
from opentelemetry.util._once import Once

from tests.telemetry.receiver import Receiver


@pytest.fixture
def receiver():
    with Receiver() as started:
        yield started


@pytest.fixture
def fresh_otel(monkeypatch):
    """OpenTelemetry lets a process set its provider once. This lets a test, and forgets it afterwards."""
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", None)
    monkeypatch.setattr(trace, "_TRACER_PROVIDER_SET_ONCE", Once())
    yield
    if provider := trace._TRACER_PROVIDER:
        provider.shutdown()
