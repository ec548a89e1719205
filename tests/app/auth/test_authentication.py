"""Authentication and request validation. Every server here listens on loopback, or is never started."""

import html
import mimetypes
import re
from pathlib import Path

import pytest
import requests

from app.auth.config import AccessConfig
from app.review import ReviewService
from app.server.factory import create_app
from ebm_engine import InputError
from tests.support.dashboard_client import PNEUMONIA_MODEL_PATH, DashboardClient

PUBLIC_HOSTS = ("ebm.example.org",)
PROXY_ACCESS_CONFIG = AccessConfig(public_hosts=PUBLIC_HOSTS, user_header="X-User", proxies=("127.0.0.1",))


def create_flask_app(tmp_path, access_config):
    return create_app(ReviewService.open_directory(tmp_path), access_config).server


def create_signed_in_client(tmp_path, access_config):
    app = create_flask_app(tmp_path, access_config)
    client = app.test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {app.config['ACCESS_TOKEN']}"
    return client


def iterate_protected_routes(app):
    for rule in app.url_map.iter_rules():
        path = rule.build(dict.fromkeys(rule.arguments, "x"))[1]
        yield from ((method, path) for method in rule.methods if path != "/health")


@pytest.mark.parametrize(
    "access_config",
    [
        AccessConfig(),
        AccessConfig("::1"),
        AccessConfig("0.0.0.0"),
        AccessConfig("::"),
        AccessConfig("192.0.2.7"),
        AccessConfig(public_hosts=PUBLIC_HOSTS),
        AccessConfig(is_proxied=True),
        PROXY_ACCESS_CONFIG,
    ],
)
def test_routes_reject_unauthenticated_requests(tmp_path, access_config):
    app = create_flask_app(tmp_path, access_config)
    routes = list(iterate_protected_routes(app))
    assert len(routes) > 20
    for method, path in routes:
        response = app.test_client().open(
            f"{path}?token=guess", method=method, headers={"Authorization": "Bearer "}
        )
        assert response.status_code == 401, (method, path)
    assert app.test_client().get("/health").json["status"] == "ok"


def test_login_url_exchanges_token_for_cookie(serve):
    server = serve(access=AccessConfig(public_hosts=PUBLIC_HOSTS))
    client = DashboardClient(server.url, author="")
    del client.http.headers["Authorization"]
    response = client.http.get(server.build_login_url(home="1"))
    assert response.ok
    assert response.url == f"{server.url}?home=1"
    assert "HttpOnly" in response.history[0].headers["Set-Cookie"]
    client.open_files(PNEUMONIA_MODEL_PATH)
    assert not client.apply_shift()
    assert client.view["dialog"] == "author"
    client.set_field("dialog.author", "Reviewer Ö").send_command("save_author")
    assert client.download_export().json()["edits"][0]["author"] == "Reviewer Ö"
    token = server.build_login_url().partition("=")[2]
    assert DashboardClient(server.url).http.get(server.url, headers={"Authorization": f"Bearer {token}"}).ok


def test_proxy_user_overrides_entered_author(serve):
    client = DashboardClient(serve(access=PROXY_ACCESS_CONFIG).url)
    client.http.headers["X-User"] = "ärztin".encode()
    client.open_files(PNEUMONIA_MODEL_PATH).set_field("dialog.author", "Someone else").send_command(
        "save_names"
    )
    assert client.apply_shift()
    assert client.download_export().json()["edits"][0]["author"] == "ärztin"


def test_user_header_requires_trusted_proxy(tmp_path):
    client = create_flask_app(tmp_path, PROXY_ACCESS_CONFIG).test_client()
    headers = {"X-User": "someone", "X-Forwarded-For": "127.0.0.1"}
    assert client.get("/", headers=headers, environ_base={"REMOTE_ADDR": "192.0.2.9"}).status_code == 401
    assert client.get("/", headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"user_header": "X-User", "public_hosts": PUBLIC_HOSTS}, "used together"),
        ({"user_header": "X-User", "proxies": ("127.0.0.1",)}, "requires --public-host"),
        (
            {"user_header": "X-User", "public_hosts": PUBLIC_HOSTS, "proxies": ("0.0.0.0/0",)},
            "got '0.0.0.0/0'",
        ),
        ({"public_hosts": ("https://ebm.example.org",)}, "without https://"),
        ({"prefix": "/a b/"}, "URL prefix"),
    ],
)
def test_access_config_rejects_unsafe_settings(settings, message):
    with pytest.raises(InputError, match=message):
        AccessConfig(**settings)


