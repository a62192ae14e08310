from tests.store.conftest import kind, store, url, urls  # noqa: F401
