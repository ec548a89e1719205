"""A main effect as one shape function per class, which is the input of the detectors."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ebm_engine.editing import Edit, Region
from ebm_engine.editing.resolution import compute_bin_coordinates
from ebm_engine.editing.selection import build_region
from ebm_engine.evaluation.findings.effect_scale import EffectScale
from ebm_engine.evaluation.findings.finding import Finding, FindingKind, build_finding_id
from ebm_engine.formatting import find_roundest_number
from ebm_engine.model import REAL, BoolArray, ClassLabel, ContinuousAxis, FloatArray, IndexArray, Model, Term
from ebm_engine.model.descriptions import (
    describe_effect,
    find_representative_value,
    format_feature_value,
    format_response_name,
    get_complement_class,
)

#: With fewer bins, every step looks like a jump and every value like a point mass.
MIN_BINS = 8
_NARROW_RANGE_FRACTION = 0.1


class ShapeFunction(Struct, frozen=True, eq=False, dict=True):
    """The scores of a main effect for one output.

    The curve covers all or some of the term's bins, but never the missing bin or the unseen bin. Arrays have shape
    (n_bins,). The index arguments of the methods refer to these arrays, not to the term's axis.
    """

    model: Model
    term: Term
    effect_scale: EffectScale
    class_label: ClassLabel | None
    information: float
    #: The index of each bin on the term's axis.
    bins: IndexArray
    #: Relative to the weighted mean score.
    scores: FloatArray
    counts: FloatArray
    #: The standard deviation between bags; zero where it is unknown or the bin was edited.
    deviations: FloatArray
    edited: BoolArray
    #: The missing bin's score, sample count and edited flag.
    missing: tuple[float, float, bool]

    def __len__(self) -> int:
        return len(self.bins)

    @property
    def feature(self) -> str:
        return self.term.features[0]

    @property
    def title(self) -> str:
        return self.model.format_term_title(self.term.features)

    @property
    def response(self) -> str:
        """The name of the predicted quantity, as it appears in messages."""
        complement_class = get_complement_class(self.model, self.effect_scale.is_complement)
        label = self.class_label if complement_class is None else complement_class
        return format_response_name(self.model, label, self.effect_scale.adverse_class)

    def is_shown_as_increase(self, difference: float) -> bool:
        """Return whether this `difference` in the stored score raises `response`."""
        return (difference > 0) != self.effect_scale.is_complement

    @cached_property
    def positions(self) -> FloatArray:
        """The coordinate of each bin on the feature's axis."""
        return compute_bin_coordinates(self.model, self.term.axes[0])[self.bins]

    @cached_property
    def cumulative_fractions(self) -> FloatArray:
        """The fraction of the curve's samples before each bin, followed by 1; shape (n_bins + 1,)."""
        return self._compute_cumulative_sums(np.ones(len(self)))

    @cached_property
    def ranks(self) -> FloatArray:
        """The cumulative fraction of the curve's samples at the midpoint of each bin."""
        return self.cumulative_fractions[1:] / 2 + self.cumulative_fractions[:-1] / 2

    def compute_quantiles(self, *fractions: float) -> FloatArray:
        return self.positions[np.searchsorted(self.cumulative_fractions[1:], fractions)]

    def is_narrow(self, start: IndexArray, stop: IndexArray) -> BoolArray:
        """Return, for each bin range `start:stop`, whether it spans a small interval of the feature's values.

        The width is measured in the feature's units, because a range in a long tail can be wide despite having few
        samples.
        """
        return self.positions[stop - 1] - self.positions[start] <= _NARROW_RANGE_FRACTION * np.ptp(
            self.compute_quantiles(0.05, 0.95)
        )

    def has_low_support(self, bin_selection: slice) -> bool:
        return bool(
            self.counts[bin_selection].sum() <= self.effect_scale.low_support_count
        ) and self.effect_scale.has_cell_counts(self.term)

    def compute_chi_square(self, basis: FloatArray, is_included: BoolArray | bool = True) -> float:
        """Return the chi-square of the weighted least-squares fit of the scores to the columns of `basis`."""
        sqrt_weights = np.sqrt(is_included * self.counts * self.information)
        design, target = basis * sqrt_weights[:, np.newaxis], self.scores * sqrt_weights
        return float(((design @ np.linalg.lstsq(design, target)[0] - target) ** 2).sum())

    def _compute_cumulative_sums(self, values: FloatArray) -> FloatArray:
        return np.append(0.0, np.cumsum(values * self.counts)) / self.counts.sum()

    def compute_means(
        self, values: FloatArray, start: IndexArray | int, stop: IndexArray | int
    ) -> FloatArray:
        """Return the count-weighted mean of `values` over each range `start:stop`; NaN for an empty range."""
        sums = self._compute_cumulative_sums(values)
        with np.errstate(invalid="ignore", divide="ignore"):
            return (sums[stop] - sums[start]) / (
                self.cumulative_fractions[stop] - self.cumulative_fractions[start]
            )

    def find_window_start(self, index: IndexArray | int, fraction: float) -> IndexArray:
        """Return the start of the shortest run of bins that ends before `index` and holds `fraction` of the samples."""
        return (
            np.searchsorted(
                self.cumulative_fractions, self.cumulative_fractions[index] - fraction, side="right"
            )
            - 1
        ).clip(0, index)

    def find_window_stop(self, index: IndexArray | int, fraction: float) -> IndexArray:
        """Return the stop of the shortest run of bins that starts at `index` and holds `fraction` of the samples."""
        return np.searchsorted(self.cumulative_fractions, self.cumulative_fractions[index] + fraction).clip(
            index, len(self)
        )

    def compute_sample_fraction(self, start: int, stop: int) -> float:
        """Return the fraction of all samples, including those outside the curve, in the bins `start:stop`."""
        return float(self.counts[start:stop].sum() / self.effect_scale.sample_count)

    def compute_standard_error(
        self, first_fraction: FloatArray | float, second_fraction: FloatArray | float
    ) -> FloatArray:
        """Return the standard error of the score difference between two groups with these fractions of the samples."""
        with np.errstate(divide="ignore"):
            return np.sqrt(
                (np.divide(1, first_fraction) + np.divide(1, second_fraction))
                / self.counts.sum()
                / self.information
            )

    def drop_bins(self, is_dropped: BoolArray) -> ShapeFunction:
        is_included = ~is_dropped
        return replace(
            self,
            bins=self.bins[is_included],
            scores=self.scores[is_included],
            counts=self.counts[is_included],
            deviations=self.deviations[is_included],
            edited=self.edited[is_included],
        )

    def estimate_observed_curve(self) -> ShapeFunction | None:
        """Return a copy of this curve whose scores and counts are estimated from the dataset's outcomes.

        Return None if there is no dataset with residuals, or if the term has been edited.
        """
        dataset, residuals = self.effect_scale.dataset, self.effect_scale.residuals
        if dataset is None or residuals is None or self.term not in dataset.model.terms:
            return None
        output_index = 0 if self.class_label is None else self.model.get_output_index(self.class_label)
        bins = dataset.rows.get_bins(self.term.axes[0])
        gradients, counts = (
            np.bincount(bins, values[output_index], self.term.shape[0])[self.bins]
            for values in (residuals.gradients, residuals.weights)
        )
        return replace(self, scores=self.scores + gradients / counts.clip(1e-12), counts=counts)

    def select_region(self, start: int, stop: int) -> Region:
        return build_region(self.term.axes[0], self.bins[start:stop])

    def build_cell_mask(self, bin_selection: slice | BoolArray) -> BoolArray:
        return np.isin(np.arange(self.term.shape[0]), self.bins[bin_selection])

    def describe_support(self, start: int, stop: int) -> str:
        return self.effect_scale.describe_support(self.term, self.build_cell_mask(slice(start, stop)))

    def describe_difference(self, difference: float) -> str:
        return describe_effect(
            self.model, float(difference), self.class_label, self.effect_scale.is_complement
        )

    def get_bin_value(self, index: int) -> float | str:
        return find_representative_value(self.model, self.term.axes[0], int(self.bins[index]))

    def find_round_boundary(self, index: int, is_first: bool = False) -> float | str:
        """Return a round number that approximates the lower boundary of the bin at `index`, for use in messages.

        The number is chosen from a narrow interval of feature values around the boundary. By default it may equal the
        last value before the bin, which suits a phrase such as "past 100". If `is_first` is true, the lower end of the
        interval is excluded, which suits a phrase such as "at 67". For a categorical axis, return the bin's label.
        """
        if not isinstance(self.term.axes[0], ContinuousAxis):
            return self.get_bin_value(index)
        tolerance = min(
            0.005, self.cumulative_fractions[index] / 4, (1 - self.cumulative_fractions[index]) / 4
        )
        end_indices = [
            min(int(self.find_window_start(index, tolerance)), index - 1),
            max(int(self.find_window_stop(index, tolerance)) - 1, index),
        ]
        low, high = self.positions[np.clip(end_indices, 0, len(self) - 1)]
        # A cut is midway between two values, so in a sparse tail the preceding value is further away.
        if self.has_low_support(slice(index, None)):
            low = self.positions[max(index - 2, 0) : index].mean() if index else low
            if not is_first and 0 < index < len(self):
                # A sparse bin is wide, so its position can be far above the boundary.
                high = self.positions[index - 1 : index + 1].mean()
        return find_roundest_number(np.nextafter(low, high) if is_first else low, np.nextafter(high, np.inf))

    def describe_range(self, bin_selection: BoolArray) -> str:
        first, last = np.flatnonzero(bin_selection)[[0, -1]].tolist()
        low, high = (self.format_value(self.find_round_boundary(index)) for index in (first, last + 1))
        if first == 0 or last == len(self) - 1:
            return f"{self.title} below {high}" if first == 0 else f"{self.title} past {low}"
        return f"{self.title} near {low}" if low == high else f"{self.title} from {low} to {high}"

    def format_value(self, value: float | str) -> str:
        return format_feature_value(self.model, self.feature, value)

    def build_finding(
        self, kind: FindingKind, location: object, region: Region, message: str, score: float, *edits: Edit
    ) -> Finding:
        axis, low, high = self.term.axes[0], None, None
        if isinstance(axis, ContinuousAxis) and region.values:
            edges = axis.compute_edges(self.model.get_feature(self.feature).bounds)
            low = float(edges[0]) if region.low is None else region.low
            high = float(edges[-1]) if region.high is None else region.high
        return Finding(
            id=build_finding_id(kind, self.term.features, location),
            kind=kind,
            features=self.term.features,
            low=low,
            high=high,
            message=message[0].upper() + message[1:] if message.startswith("the ") else message,
            score=score,
            term=self.term.features,
            where=(region,),
            class_label=self.class_label,
            edits=edits,
        )


