"""The database servers that other tests lean on."""

import pytest
from sqlalchemy import NullPool, create_engine

pytestmark = pytest.mark.servers


def ask(url, *statements):
    with create_engine(url, poolclass=NullPool).begin() as connection:
        results = [connection.exec_driver_sql(statement) for statement in statements]
        return results[-1].scalar() if results[-1].returns_rows else None


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_a_restart_keeps_the_url_and_the_data(kind, request):
    server = request.getfixturevalue(kind)
    url = server.url
    ask(url, "CREATE TABLE kept (n int)", "INSERT INTO kept VALUES (7)")
    server.stop()
    assert not server.answers()
    server.start()
    assert ask(url, "SELECT n FROM kept") == 7


def test_postgres_has_pgvector(postgres_url):
    assert ask(postgres_url, "CREATE EXTENSION vector", "SELECT '[0,0]'::vector <-> '[3,4]'") == 5