def test_loopback_server_rejects_foreign_request_headers(tmp_path):
    client = create_signed_in_client(tmp_path, AccessConfig())
    assert client.get("/").status_code == 200
    assert client.get("/", headers={"Host": "elsewhere.example"}).status_code == 400
    assert client.get("/", headers={"X-Forwarded-For": "192.0.2.9"}).status_code == 403
    for origin in ("http://elsewhere.example", "http://localhost:1", "null"):
        assert client.post("/reviews", headers={"Origin": origin}).status_code == 403


def test_content_security_policy_blocks_external_sources(tmp_path):
    policy = (
        create_flask_app(tmp_path, AccessConfig()).test_client().get("/").headers["Content-Security-Policy"]
    )
    directives = dict(directive.split(" ", 1) for directive in policy.split("; "))
    assert directives["default-src"] == "'self'"
    assert directives["frame-ancestors"] == "'none'"
    assert "unsafe" not in directives["script-src"]
    assert "http" not in policy
    assert "*" not in policy


@pytest.mark.parametrize("is_stripped", [False, True])
def test_url_prefix_is_optional_in_request_path(serve, is_stripped):
    server = serve(access=AccessConfig(prefix="/user/a%40b/proxy/{port}/"))
    assert server.url.endswith(f"/user/a%40b/proxy/{server.port}/")
    client = DashboardClient(f"http://127.0.0.1:{server.port}/" if is_stripped else server.url)
    assert f'src="{server.access_config.prefix}assets/commands.js' in client.http.get(client.url).text
    assert client.open_files(PNEUMONIA_MODEL_PATH).apply_shift()


def test_loopback_login_url_skips_name_prompt(serve):
    server = serve()
    client = DashboardClient(server.url)
    del client.http.headers["Authorization"]
    assert client.http.get(server.build_login_url()).url == server.url
    assert client.open_files(PNEUMONIA_MODEL_PATH).apply_shift()


def test_two_servers_keep_separate_cookies(serve):
    servers = [serve(), serve(access=AccessConfig(temporary_token="another-token"))]
    session = requests.Session()
    session.trust_env = False
    session.get(servers[0].build_login_url())
    assert session.get(servers[1].url).status_code == 401
    session.get(servers[1].build_login_url())
    assert [session.get(server.url).status_code for server in servers] == [200, 200]


def test_browser_launch_omits_token_from_command_line(serve, monkeypatch):
    opened_urls = []
    monkeypatch.setattr("webbrowser.open", opened_urls.append)
    server = serve()
    server.open_browser(review="abc")
    path = Path.from_uri(*opened_urls)
    assert server.token not in str(path)
    assert path.stat().st_mode & 0o077 == 0
    assert html.unescape(re.search('url=([^"]+)', path.read_text())[1]) == server.build_login_url(
        review="abc"
    )
    server.close()
    assert not path.exists()


@pytest.mark.parametrize(
    ("name", "expected"),
    [("commands.js", "text/javascript"), ("base.css", "text/css"), ("icons/logo.svg", "image/svg+xml")],
)
def test_server_mime_types_override_system_registry(tmp_path, name, expected):
    mimetypes.add_type("text/plain", Path(name).suffix)
    with create_signed_in_client(tmp_path, AccessConfig()).get(f"/assets/{name}") as response:
        assert response.mimetype == expected


def test_server_close_releases_port(serve):
    server = serve()
    server.close()
    with pytest.raises(requests.ConnectionError):
        DashboardClient(server.url).http.get(server.url)
