"""The user of the current request, as the `Actor` that `ReviewService` methods take."""

from app.auth.authentication import get_author, get_browser_identity
from app.review import Actor


def get_actor(request_id: str | None = None) -> Actor:
    return Actor(get_author() or "Someone", request_id, *get_browser_identity())
