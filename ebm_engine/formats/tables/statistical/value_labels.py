"""The choice between the codes and the value labels of an SPSS, Stata or SAS column."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ebm_engine.evaluation.datasets.binding import list_known_labels
from ebm_engine.formatting import format_list
from ebm_engine.model import Model
from ebm_engine.model.columns import format_label
from ebm_engine.model.text_values.normalization import build_category_matcher
from ebm_engine.parsing.headers import build_header_matcher

type ValueLabels = Mapping[float | str, str]


def _count_matches(texts: Iterable[str], categories: Collection[str]) -> int:
    match_category = build_category_matcher(categories)
    return sum(match_category(text) is not None for text in texts)


def _should_use_labels(
    labels: Mapping[str, str], candidates: Sequence[Collection[str] | None]
) -> bool | None:
    """Return True if the model's categories match the labels, False if they match the codes, and otherwise None.

    `labels` maps the column's codes to their labels. `candidates` has the categories of each feature or target that
    the column can supply, and None for a continuous one.
    """
    category_sets = [categories for categories in candidates if categories is not None]
    if len(candidates) > 1:
        # Codes such as 1 and 2 match many features in part, so only a complete match is evidence.
        category_sets = [
            category_set
            for category_set in category_sets
            if len(labels)
            in (_count_matches(labels.values(), category_set), _count_matches(labels, category_set))
        ]
    label_count = max(
        (_count_matches(labels.values(), category_set) for category_set in category_sets), default=0
    )
    code_count = max((_count_matches(labels, category_set) for category_set in category_sets), default=0)
    if label_count or code_count:
        return label_count >= code_count
    return False if None in candidates else None


def _find_candidate_categories(model: Model, names: Sequence[str]) -> dict[str, list[Collection[str] | None]]:
    """Return, for each column in `names`, the categories of every feature or target that the column may supply.

    A column whose name matches a feature or the target of `model` has only that candidate. For any other column, the
    candidates are all features and the target that match no column. A continuous candidate is None.
    """
    inputs: dict[str, Collection[str] | None] = {
        feature.name: None if feature.kind == "continuous" else list_known_labels(model, feature.name)
        for feature in model.features
    }
    inputs[model.target_name or ""] = model.class_names or None
    match_header = build_header_matcher(names)
    matched = {match_header(name): categories for name, categories in inputs.items()}
    unmatched = [categories for name, categories in inputs.items() if match_header(name) is None]
    return {name: [matched[name]] if name in matched else unmatched for name in names}


def apply_value_labels(
    table: pa.Table, value_labels: Mapping[str, ValueLabels], model: Model | None
) -> tuple[pa.Table, list[str], dict[int, dict[float, str]]]:
    """Replace codes by their `value_labels` in each column of `table` whose labels match the categories of `model`.

    If `model` is None or gives no evidence, the labels are applied to string columns, and to numeric columns in which
    every code has a label.

    Return `(table, notices, applied_labels)`. `applied_labels` maps the index of each converted numeric column to its
    labels by code, as in `TableSource.value_labels`.
    """
    candidates, notices = _find_candidate_categories(model, table.column_names) if model else {}, []
    applied_labels = {}
    for index, name in enumerate(table.column_names):
        if name not in value_labels:
            continue
        column, declared_labels = (
            table.column(index),
            {format_label(code): text for code, text in value_labels[name].items()},
        )
        codes = pc.unique(column).drop_null().sort()
        labels = {code: declared_labels.get(code) or code for code in map(format_label, codes.to_pylist())}
        label_descriptions = [f"{code} = {text}" for code, text in labels.items() if code in declared_labels]
        if not label_descriptions:
            continue
        use_labels = _should_use_labels(labels, candidates.get(name, []))
        if use_labels is None:
            use_labels = len(label_descriptions) == len(labels) or column.type == pa.string()
            if not use_labels and model is None:
                notices.append(
                    f"'{name}' is read as numbers, because only some of its values have labels: "
                    f"{format_list(label_descriptions)}."
                )
        if use_labels:
            encoded = pa.array(labels.values(), pa.string()).dictionary_encode()
            table = table.set_column(index, name, encoded.take(pc.index_in(column, codes)))
            if column.type != pa.string():
                applied_labels[index] = {float(code): text for code, text in labels.items()}
    return table, notices, applied_labels