def compute_centred_scores(model: Model, term: Term, effect_scale: EffectScale) -> FloatArray:
    """Return the scores of `term` minus their weighted mean.

    For a softmax model, the frequency-weighted mean score of the other classes is first subtracted from each class's
    score, which approximates the effect on that class's log-odds.
    """
    scores = term.scores
    if model.link_function.is_softmax:
        other_class_weights = (1 - np.eye(model.n_outputs)) * (
            effect_scale.class_fractions[:, np.newaxis] + 1e-9
        )
        scores = scores - scores @ (other_class_weights / other_class_weights.sum(axis=0))
    return scores - term.compute_mean(scores)


def iterate_shape_functions(model: Model, term: Term, effect_scale: EffectScale) -> Iterator[ShapeFunction]:
    """Yield one shape function per output, without the bins that have no samples."""
    scores, counts = (
        compute_centred_scores(model, term, effect_scale),
        effect_scale.estimate_cell_counts(term),
    )
    bins = np.flatnonzero(counts[REAL]) + 1
    edited = np.zeros(len(counts), dtype=bool) if term.edited is None else term.edited.max(axis=1)
    deviations = np.zeros(scores.shape) if term.deviations is None else np.nan_to_num(term.deviations)
    for output_index in range(model.n_outputs if len(bins) else 0):
        yield ShapeFunction(
            model,
            term,
            effect_scale,
            model.classes[output_index] if model.classes and model.n_outputs > 1 else None,
            float(effect_scale.information[output_index]),
            bins,
            scores[bins, output_index],
            counts[bins],
            np.where(edited, 0, deviations[:, output_index])[bins],
            edited[bins],
            (float(scores[0, output_index]), float(counts[0]), bool(edited[0])),
        )
