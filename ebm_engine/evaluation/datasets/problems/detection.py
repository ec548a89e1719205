"""The ranked list of a dataset's match problems."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.problems.absent_values import (
    find_blank_outcomes,
    find_empty_feature,
    propose_column,
)
from ebm_engine.evaluation.datasets.problems.effects import EffectEstimator
from ebm_engine.evaluation.datasets.problems.feature_sample import DatasetSample, FeatureSample
from ebm_engine.evaluation.datasets.problems.missing_codes import find_missing_codes
from ebm_engine.evaluation.datasets.problems.problem import MatchProblem, Remedy
from ebm_engine.evaluation.datasets.problems.unit_errors import find_level_shift, find_unit_error
from ebm_engine.evaluation.datasets.problems.value_maps import (
    count_unknown_values,
    find_text_codes,
    iterate_value_problems,
)
from ebm_engine.formatting import format_count, format_exact_number, format_list, format_number
from ebm_engine.model import BoolArray, LabelColumn, Model
from ebm_engine.model.inputs import find_primary_terms
from ebm_engine.model.text_values.normalization import normalize_number
from ebm_engine.parsing.column_mapping import ColumnMapping, convert_unit, find_replacements
from ebm_engine.parsing.mismatches import AMBIGUOUS_KINDS, Mismatch

# A problem of these kinds that has no remedy is serious only if it affects this fraction of the rows, or of
# `_MIN_REFERENCE_ROW_COUNT` rows for values beyond the training range, which any new table has a few of.
_PROPORTIONAL_KINDS = ("unseen_category", "unseen_missing", "out_of_range", "no_outcome")
_MIN_SERIOUS_FRACTION, _MIN_REFERENCE_ROW_COUNT = 0.05, 200
# With more absent columns than this, the table is probably for another model, and no columns are proposed.
_MAX_PROPOSED_COLUMNS = 40


def _convert_mismatch(mismatch: Mismatch) -> MatchProblem:
    return MatchProblem(
        kind=mismatch.kind,
        features=(mismatch.feature,) if mismatch.feature else (),
        row_count=mismatch.count,
        message=mismatch.sentence,
        is_serious=mismatch.is_serious or mismatch.kind == "out_of_range",
        mismatch=mismatch,
    )


def _build_code_problem(feature: FeatureSample, code: str, row_count: int) -> MatchProblem:
    bounds = feature.feature.bounds
    extent = "every row" if row_count == len(feature.dataset) > 1 else format_count(row_count, "row")
    evidence = ""
    if bounds and (number := normalize_number(code, ".")):
        low, high = bounds
        evidence = f" In training it ran from {format_number(low, 4)} to {format_number(high, 4)}."
        if low <= convert_unit(np.array([float(number)]), feature.mapping)[0] <= high:
            evidence = " In training that value was far less frequent."
    return MatchProblem(
        kind="missing_code",
        features=(feature.name,),
        row_count=row_count,
        message=f"'{feature.column}' is {code} in {extent}, which appears to mean missing.{evidence}",
        remedies=feature.build_remedies(missing_codes=(*feature.mapping.missing_codes, code)),
        remedy_label=f"Read {code} as missing",
        code=code,
    )


def _iterate_number_problems(feature: FeatureSample) -> Iterator[MatchProblem]:
    """Yield the missing codes and the unit error of a continuous `feature`, and what these leave unexplained."""
    codes = find_missing_codes(feature)
    counts = np.array([np.count_nonzero(feature.source_numbers == code) for code in codes], dtype=int)
    for code, count in zip(codes, counts.tolist(), strict=True):
        yield _build_code_problem(feature, format_exact_number(code), count)
    if unit_error := find_unit_error(feature, codes):
        yield unit_error
        return
    if scale_mismatch := feature.find_mismatch("percent_scale"):
        remedies = feature.build_remedies(factor=100 * feature.mapping.factor)
        yield replace(_convert_mismatch(scale_mismatch), remedies=remedies, remedy_label="Convert: × 100")
        return
    if level_shift := find_level_shift(feature, codes):
        yield level_shift
    if mismatch := feature.find_mismatch("out_of_range"):
        low, high = feature.feature.bounds or (-np.inf, np.inf)
        converted = convert_unit(np.array(codes), feature.mapping)
        # While the mismatch includes codes, its count and examples would repeat their problems.
        if not ((converted < low) | (converted > high)).any():
            yield _convert_mismatch(mismatch)


def _iterate_feature_problems(feature: FeatureSample, proposes_column: bool) -> Iterator[MatchProblem]:
    if mismatch := feature.find_mismatch("missing_column"):
        problem = _convert_mismatch(mismatch)
        if proposes_column and (column := propose_column(feature)):
            problem = replace(
                problem,
                remedies=(Remedy(feature.name, column, ColumnMapping()),),
                remedy_label=f"Use '{column}'",
            )
        yield problem
        return
    mismatches = [mismatch for mismatch in feature.dataset.report if mismatch.feature == feature.name]
    yield from (
        _convert_mismatch(item) for item in mismatches if item.kind in (*AMBIGUOUS_KINDS, "number_format")
    )
    if any(mismatch.kind in AMBIGUOUS_KINDS for mismatch in mismatches):
        return
    if any(mismatch.kind in ("unreadable", "unseen_category") for mismatch in mismatches):
        counts = count_unknown_values(feature.dataset, feature.name)
        codes = find_text_codes(feature, counts)
        yield from (_build_code_problem(feature, code.strip(), count) for code, count in codes.items())
        yield from iterate_value_problems(
            feature, {text: count for text, count in counts.items() if text not in codes}
        )
    if feature.feature.kind == "continuous":
        yield from _iterate_number_problems(feature)
    if empty_feature := find_empty_feature(feature):
        yield empty_feature
    elif mismatch := feature.find_mismatch("unseen_missing"):
        yield replace(_convert_mismatch(mismatch), is_serious=not feature.mapping.missing_codes)


def _mask_code(feature: FeatureSample, code: str) -> BoolArray:
    """Mark the rows of the whole table in which the column of `feature` is `code`."""
    if not isinstance(feature.dataset.rows.columns[feature.name], LabelColumn) and code[-1].isdecimal():
        return feature.source_numbers == float(code)
    mapping = ColumnMapping(missing_codes=(code,))
    return (
        find_replacements(
            feature.dataset.frame[feature.column], mapping, (), feature.dataset.decimal_mark
        ).codes
        >= 0
    )


def _merge_code_problems(
    problems: list[MatchProblem], features: dict[str, FeatureSample]
) -> list[MatchProblem]:
    """Merge the problems of one missing code in several columns. Those of 0 stay apart, since 0 is often a value."""
    groups = defaultdict[object, list[MatchProblem]](list)
    for problem in problems:
        groups[problem.code if problem.kind == "missing_code" and problem.code != "0" else problem].append(
            problem
        )
    merged = []
    for first, *others in groups.values():
        if not others:
            merged.append(first)
            continue
        group = sorted([first, *others], key=lambda problem: -problem.row_count)
        names = tuple(problem.features[0] for problem in group)
        row_count = int(np.any([_mask_code(features[name], first.code) for name in names], axis=0).sum())
        columns = format_list((features[name].column for name in names), 12)
        merged.append(
            replace(
                first,
                features=names,
                row_count=row_count,
                message=f"{first.code} appears to mean missing in {len(names):,} columns, "
                f"in {format_count(row_count, 'row')}: {columns}.",
                remedies=tuple(remedy for problem in group for remedy in problem.remedies),
                remedy_label=f"Read {first.code} as missing in {'both' if len(names) == 2 else f'all {len(names):,}'}",
            )
        )
    return merged


def _is_serious(dataset: Dataset, problem: MatchProblem) -> bool:
    if not problem.is_serious or problem.key in dataset.binding.accepted_problems:
        return False
    is_outcome_absent = problem.kind in ("no_outcome", "blank_value") and not problem.features
    if is_outcome_absent and dataset.binding.has_optional_outcomes:
        return False
    if problem.remedies or problem.kind not in _PROPORTIONAL_KINDS:
        return True
    reference_count = (
        max(len(dataset), _MIN_REFERENCE_ROW_COUNT) if problem.kind == "out_of_range" else len(dataset)
    )
    return problem.row_count >= _MIN_SERIOUS_FRACTION * reference_count


def _get_rank_key(problem: MatchProblem) -> tuple[object, ...]:
    """Return the sort key: serious problems first, and among them misread values before values that are unknown."""
    is_blocking = problem.kind in AMBIGUOUS_KINDS or (problem.kind == "blank_value" and not problem.features)
    is_misread = bool(problem.remedies) or problem.kind in ("missing_column", "unreadable", "unseen_category")
    return (
        not problem.is_serious,
        not is_blocking,
        not (is_misread and problem.is_serious),
        -problem.total_change,
        -problem.row_count,
    )


def _sample_features(dataset: Dataset) -> tuple[dict[str, FeatureSample], EffectEstimator]:
    sample = DatasetSample(dataset)
    features = {
        name: FeatureSample(sample, term, axis)
        for name, (term, axis) in find_primary_terms(dataset.model).items()
    }
    return features, EffectEstimator(sample, features)


def _detect_problems(dataset: Dataset) -> tuple[MatchProblem, ...]:
    features, estimator = _sample_features(dataset)
    proposes_columns = len(dataset.absent_features) <= _MAX_PROPOSED_COLUMNS
    problems = [
        problem
        for feature in features.values()
        for problem in _iterate_feature_problems(feature, proposes_columns)
    ]
    blank_outcomes = find_blank_outcomes(dataset)
    problems += [blank_outcomes] if blank_outcomes else []
    problems += [
        _convert_mismatch(mismatch)
        for mismatch in dataset.report
        if not mismatch.feature
        and mismatch.kind not in ("outcome_question", "sampling_question")
        and not (
            blank_outcomes and (mismatch.kind, mismatch.count) == ("no_outcome", blank_outcomes.row_count)
        )
    ]
    measured = [
        replace(
            problem,
            mean_change=estimator.estimate_mean_change(problem),
            is_serious=_is_serious(dataset, problem),
        )
        for problem in _merge_code_problems(problems, features)
    ]
    return tuple(sorted(measured, key=_get_rank_key))


def list_problems(dataset: Dataset) -> tuple[MatchProblem, ...]:
    """List the problems in how a table matches its model, each with a remedy where the data determine one.

    Detection uses a sample of 10,000 rows, and is cached on `dataset`.

    Parameters
    ----------
    dataset : Dataset
        The result of `bind`.

    Returns
    -------
    tuple of MatchProblem
        Serious problems come first: misread values, and then absent ones. Each group is sorted by the number of
        affected rows times the change in their predictions.
    """
    cache = vars(dataset)
    if "problems" not in cache:
        cache["problems"] = _detect_problems(dataset) if len(dataset) else ()
    return cache["problems"]


def list_current_problems(dataset: Dataset, model: Model) -> list[MatchProblem]:
    """List the problems of `dataset`, except those only of features that the edited `model` no longer uses."""
    used_names = {feature.name for feature in model.used_features}
    return [
        problem
        for problem in list_problems(dataset)
        if not problem.features or not used_names.isdisjoint(problem.features)
    ]


def list_offered_remedies(dataset: Dataset, other: Binding) -> list[Remedy]:
    """List the mappings of `other`, the binding of another dataset, that could resolve a problem of `dataset`.

    A mapping is offered for a feature that has a serious problem and no mapping, if it changes a value. It is never
    applied unasked, because a code such as 0 can be a measurement at another site.
    """
    names = dict.fromkeys(
        name for problem in list_problems(dataset) if problem.is_serious for name in problem.features
    )
    remedies = [
        Remedy(name, column, other.get_mapping(name))
        for name in names
        if (column := other.columns.get(name)) in dataset.frame.columns
        and column is not None
        and dataset.binding.columns.get(name) in (column, None)
        and name not in dataset.binding.mappings
        and (name in other.mappings or dataset.binding.columns.get(name) is None)
    ]
    if not remedies:
        return []
    _, estimator = _sample_features(dataset)
    return [
        remedy
        for remedy in remedies
        if estimator.mask_changed_rows(estimator.read_remedied_columns([remedy])).any()
    ]


def find_equivalent_problem(dataset: Dataset, problem: MatchProblem) -> MatchProblem | None:
    """Return the serious problem of `dataset` that has the same remedy as `problem`, which is another dataset's.

    For a missing code, the result's remedies are limited to the features of `problem`.
    """
    for other in list_problems(dataset):
        is_same_remedy = problem.kind == "missing_code" or other.remedy_label == problem.remedy_label
        if other.is_serious and (other.kind, other.code) == (problem.kind, problem.code) and is_same_remedy:
            features = {remedy.feature for remedy in problem.remedies}
            if remedies := tuple(remedy for remedy in other.remedies if remedy.feature in features):
                return replace(other, remedies=remedies)
    return None
