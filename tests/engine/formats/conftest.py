import pytest

from tests.support import databases


@pytest.fixture(scope="session")
def in_postgresql():
    with databases.start_postgresql() as run_query:
        yield run_query


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def run_query(request):
    """Return a function that loads a frame into one of the databases and runs a query on it."""
    if request.param == "postgresql":
        return request.getfixturevalue("in_postgresql")
    return {"sqlite": databases.query_sqlite, "duckdb": databases.query_duckdb}[request.param]
