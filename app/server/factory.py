"""The Dash application factory."""

import mimetypes
import secrets

import dash
from dash._dash_renderer import _set_react_version

from app.auth.config import AccessConfig
from app.dashboard import application
from app.resources import ASSETS_DIRECTORY
from app.review import ReviewService
from app.server import routes, security

_MIME_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_INDEX_TEMPLATE = """<!DOCTYPE html>
<html lang="en">
<head>{%metas%}<title>{%title%}</title><link rel="icon" href="assets/icons/logo.svg">{%css%}</head>
<body>{%app_entry%}<footer>{%config%}{%scripts%}{%renderer%}</footer></body>
</html>"""


def create_app(
    service: ReviewService, access_config: AccessConfig, initial_review_id: str | None = None
) -> dash.Dash:
    """Create the Dash application. A request for "/" without a query redirects to `initial_review_id`, if given."""
    # dash-mantine-components needs React 19, and Dash has no public switch for it.
    _set_react_version("19.2.4")
    # The Windows registry may map these to text/plain, which the browser then refuses to load.
    for extension, mime_type in _MIME_TYPES.items():
        mimetypes.add_type(mime_type, extension)
    app = dash.Dash(
        __name__,
        title="EBM Workbench",
        update_title="",
        index_string=_INDEX_TEMPLATE,
        assets_folder=str(ASSETS_DIRECTORY),
        requests_pathname_prefix=access_config.prefix,
        routes_pathname_prefix="/",
        suppress_callback_exceptions=True,
        enable_mcp=False,
    )
    boot_id = secrets.token_hex(8)
    application.install_dashboard(app, service, boot_id)
    routes.register_routes(app.server, service, boot_id, initial_review_id)
    token = app.server.config["ACCESS_TOKEN"] = access_config.temporary_token or service.get_access_token()
    security.register_security_hooks(app, access_config, token)
    return app
