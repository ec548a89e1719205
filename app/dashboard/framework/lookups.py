"""Read-only values that follow from the review and the view: the term, class, unit and scores to display."""

from functools import cached_property

from app.dashboard.framework.concurrency import ReviewSession
from app.dashboard.framework.form import Form
from app.dashboard.framework.state import ViewState
from app.review import ReviewDataset, ReviewService
from ebm_engine.editing.units import resolve_unit_kind
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.outcome_choice import describe_prediction, is_complement_shown
from ebm_engine.evaluation.datasets.predictions import Predictions, infer_task
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.figures.units import Unit
from ebm_engine.model import Model, Term


class Lookups:
    """Values derived from the review and the view. `RequestContext` discards them after each command or write."""

    def __init__(self, service: ReviewService, session: ReviewSession, view: ViewState) -> None:
        self._service = service
        self._session = session
        self._view = view
        self._form = Form(view)

    @property
    def _model(self) -> Model:
        return self._session.review.model

    @property
    def has_outcomes(self) -> bool:
        """Whether the displayed dataset has usable outcomes. Until its table is parsed, its binding decides."""
        if not (self.binding and self.binding.has_outcomes) or infer_task(self._model) == "scores":
            return False
        score_cache = self.find_score_cache()
        return score_cache is None or score_cache.table.outcomes is not None

    @property
    def term(self) -> Term | None:
        """The displayed term; None if it has been removed."""
        return self._model.find_term(self._view.term)

    @property
    def dataset(self) -> ReviewDataset | None:
        """The dataset that this browser tab displays; None if the review has none."""
        review = self._session.review
        return review.find_dataset(self._view.dataset) or review.default_dataset

    @property
    def binding(self) -> Binding | None:
        """The binding of the displayed dataset."""
        return self.dataset.binding if self.dataset else None

    @cached_property
    def score_cache(self) -> ScoreCache | None:
        """The rows and cached predictions of the displayed dataset. The first access may parse its table."""
        dataset = self.dataset
        return self._service.datasets.load_score_cache(self._session.review, dataset.id) if dataset else None

    def find_score_cache(self) -> ScoreCache | None:
        """Return `score_cache` if the table is already parsed, otherwise None. This method never reads a file."""
        dataset = self.dataset
        return self._service.datasets.find_score_cache(self._session.review, dataset.id) if dataset else None

    def load_score_caches(self) -> dict[str, ScoreCache]:
        """Return the `ScoreCache` of each readable dataset by name. It may parse tables, so use it in slow panels."""
        return self._service.datasets.load_score_caches(self._session.review)

    @property
    def positive_class(self) -> str | None:
        """The class whose probability is reported as the prediction; for a multiclass model, the displayed class."""
        if self._model.n_outputs > 1:
            return str(self.unit.class_label)
        binding = self._session.review.class_binding
        return binding.positive_class if binding else None

    @property
    def prediction_name(self) -> str:
        """The name of the predicted quantity, such as "the risk of death"."""
        return describe_prediction(self._model, self._session.review.class_binding, self.positive_class)

    def get_predictions(self, score_cache: ScoreCache, model: Model) -> Predictions:
        """Return the predictions of `model`, for the positive class if there is one."""
        predictions, positive_class = score_cache.scored(model), self.positive_class
        return predictions if positive_class is None else predictions.select_positive_class(positive_class)

    @property
    def output_index(self) -> int:
        labels = self._model.class_names
        selected_class = self._form.get_text("class")
        return labels.index(selected_class) if self._model.n_outputs > 1 and selected_class in labels else 0

    @property
    def unit(self) -> Unit:
        model = self._model
        unit_kind = resolve_unit_kind(model, self._form.get_text("unit"))
        is_complement = is_complement_shown(model, self._session.review.class_binding)
        return Unit(model, unit_kind, self.output_index, is_complement)
