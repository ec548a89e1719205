from urllib.parse import urlsplit

import pytest

from tests.support.browser_driver import BrowserDriver
from tests.support.dashboard_client import get_token


class AuthenticatedBrowserDriver(BrowserDriver):
    """A browser that adds the test server's token to its first request to that server."""

    signed_in_token = None

    def open_url(self, url):
        parts, token = urlsplit(url), get_token(url)
        if token != self.signed_in_token and "token=" not in parts.query:
            url = parts._replace(query=f"{parts.query}&token={token}".lstrip("&")).geturl()
        self.signed_in_token = token
        super().open_url(url)


@pytest.fixture
def browser(dash_br, tmp_path):
    """Return a browser whose user has chosen the score scale, in which the tests type and read values."""
    return AuthenticatedBrowserDriver(dash_br.driver, tmp_path / "downloads", unit="score")


@pytest.fixture
def driver(browser, serve):
    """Yield a browser driver on the home page. Any error in the browser console fails the test."""
    browser.home_url = serve().url
    browser.open_url(browser.home_url)
    yield browser
    assert browser.read_console_errors() == []
