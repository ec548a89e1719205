from pathlib import Path

import pytest

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Return the optional directory of real models and tables beside the checkout."""
    if not SHARED_DIRECTORY.is_dir():
        pytest.skip("needs the real models and tables in ../shared")
    return SHARED_DIRECTORY


def pytest_setup_options():
    """Return the browser options for `dash[testing]`."""
    from tests.support.browser_driver import build_chrome_options

    return build_chrome_options()


@pytest.fixture
def serve(tmp_path, caplog):
    """Yield a function that starts an in-process server. All servers share one store and stop at teardown.

    A panel that raises shows a message and logs it, so any logged error fails the test.
    """
    from app.review import ReviewService
    from app.server.runner import Server
    from tests.support.dashboard_client import TOKENS_BY_PORT

    servers = []

    def start_server(**options):
        server = Server(ReviewService.open_directory(tmp_path / "home"), port=0, **options)
        server.start_background_thread()
        TOKENS_BY_PORT[server.port] = server.token
        servers.append(server)
        return server

    yield start_server
    for server in servers:
        server.close()
    assert [record.message for record in caplog.get_records("call") if record.levelname == "ERROR"] == []
