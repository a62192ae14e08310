"""The pytest fixtures. pytest finds them by itself wherever Perdure is installed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from perdure.embedded.temporal import Endpoint
    from perdure.testing.harness import Harness


@pytest.fixture(scope="session")
def perdure_temporal(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Endpoint]:
    """A Temporal server for the whole test session."""
    from perdure.embedded.temporal import EmbeddedTemporal

    with EmbeddedTemporal(tmp_path_factory.mktemp("temporal"), throwaway=True) as endpoint:
        yield endpoint


@pytest.fixture
def perdure(perdure_temporal: Endpoint, tmp_path_factory: pytest.TempPathFactory) -> Harness:
    """Runs agents on that server, with a store of their own."""
    from perdure.testing.harness import Harness

    return Harness(perdure_temporal, tmp_path_factory.mktemp("perdure"))
