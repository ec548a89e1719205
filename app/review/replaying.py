"""Creation of a review from the result of a replay."""

from msgspec.structs import replace

from app.review.dataset_records import ClassSettings
from app.review.service import ReviewService
from app.review.snapshot import Review
from app.review.uploads import Upload
from app.storage.records import Actor
from ebm_engine.evaluation.datasets.binding import DEFAULT_THRESHOLD, Binding
from ebm_engine.evaluation.datasets.outcome_choice import (
    is_complement_shown,
    replace_positive_class,
)
from ebm_engine.formats.replaying import CarryOverResult
from ebm_engine.model import Model


def create_replayed_review(
    service: ReviewService, source: Review, target: Review, result: CarryOverResult, actor: Actor
) -> str:
    """Create a review from `result`, the replay of `source` onto `target`, and return its id.

    The new review has the datasets of `target`. For binary classifiers, it takes the positive class, the adverse
    class and the threshold from `source`.
    """
    model, settings = (
        target.original,
        replace(target.settings, subgroups=source.saved_subgroups | target.saved_subgroups),
    )
    if source.class_binding is not None and len(source.model.class_names) == len(model.class_names) == 2:
        choices = _translate_class_settings(source, model, result.replay.is_mirrored)
        is_chosen = is_complement_shown(source.model, source.class_binding)
        binding = target.class_settings.apply_to_binding(Binding(columns={}))
        binding = _merge_class_settings(model, binding, choices, is_chosen)
        settings = replace(settings, classes=ClassSettings.from_binding(binding))
    upload = Upload(
        f"{target.name}, replayed", result.document, service.datasets.load_dataset_files(target), settings
    )
    return service.create_review_from_upload(upload, actor)


def _translate_class_settings(source: Review, target: Model, is_mirrored: bool) -> Binding:
    """Return a binding with the class settings of `source`, converted to the class labels of `target`.

    `is_mirrored` is True if the two binary models list their classes in opposite orders.
    """
    target_labels = target.class_names[::-1] if is_mirrored else target.class_names
    labels: dict[str | None, str] = dict(zip(source.model.class_names, target_labels, strict=True))
    settings = source.class_settings
    return Binding(
        columns={},
        positive_class=labels.get(settings.positive_class),
        threshold=settings.threshold,
        adverse_class=labels.get(settings.adverse_class),
        is_threshold_proposed=settings.is_threshold_proposed,
    )


def _merge_class_settings(model: Model, binding: Binding, choices: Binding, is_class_chosen: bool) -> Binding:
    """Return `binding` with the positive class, threshold and adverse class of `choices`.

    A default value in `choices` does not override an explicit value in `binding`. `is_class_chosen` is True if the
    positive class of `choices` is not the default.
    """
    if choices.positive_class is None:
        return binding
    keeps_class = is_complement_shown(model, binding) and not is_class_chosen
    positive_class = model.class_names[0] if keeps_class else choices.positive_class
    binding = replace_positive_class(model, binding, positive_class)
    is_decided = choices.threshold is not None and not choices.is_threshold_proposed
    if is_decided and (binding.is_threshold_proposed or choices.threshold != DEFAULT_THRESHOLD):
        threshold = replace_positive_class(model, choices, positive_class).threshold
        binding = replace(binding, threshold=threshold, is_threshold_proposed=False)
    return replace(binding, adverse_class=choices.adverse_class or binding.adverse_class)
