"""The display preferences of the current request's user, which the browser holds in cookies."""

from datetime import tzinfo
from urllib.parse import quote, unquote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import flask

from app.auth.authentication import set_cookie

UNIT_COOKIE = "ebm-workbench-unit"
#: Set by assets/time_zone.js.
TIME_ZONE_COOKIE = "ebm-workbench-time-zone"


def get_preferred_unit() -> str:
    """Return the kind of unit that the user chose last for graphs, or "" if they never chose one."""
    return unquote(flask.request.cookies.get(UNIT_COOKIE, ""))


def set_preferred_unit(kind: str) -> None:
    set_cookie(UNIT_COOKIE, quote(kind))


def get_time_zone() -> tzinfo:
    """Return the time zone that the browser reported, or UTC if it reported none that is known."""
    try:
        return ZoneInfo(unquote(flask.request.cookies.get(TIME_ZONE_COOKIE, "UTC")))
    except ZoneInfoNotFoundError, ValueError, OSError:
        return ZoneInfo("UTC")
