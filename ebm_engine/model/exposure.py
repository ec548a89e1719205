"""Properties of a model whose prediction is a rate that is multiplied by each row's exposure."""

from msgspec.structs import replace

from ebm_engine.model.model import Model


def predicts_rate(model: Model) -> bool:
    """Return whether the scores of `model` are the logarithm of a rate per unit of exposure."""
    return model.needs_init_score and model.link_function.is_log


def describe_rate_unit(model: Model) -> str:
    """Return a suffix such as " per unit of 'years'" for a predicted value, or "" unless `model` predicts a rate."""
    if not predicts_rate(model):
        return ""
    return f" per unit of '{model.exposure_name}'" if model.exposure_name else " per unit of exposure"


def copy_offset_declaration(original: Model, current: Model) -> Model:
    """Return `original` with the exposure or offset that `current`, an edited version of it, declares.

    Bind tables to the result, because a declaration states how `original` was trained.
    """
    if (original.needs_init_score, original.exposure_name) == (
        current.needs_init_score,
        current.exposure_name,
    ):
        return original
    return replace(original, needs_init_score=current.needs_init_score, exposure_name=current.exposure_name)
