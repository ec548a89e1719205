"""The question about a table's weights, exposure or offset that must be answered before its outcomes are used."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.binding_inference import infer_target
from ebm_engine.evaluation.datasets.sampling import validate_sampling_columns
from ebm_engine.evaluation.datasets.sampling_evidence import GapTester
from ebm_engine.evaluation.datasets.sampling_inference import (
    bind_recorded_columns,
    is_mostly_positive,
    is_named_like,
    is_question_open,
    read_spare_numbers,
)
from ebm_engine.formatting import format_list, format_number
from ebm_engine.model import FloatArray, Model, Rows, scoring
from ebm_engine.model.bin_weights import compute_total_weight, has_fractional_weights
from ebm_engine.model.target import Target
from ebm_engine.model.text_values.number_parsing import parse_numbers
from ebm_engine.parsing.headers import find_columns
from ebm_engine.parsing.notation import Notation

type SamplingRole = Literal["weight", "exposure", "offset"]

_SAMPLE_ROWS = 20_000
_MIN_LABELLED_ROWS = 30
_MAX_CANDIDATES = 6


class SamplingCandidate(NamedTuple):
    """A column that may answer a `SamplingQuestion`, and the role in which it would be used."""

    role: SamplingRole
    column: str


class SamplingQuestion(Struct, frozen=True):
    """A pending choice of a weight, exposure or offset column.

    Attributes
    ----------
    role : {'weight', 'exposure', 'offset'}
        The role of the requested column.
    reason : str
        The evidence that such a column is needed, as a user-facing message.
    candidates : tuple of (role, column)
        The likely answers, best first. An offset can answer a question about an exposure.
    """

    role: SamplingRole
    reason: str
    candidates: tuple[SamplingCandidate, ...] = ()

    @property
    def message(self) -> str:
        """The reason, the question and the names of the candidates."""
        names = format_list(dict.fromkeys(candidate.column for candidate in self.candidates))
        suffix = f" Candidates: {names}." if names else ""
        return f"{self.reason} It is not clear which column, if any, holds the {self.role}.{suffix}"


def answer_sampling_question(
    model: Model, frame: pd.DataFrame, binding: Binding, role: SamplingRole, column: str | None
) -> Binding:
    """Return a copy of a binding with the given weight, exposure or offset column.

    Parameters
    ----------
    model : Model
        The model to evaluate.
    frame : pandas.DataFrame
        The table.
    binding : Binding
        The binding to copy. If its outcome column is undecided, it is inferred again with the new column.
    role : {'weight', 'exposure', 'offset'}
        The role of `column`. An exposure replaces an offset, and an offset replaces an exposure.
    column : str or None
        The name of the column, or None to state that the table has none.

    Returns
    -------
    Binding
        A binding for which the question about `role` is not asked again.

    Raises
    ------
    InputError
        If `frame` has no such column, the column has no valid value, or `model` cannot use it in `role`.
    """
    question: Literal["weight", "offset"] = "weight" if role == "weight" else "offset"
    declined = tuple(name for name in binding.declined_questions if name != question)
    if column is None:
        declined += (question,)
    else:
        [column] = find_columns(frame, [column])
        _validate_column_values(frame, binding, role, column)
    if role != "weight":
        binding = replace(binding, exposure=None, offset=None)
    binding = replace(binding, declined_questions=declined, **{role: column})
    validate_sampling_columns(model, binding)
    return infer_target(model, frame, binding) if binding.target_candidates else binding


def bind_declared_exposure(model: Model, frame: pd.DataFrame, binding: Binding) -> Binding:
    """Return `binding`, which was proposed for an earlier version of `model`, with the columns that `model` records.

    An edit can declare an exposure that the original model lacks. An undecided outcome column is then inferred again.
    """
    updated = bind_recorded_columns(model, frame, binding)
    if updated == binding:
        return binding
    return infer_target(model, frame, updated) if updated.target_candidates else updated


def _validate_column_values(frame: pd.DataFrame, binding: Binding, role: SamplingRole, column: str) -> None:
    notation = Notation.from_frame(frame).apply_user_separators(binding.decimal_separators)
    values = parse_numbers(frame[column], notation.resolve_format(column, None)).values
    if not (np.isfinite(values) & ((values > 0) | (role == "offset"))).any():
        requirement = "numbers" if role == "offset" else "numbers above 0"
        raise InputError(f"'{column}' cannot be the {role}, because it holds no {requirement}.")


def find_sampling_question(
    model: Model, frame: pd.DataFrame, binding: Binding, notation: Notation, rows: Rows, target: Target
) -> SamplingQuestion | None:
    """Return the first question that `binding` leaves open for the parsed `rows` and `target` of `frame`, or None.

    A required offset is always requested. The other questions are asked only if `target` has outcomes.
    """
    sample = _TableSample(model, frame, binding, notation, rows, target)
    is_offset_open, is_weight_open = is_question_open(binding, "offset"), is_question_open(binding, "weight")
    if is_offset_open and (model.needs_init_score or binding.declared_offset is not None):
        exposure_name = model.exposure_name or binding.declared_offset
        return sample.build_question(sample.offset_role, _describe_required_offset(exposure_name))
    if not target.has_outcomes:
        return None
    if is_weight_open and (reason := sample.describe_weight_evidence()):
        return sample.build_question("weight", reason)
    # Only this package's trainer records `target_name`, and it also records whether there was an offset.
    if is_offset_open and not model.target_name and (question := sample.find_unrecorded_offset()):
        return question
    return sample.find_unrecorded_weights() if is_weight_open else None


def _describe_required_offset(exposure_name: str | None) -> str:
    if exposure_name:
        return f"The model predicts a rate per unit of '{exposure_name}'."
    return "The model was fitted on top of another score, which its predictions need."


class _TableSample:
    """Evenly spaced rows of a table, on which its spare columns are tested as weights and offsets."""

    def __init__(
        self,
        model: Model,
        frame: pd.DataFrame,
        binding: Binding,
        notation: Notation,
        rows: Rows,
        target: Target,
    ) -> None:
        self._model, self._frame, self._binding, self._notation = model, frame, binding, notation
        self._rows, self._target = rows, target
        indices = target.find_labelled_indices()
        self._labelled_count = len(indices)
        indices = indices if len(indices) else np.arange(len(frame))
        self._indices = indices[:: len(indices) // _SAMPLE_ROWS + 1]
        self.offset_role: SamplingRole = "exposure" if model.link_function.is_log else "offset"

    @cached_property
    def _spare_numbers(self) -> dict[str, FloatArray]:
        spare_frame = self._frame.drop(columns=self._binding.bound_columns).iloc[self._indices]
        return read_spare_numbers(spare_frame, self._binding, self._notation)

    @cached_property
    def _tester(self) -> GapTester | None:
        """The tester of the sampled rows; None if the model or the outcomes do not allow a test."""
        model = self._model
        has_mean = model.n_outputs == 1 and (
            model.link_function.is_regression or model.link_function.is_binary
        )
        if not has_mean or self._labelled_count < _MIN_LABELLED_ROWS:
            return None
        target = self._target.take_rows(self._indices)
        scores = scoring.compute_scores(model, self._rows.take_rows(self._indices))
        if target.offsets is not None:
            scores = scores + target.offsets
        return GapTester(model, scores[:, 0], target.outcomes, target.weights)

    def _list_candidates(self, role: SamplingRole) -> list[SamplingCandidate]:
        roles: list[SamplingRole] = ["exposure", "offset"] if role == "exposure" else [role]
        return [
            SamplingCandidate(candidate_role, name)
            for candidate_role in roles
            for name, values in self._spare_numbers.items()
            if (self._model.n_outputs == 1 if candidate_role == "offset" else is_mostly_positive(values))
        ]

    def _compute_offsets(self, candidate: SamplingCandidate) -> FloatArray:
        values = self._spare_numbers[candidate.column]
        return np.log(np.where(values > 0, values, np.nan)) if candidate.role == "exposure" else values

    def _explains_gap(self, candidate: SamplingCandidate) -> bool:
        if (tester := self._tester) is None:
            return False
        if candidate.role == "weight":
            return tester.is_closed(tester.measure_gap(weights=self._spare_numbers[candidate.column]))
        return tester.is_explained_by(self._compute_offsets(candidate), candidate.role == "exposure")

    def build_question(self, role: SamplingRole, reason: str) -> SamplingQuestion:
        """Build the question about `role`. Its candidates are ranked by their evidence, then by their names."""

        def compute_rank(candidate: SamplingCandidate) -> tuple[bool, bool, bool]:
            return (
                not (candidate.role == "weight" and candidate.column == self._column_with_total_weight),
                not self._explains_gap(candidate),
                not is_named_like(candidate.column, candidate.role),
            )

        best_by_column: dict[str, SamplingCandidate] = {}
        for candidate in sorted(self._list_candidates(role), key=compute_rank):
            # An offset is offered in place of an exposure only if its name or its values support it.
            if candidate.role == role or not all(compute_rank(candidate)):
                best_by_column.setdefault(candidate.column, candidate)
        return SamplingQuestion(role, reason, tuple(best_by_column.values())[:_MAX_CANDIDATES])

    @cached_property
    def _column_with_total_weight(self) -> str | None:
        """The spare column whose sum is the model's total training weight, unless that is also the row count."""
        total = compute_total_weight(self._model)
        if total is None or np.isclose(total, [len(self._frame), self._labelled_count], rtol=1e-9).any():
            return None
        for name, values in self._spare_numbers.items():
            # The sample's mean excludes most columns before all their rows are parsed.
            if is_mostly_positive(values) and 0.5 < np.nanmean(values) * self._labelled_count / total < 2:
                column = parse_numbers(self._frame[name], self._notation.resolve_format(name, None)).values
                if np.isclose(np.nansum(column), total, rtol=1e-6):
                    return name
        return None

    def describe_weight_evidence(self) -> str | None:
        """Describe the evidence in the model that it was trained with sample weights, or return None."""
        if self._model.weight_name:
            return f"The model was trained with the weights in '{self._model.weight_name}'."
        if has_fractional_weights(self._model):
            return "The model seems to have been trained with weights: its bins do not hold whole numbers of cases."
        total = compute_total_weight(self._model) or 0
        if column := self._column_with_total_weight:
            return f"The model's bins add up to {total:,.0f}, and so does the column '{column}'."
        # A total below the row count results from held-out rows, because integer weights are at least 1.
        if self._binding.used_for_fitting and total > len(self._frame) + 0.5 and self._can_weights_matter():
            return (
                f"The model may have been trained with weights: its bins add up to {total:,.0f}, "
                f"but its training table has {len(self._frame):,} rows."
            )
        return None

    def _can_weights_matter(self) -> bool:
        """Return False if the table has no column of weights and fits the model without them, as a subset does."""
        return bool(self._list_candidates("weight")) or bool(self._tester and self._tester.gap.is_significant)

    def _describe_gap(self, tester: GapTester) -> str:
        gap = tester.gap
        predicted, observed = (
            f"{mean:.1%}" if self._model.is_classifier else format_number(mean, 3)
            for mean in (gap.predicted, gap.observed)
        )
        scope = f" in a sample of {len(self._indices):,} rows" * (len(self._indices) < self._labelled_count)
        return f"The model predicts {predicted} on average, and the mean outcome is {observed}{scope}."

    def find_unrecorded_offset(self) -> SamplingQuestion | None:
        """Return a question if a spare column acts as an offset, or if a large gap has no other explanation."""
        tester, is_log = self._tester, self._model.link_function.is_log
        if tester is None or not (is_log or tester.gap.is_significant):
            return None
        if best := next(filter(self._explains_gap, self._list_candidates(self.offset_role)), None):
            reason = f"{self._describe_gap(tester)} The outcomes fit better with '{best.column}' as the {best.role}."
            return self.build_question(self.offset_role, reason)
        # On new data, a different prevalence or mean is common. It is not an explanation on the training data.
        if tester.gap.is_large and (is_log or self._binding.used_for_fitting):
            reason = f"{self._describe_gap(tester)} A model file does not record that it needs an {self.offset_role}."
            return self.build_question(self.offset_role, reason)
        return None

    def find_unrecorded_weights(self) -> SamplingQuestion | None:
        """Return a question if a column of integers closes the gap as weights, which the bin weights do not reveal."""
        if (tester := self._tester) is None or not tester.gap.is_significant:
            return None
        for candidate in self._list_candidates("weight"):
            if not np.nansum(self._spare_numbers[candidate.column] % 1) and self._explains_gap(candidate):
                reason = (
                    f"{self._describe_gap(tester)} The two agree with '{candidate.column}' as the weight."
                )
                return self.build_question("weight", reason)
        return None


def require_answer(question: SamplingQuestion | None) -> None:
    """Raise InputError with the message of `question`, unless it is None."""
    if question is not None:
        raise InputError(question.message)
