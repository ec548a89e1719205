"""Request authentication, and the author name under which a user's changes are recorded."""

import hashlib
import hmac
import ipaddress
import secrets
from urllib.parse import quote, unquote, urlencode

import flask
from flask.typing import ResponseReturnValue

from app.auth.config import AccessConfig

AUTHOR_COOKIE = "ebm-workbench-author"
_BROWSER_COOKIE = "ebm-workbench-browser"
_COOKIE_MAX_AGE_SECONDS = 365 * 24 * 3600
_MAX_AUTHOR_LENGTH = 100


def get_author() -> str:
    """Return the author name of the current request; empty until the user has entered one."""
    return flask.g.author


def get_browser_identity() -> tuple[str, bool]:
    """Return `(browser_id, has_chosen_name)` for the current request.

    `browser_id` is a random id from a cookie, and is empty behind an authenticating proxy. `has_chosen_name` is True
    if the user entered a name.
    """
    return flask.g.get("browser_id", ""), flask.g.get("has_chosen_name", False)


def can_choose_name() -> bool:
    return flask.g.can_choose_name


def set_author(name: str) -> None:
    """Set the author of the current request to `name`, and persist it in a cookie."""
    flask.g.author, flask.g.has_chosen_name = name[:_MAX_AUTHOR_LENGTH], True
    set_cookie(AUTHOR_COOKIE, quote(flask.g.author))


def set_cookie(name: str, value: str, max_age: int | None = _COOKIE_MAX_AGE_SECONDS) -> None:
    @flask.after_this_request
    def add_cookie(response: flask.Response) -> flask.Response:
        is_https = flask.request.headers.get("X-Forwarded-Proto") == "https"
        path = flask.request.script_root or "/"
        response.set_cookie(name, value, max_age, path=path, secure=is_https, httponly=True, samesite="Lax")
        return response


def _authenticate_proxy_user(access_config: AccessConfig) -> ResponseReturnValue | None:
    """Authenticate the current request by the user header of a trusted proxy.

    On success, store the user name in `flask.g.author` and return None. Return a 401 response if the header is empty
    or the request does not come from one of `access_config.proxies`.
    """
    remote_address = ipaddress.ip_address(flask.request.environ["REMOTE_ADDR"])
    is_trusted = any(remote_address in ipaddress.ip_network(proxy) for proxy in access_config.proxies)
    name = flask.request.headers.get(access_config.user_header or "", "").strip()
    if not (is_trusted and name):
        return flask.Response(
            "Sign in through your organisation's address for this server.", 401, mimetype="text/plain"
        )
    # WSGI decodes header bytes as Latin-1, but proxies send UTF-8.
    flask.g.author = name.encode("latin-1").decode(errors="replace")
    return None


def _authenticate_token(access_config: AccessConfig, token: str) -> ResponseReturnValue | None:
    """Authenticate the current request against the access `token`.

    If the root URL has the token in its query, return a redirect that stores it in a cookie. If the token is in the
    cookie or the Authorization header, return None. Otherwise return the sign-in page with status 401.
    """
    request = flask.request
    # Browsers share cookies between ports, so the cookie name depends on `token`.
    cookie_name = f"ebm-workbench-{hashlib.sha256(token.encode()).hexdigest()[:8]}"

    def is_valid_token(candidate: str | None) -> bool:
        return hmac.compare_digest((candidate or "").strip().encode(), token.encode())

    if request.path == "/" and is_valid_token(request.args.get("token")):
        set_cookie(cookie_name, token, None if access_config.temporary_token else _COOKIE_MAX_AGE_SECONDS)
        remaining_query = urlencode([pair for pair in request.args.items(multi=True) if pair[0] != "token"])
        return flask.redirect(f"{request.script_root}/" + f"?{remaining_query}" * bool(remaining_query))
    if is_valid_token(request.cookies.get(cookie_name)) or is_valid_token(
        request.authorization.token if request.authorization else None
    ):
        return None
    return flask.render_template("sign_in.html", query=request.args), 401


def authenticate_request(access_config: AccessConfig, token: str) -> ResponseReturnValue | None:
    """Authenticate the current request, and store the user's identity in `flask.g`.

    Return None if the request may proceed. Otherwise return the response that rejects or redirects it.
    """
    flask.g.can_choose_name = not access_config.user_header
    if access_config.user_header:
        return _authenticate_proxy_user(access_config)
    if (response := _authenticate_token(access_config, token)) is not None:
        return response
    flask.g.author = unquote(flask.request.cookies.get(AUTHOR_COOKIE, ""))
    flask.g.has_chosen_name = bool(flask.g.author)
    flask.g.browser_id = flask.request.cookies.get(_BROWSER_COOKIE, "")[:32]
    if not flask.g.browser_id:
        flask.g.browser_id = secrets.token_hex(16)
        set_cookie(_BROWSER_COOKIE, flask.g.browser_id)
    return None
