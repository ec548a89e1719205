"""Host and origin validation, and the security headers that prevent cross-site requests and data exfiltration."""

from urllib.parse import urlsplit

import dash
import flask
from flask.typing import ResponseReturnValue

from app.auth.authentication import authenticate_request
from app.auth.config import AccessConfig, is_loopback

_FORWARDING_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP")


def _build_error_response(message: str, status: int) -> flask.Response:
    return flask.Response(message, status, mimetype="text/plain")


def _parse_host_name(host: str) -> str:
    return urlsplit(f"//{host}").hostname or ""


def _check_host_and_origin(access_config: AccessConfig) -> flask.Response | None:
    """Return an error response for an unknown host, an undeclared proxy or a cross-site origin, else None."""
    request, host_name = flask.request, _parse_host_name(flask.request.host)
    # Any other host name indicates DNS rebinding. Without `public_hosts`, a shared server relies on the token alone.
    allows_any_host = access_config.is_shared and not access_config.public_hosts
    if not (
        allows_any_host
        or is_loopback(host_name)
        or host_name in map(_parse_host_name, access_config.public_hosts)
    ):
        return _build_error_response(
            "This server does not answer to that name; start it with --public-host.", 400
        )
    if not access_config.is_shared and any(header in request.headers for header in _FORWARDING_HEADERS):
        return _build_error_response(
            "Behind a proxy, start this server with --public-host, so that it asks each user for a name.", 403
        )
    allowed_origins = {host.lower() for host in (request.host, *access_config.public_hosts)}
    if request.origin is not None and urlsplit(request.origin).netloc.lower() not in allowed_origins:
        return _build_error_response("Requests from other sites are refused.", 403)
    return None


def register_security_hooks(app: dash.Dash, access_config: AccessConfig, token: str) -> None:
    """Register request authorization and the security headers.

    Call this last: the content security policy lists the hashes of the inline scripts registered so far.
    """
    policy = "; ".join(
        [
            "default-src 'self'",
            " ".join(["script-src 'self'", *app.csp_hashes()]),
            "style-src 'self' 'unsafe-inline'",
            "img-src 'self' data: blob:",
            "font-src 'self' data:",
            "object-src 'none'",
            "base-uri 'self'",
            "form-action 'self'",
            "frame-ancestors 'none'",
        ]
    )

    def authorize_request() -> ResponseReturnValue | None:
        # Health checks have no credentials, and the route exposes no review data.
        is_public = flask.request.endpoint == "health"
        return _check_host_and_origin(access_config) or (
            None if is_public else authenticate_request(access_config, token)
        )

    app.server.before_request_funcs.setdefault(None, []).insert(0, authorize_request)

    @app.server.after_request
    def add_security_headers(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = policy
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Referrer-Policy"] = "same-origin"
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        if not flask.request.path.startswith(("/assets/", "/_dash-component-suites/")):
            response.cache_control.no_store = True
        return response
