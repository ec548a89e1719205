"""Detection of absent columns, empty features and blank outcomes, with proposals for what they mean."""

import difflib

import numpy as np
from msgspec.structs import replace

from ebm_engine.evaluation.datasets.binding import read_feature
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.outcome_choice import find_adverse_class
from ebm_engine.evaluation.datasets.problems.feature_sample import FeatureSample
from ebm_engine.evaluation.datasets.problems.problem import MatchProblem, Remedy
from ebm_engine.evaluation.datasets.problems.training_distribution import compute_missing_fraction
from ebm_engine.evaluation.datasets.problems.value_maps import list_answer_labels
from ebm_engine.formatting import format_count, format_percentage
from ebm_engine.model import MISSING, NumberColumn
from ebm_engine.model.axes import REAL
from ebm_engine.parsing.column_mapping import ColumnMapping, find_replacements
from ebm_engine.parsing.headers import IDENTIFIER_PATTERN, normalize_header

_MAX_CANDIDATE_COLUMNS, _MAX_COMPARED_ROWS = 12, 1000
_MIN_NAME_SIMILARITY = 0.7
# The distance to the training distribution below which a column fits, with a similar name and with any name.
_MAX_NAMED_DISTANCE, _MAX_UNNAMED_DISTANCE = 0.5, 0.2
_MIN_MISSING_INCREASE = 0.25


def _compute_name_similarity(feature: FeatureSample, column: str) -> float:
    """Return a similarity from 0 to 1 between the names of `feature` and `column`."""
    similarities = []
    for name in {feature.name, feature.feature.title}:
        shorter, longer = sorted((normalize_header(name), normalize_header(column)), key=len)
        is_contained = len(shorter) >= 3 and shorter in longer
        similarities.append(max(0.8 * is_contained, difflib.SequenceMatcher(None, shorter, longer).ratio()))
    return max(similarities)


