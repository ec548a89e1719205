"""A replayed review inherits the positive class of its source."""

import pytest
from msgspec.structs import replace

from app.review import Actor, ReviewService
from app.review.replaying import create_replayed_review
from ebm_engine.editing import Shift
from ebm_engine.formats.replaying import carry_over
from tests.support.mortality_dataset import build_model, generate_samples, write_files

FRAME, DIED = generate_samples()
ACTOR = Actor("me")


@pytest.mark.parametrize("has_table", [True, False])
@pytest.mark.parametrize(
    ("classes", "sign", "counterpart", "positive_class", "expected"),
    [((0, 1), 1, None, "0", "0"), (("a", "b"), 1, "b", "0", "a"), (("a", "b"), -1, "a", "1", "a")],
)
def test_replayed_review_inherits_positive_class(
    tmp_path, has_table, classes, sign, counterpart, positive_class, expected
):
    service = ReviewService.open_directory(tmp_path / "home")

    def create_review(model, file_count):
        paths = write_files(tmp_path, model, FRAME.assign(died=DIED)[:300])[:file_count]
        return service.load_review(service.create_review({path.name: path for path in paths}, ACTOR))

    source = create_review(build_model(target_name="died"), 2)
    service.update_binding(
        source, replace(source.binding, positive_class=positive_class, threshold=0.8), ACTOR
    )
    source = service.load_review(source.id)
    service.apply_proposal(
        source, service.preview_edits(source, [Shift(term=("age",), amount=1)]), "Reason", ACTOR
    )
    source, target = (
        service.load_review(source.id),
        create_review(build_model(classes, sign=sign), 1 + has_table),
    )
    result = carry_over(source.document, target.document, counterpart)
    binding = service.load_review(
        create_replayed_review(service, source, target, result, ACTOR)
    ).class_binding
    assert (binding.positive_class, binding.threshold) == (expected, 0.8)
    assert service.load_review(target.id).binding == target.binding
