"""The unit of the graphs, which a new page takes from the user's last choice."""

from app.auth.preferences import get_preferred_unit, set_preferred_unit
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from ebm_engine.editing.units import resolve_unit_kind

registry = Registry()


def restore_preferred_unit(context: RequestContext) -> None:
    """Copy the preference into the view, so that a later choice in another tab cannot reinterpret typed values."""
    context.view.fields["unit"] = resolve_unit_kind(context.model, get_preferred_unit())


@registry.register_field_hook("unit")
def save_preferred_unit(context: RequestContext, _field_suffix: str) -> None:
    set_preferred_unit(context.lookups.unit.kind)