def _compute_column_distance(feature: FeatureSample, name: str, has_similar_name: bool) -> float:
    """Return the distance, from 0 to 1, between the column `name` and the training distribution of `feature`.

    Without a similar name, a column of codes or answers has the distance 1, because many such columns look alike.
    """
    dataset, values = feature.dataset, feature.sample.get_values(name)
    frame = values.iloc[:: len(values) // _MAX_COMPARED_ROWS + 1].to_frame()
    column = read_feature(dataset.model, feature.feature, frame, name, dataset.notation)
    counts = np.bincount(feature.axis.bin_column(column), minlength=feature.axis.size)
    if counts[REAL].sum() <= counts[-1]:
        return 1.0
    if not isinstance(column, NumberColumn):
        return (
            0.0
            if has_similar_name or (list_answer_labels(feature) is None and not column.labels[0].isdecimal())
            else 1.0
        )
    if feature.distribution is None or feature.distribution.is_discrete:
        return 0.0 if has_similar_name else 1.0
    return feature.distribution.compute_distance(np.sort(column.values[~np.isnan(column.values)]))


def propose_column(feature: FeatureSample) -> str | None:
    """Return the only unused column that resembles `feature` in name and values, or else in values alone."""
    binding = feature.dataset.binding
    used_names = set(binding.bound_columns)
    similarities = {
        name: _compute_name_similarity(feature, name)
        for name in feature.dataset.frame.columns
        if name not in used_names and not IDENTIFIER_PATTERN.search(name.casefold())
    }
    candidates = sorted(similarities, key=lambda name: -similarities[name])[:_MAX_CANDIDATE_COLUMNS]
    similar_names = [name for name in candidates if similarities[name] >= _MIN_NAME_SIMILARITY]
    # A similar name that contains the feature's, such as "chol_mmol", can be in another unit or coding.
    matches = (
        [
            name
            for name in similar_names
            if _compute_column_distance(feature, name, True) < _MAX_NAMED_DISTANCE
        ]
        or [
            name
            for name in similar_names
            if normalize_header(name).startswith(normalize_header(feature.name))
        ]
        or [
            name
            for name in candidates
            if _compute_column_distance(feature, name, False) < _MAX_UNNAMED_DISTANCE
        ]
    )
    return matches[0] if len(matches) == 1 else None


def find_empty_feature(feature: FeatureSample) -> MatchProblem | None:
    """Return a problem if `feature` is missing far more often than in training, and otherwise None."""
    sampled_bins = feature.sample.rows.get_bins(feature.axis)
    fraction, training_fraction = (
        float(np.mean(sampled_bins == MISSING)),
        compute_missing_fraction(feature.bin_weights),
    )
    # Four standard errors, so that a small table is not reported by chance.
    chance_increase = 4 * np.sqrt(max(training_fraction * (1 - training_fraction), 0.05) / len(sampled_bins))
    min_increase = chance_increase if fraction == 1 else max(chance_increase, _MIN_MISSING_INCREASE)
    if fraction - training_fraction <= min_increase:
        return None
    counts = np.bincount(feature.dataset.rows.get_bins(feature.axis), minlength=feature.axis.size)
    row_count = int(counts[MISSING])
    percentage = format_percentage(row_count / counts.sum(), is_approximate=True)
    extent = "every row" if row_count == counts.sum() else f"{format_count(row_count, 'row')} ({percentage})"
    problem = MatchProblem(kind="empty_feature", features=(feature.name,), row_count=row_count, message="")
    answers = list_answer_labels(feature)
    if answers and not feature.mapping.missing_codes:
        no_count, yes_count = (counts[feature.axis.find_bin(answer)] for answer in answers)
        if yes_count and not no_count:
            return replace(
                problem,
                kind="blank_value",
                message=f"'{feature.column}' is blank in {extent} and is never '{answers[0]}', "
                f"so blank appears to mean '{answers[0]}'.",
                remedies=feature.build_remedies(values=feature.mapping.values | {"": answers[0]}),
                remedy_label=f"Read blank as '{answers[0]}'",
            )
    training_extent = (
        format_percentage(training_fraction, is_approximate=True) if training_fraction else "none"
    )
    comparison = "" if feature.bin_weights is None else f", against {training_extent} in training"
    # A user who has declared a missing code already knows that these values are missing.
    return replace(
        problem,
        message=f"'{feature.column}' is missing in {extent}{comparison}.",
        is_serious=not feature.mapping.missing_codes,
    )


def find_blank_outcomes(dataset: Dataset) -> MatchProblem | None:
    """Return a problem if the outcome column records only events, and is blank in other rows."""
    model, binding = dataset.model, dataset.binding
    if dataset.outcomes is None or binding.target is None or not np.isnan(dataset.outcomes).any():
        return None
    known_outcomes = dataset.outcomes[~np.isnan(dataset.outcomes)]
    adverse_class = find_adverse_class(model, binding)
    if adverse_class is not None:
        event_index = model.class_names.index(adverse_class)
        no_event, has_only_events = model.class_names[1 - event_index], (known_outcomes == event_index).all()
    else:
        is_count = (
            model.link_function.is_log and model.target_bounds is not None and model.target_bounds[0] == 0
        )
        no_event, has_only_events = "0", is_count and (known_outcomes > 0).all()
    if not len(known_outcomes) or not has_only_events:
        return None
    mapping = binding.get_mapping("")
    blanks = find_replacements(
        dataset.frame[binding.target],
        ColumnMapping(values={"": no_event}),
        list(binding.outcome_classes),
        dataset.decimal_mark,
    )
    if "" in mapping.values or not (row_count := int(np.count_nonzero(blanks.codes >= 0))):
        return None
    return MatchProblem(
        kind="blank_value",
        features=(),
        row_count=row_count,
        message=f"The outcome '{binding.target}' is blank in {format_count(row_count, 'row')}, and every other "
        "row is an event. Until blank is read as no event, the metrics use only the events.",
        remedies=(Remedy("", binding.target, replace(mapping, values=mapping.values | {"": no_event})),),
        remedy_label="Read blank as no event",
    )
