"""The pytest fixtures. pytest finds them by itself wherever Perdure is installed."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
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


@pytest.fixture(scope="session")
def _perdure_home(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A home with an empty store. Copying it is far quicker than making a store's tables."""
    from perdure.store import Store

    home = tmp_path_factory.mktemp("perdure")
    with closing(Store(f"sqlite:///{home / 'store.db'}")) as store:
        store.runs.get("")
    return home


@pytest.fixture
def perdure(
    perdure_temporal: Endpoint, _perdure_home: Path, tmp_path_factory: pytest.TempPathFactory
) -> Harness:
    """Runs agents on that server, with a store of their own."""
    from perdure.testing.harness import Harness

    home = shutil.copytree(_perdure_home, tmp_path_factory.mktemp("perdure"), dirs_exist_ok=True)
    return Harness(perdure_temporal, home)
