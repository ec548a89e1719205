"""The HTTP server that runs the application."""

import logging
import socket
import sys
import webbrowser
from contextlib import ExitStack
from dataclasses import replace
from threading import Thread
from typing import Any
from urllib.parse import unquote, urlencode

import waitress
from waitress import wasyncore

from app.auth.config import AccessConfig
from app.error_messages import EXPECTED_ERRORS
from app.review import ReviewService
from app.server.factory import create_app
from app.server.request_buffers import create_channel_class
from ebm_engine.errors import InputError
from ebm_engine.file_io import MAX_FILE_BYTES, open_atomic_writer

DEFAULT_PORT = 8050


def create_listening_socket(host: str, port: int | None) -> socket.socket:
    """Bind a socket to `host` and `port`. If `port` is None, use `DEFAULT_PORT` or, if that is in use, a free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, DEFAULT_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return create_listening_socket(host, 0)
        raise InputError(f"Cannot listen on {host}, port {port}; choose another --port or --host.") from error


class Server:
    """A waitress server. It binds its socket on construction, so its URL is available before `serve_requests`."""

    def __init__(
        self,
        service: ReviewService,
        port: int | socket.socket | None = None,
        initial_review_id: str | None = None,
        access: AccessConfig | None = None,
    ) -> None:
        """Create the server. `port` may be a socket from `create_listening_socket`, which the server then owns."""
        access = access or AccessConfig()
        listener = port if isinstance(port, socket.socket) else create_listening_socket(access.host, port)
        self.port = listener.getsockname()[1]
        self.access_config = access = replace(access, prefix=access.prefix.format(port=self.port))
        self._service = service
        self._exit_stack = ExitStack()
        # Suppress queue depth warnings: a browser normally opens several connections at once.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self.app = create_app(service, access, initial_review_id)
        self.token: str = self.app.server.config["ACCESS_TOKEN"]
        self._connections: dict[int, Any] = {}
        self._server: Any = waitress.create_server(
            self.app.server,
            map=self._connections,
            sockets=[listener],
            threads=8,
            connection_limit=500,
            asyncore_use_poll=True,
            url_prefix=unquote(access.prefix).rstrip("/"),
            max_request_body_size=2 * MAX_FILE_BYTES,
            # Responses contain dataset rows, which must not be spooled to the system's temporary directory.
            outbuf_overflow=sys.maxsize,
            # `app.server.security` reads these headers to detect an undeclared proxy.
            clear_untrusted_proxy_headers=False,
        )
        self._server.channel_class = create_channel_class(service.scratch_directory)

    @property
    def url(self) -> str:
        """The base URL of the server. Behind a proxy with an unknown host name, it is only the URL path."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.access_config.host, self.access_config.host)
        origin = f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
        return (
            self.access_config.prefix if self.access_config.is_proxied else origin + self.access_config.prefix
        )

    def build_login_url(self, **query: str) -> str:
        """Return the URL with `query` and, unless a proxy authenticates users, the access token."""
        if not self.access_config.user_header:
            query |= {"token": self.token}
        return f"{self.url}?{urlencode(query)}" if query else self.url

    def open_browser(self, **query: str) -> None:
        """Open the login URL with the parameters `query` in a web browser.

        The browser receives the path of a private HTML file that redirects to the URL, because other accounts could
        read the access token from a command line.
        """
        redirect_html = self.app.server.jinja_env.get_template("open.html").render(
            link=self.build_login_url(**query)
        )
        try:
            path = self._exit_stack.enter_context(self._service.create_temporary_directory()) / "open.html"
            with open_atomic_writer(path, mode=0o600) as file:
                file.write(redirect_html.encode())
            url = path.absolute().as_uri()
        except EXPECTED_ERRORS:
            # The data directory is full or read-only. Without the token, this URL shows the sign-in page.
            url = f"{self.url}?{urlencode(query)}"
        webbrowser.open(url)

    def serve_requests(self) -> None:
        with self._exit_stack:
            self._server.run()

    def start_background_thread(self) -> None:
        self._thread = Thread(target=self.serve_requests, daemon=True, name="ebm-workbench")
        self._thread.start()

    def close(self) -> None:
        """Stop a server that runs in the background."""
        if self._thread.is_alive():
            self._server.task_dispatcher.shutdown()
            # Waitress's loop ends once it has no sockets, which only its own thread may close.
            self._server.trigger.pull_trigger(lambda: wasyncore.close_all(self._connections))
            self._thread.join()
