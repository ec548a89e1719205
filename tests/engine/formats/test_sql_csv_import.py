"""After a CSV import with type inference, the SQL returns the dashboard's bins or fails with the cause."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest

from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.dataset import bind
from ebm_engine.formats.exports.sql.query import build_select_statement
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term
from tests.support.databases import query_file_in_duckdb

NUMBER_AXIS = ContinuousAxis("x", np.array([10.0, 900, 2000]))
# The PostgreSQL runner asserts that psql succeeds.
DATABASE_ERRORS = (sqlite3.Error, duckdb.Error, AssertionError)


def bind_values(axis, values, **binding_options):
    """Bind `values` to a model whose prediction is the bin index."""
    feature = Feature("x", "continuous" if isinstance(axis, ContinuousAxis) else "nominal")
    term = Term((axis,), np.arange(axis.size, dtype=float)[:, np.newaxis])
    model = Model((feature,), (term,), np.zeros(1), "identity")
    frame = pd.DataFrame({"x": values, "id": range(len(values))})
    return bind(model, frame, Binding(columns={"x": "x"}, **binding_options))


def build_query(dataset, uses_dataset=True):
    return build_select_statement(dataset.model, "cases", ["id"], dataset if uses_dataset else None)


def assert_bins_match_dashboard(result, dataset):
    expected = dataset.rows.get_bins(dataset.model.terms[0].axes[0]).tolist()
    assert result.sort_values("id")["prediction"].tolist() == expected


def write_csv(dataset, directory):
    path = directory / "cases.csv"
    dataset.frame.to_csv(path, sep=";", index=False)
    return path


CONVERTIBLE_LABELS = [
    ["no", "yes"],
    ["No", "YES"],
    ["F", "T"],
    ["F", "M"],
    ["yes", "no", "1"],
    ["08:00", "9:30", "20:00:15.50"],
    ["2020/1/5", "2021/12/3"],
    ["2020-01-05T08:00", "2020-01-06T00:00"],
]


@pytest.mark.parametrize("uses_dataset", [False, True])
@pytest.mark.parametrize("labels", CONVERTIBLE_LABELS, ids=str)
def test_sql_matches_type_converted_categories_in_duckdb(tmp_path, labels, uses_dataset):
    values = [label for label in labels if label not in ("M", "1")]
    dataset = bind_values(CategoricalAxis.from_labels("x", labels), [*values, None])
    path = write_csv(dataset, tmp_path)
    assert query_file_in_duckdb("SELECT typeof(x) FROM cases", path).iloc[0, 0] != "VARCHAR"
    assert_bins_match_dashboard(query_file_in_duckdb(build_query(dataset, uses_dataset), path), dataset)


def test_sql_skips_type_conversion_matching_for_text_column(run_query):
    labels = ["no", "yes", "T", "08:00", "05/01/2020"]
    dataset = bind_values(
        CategoricalAxis.from_labels("x", labels), [*labels, "true", "08:00:00", "2020-01-05"]
    )
    assert_bins_match_dashboard(run_query(build_query(dataset), dataset.frame), dataset)


@pytest.mark.parametrize(
    ("column_type", "labels"), [("BOOLEAN", ["no", "yes"]), ("TIME", ["8:00"]), ("DATE", ["2020/1/5"])]
)
def test_sql_matches_type_converted_categories_in_postgresql(in_postgresql, column_type, labels):
    dataset = bind_values(CategoricalAxis.from_labels("x", labels), labels)
    conversion = f"ALTER TABLE cases ALTER x TYPE {column_type} USING CAST(x AS {column_type});"
    assert_bins_match_dashboard(in_postgresql(conversion + build_query(dataset), dataset.frame), dataset)


@pytest.mark.parametrize(
    ("axis", "values", "cause"),
    [
        (CategoricalAxis.from_labels("x", ["yes", "T"]), ["yes", "T"], "several categories"),
        (CategoricalAxis.from_labels("x", ["1.1", "1.10"]), ["1.1", "1.10"], "several categories"),
        (CategoricalAxis.from_labels("x", ["05/01/2020", "01/05/2020"]), ["05/01/2020"], "date order"),
        (NUMBER_AXIS, ["2.174", "0"], "thousands separator"),
        (NUMBER_AXIS, ["1.000", "3.000"], "thousands separator"),
    ],
)
def test_sql_requires_text_import_when_conversion_is_lossy(tmp_path, axis, values, cause):
    dataset = bind_values(axis, values, decimal_separators={"x": ","} if axis is NUMBER_AXIS else {})
    query, path = build_query(dataset), write_csv(dataset, tmp_path)
    with pytest.raises(duckdb.Error, match=f'"x" was not imported as text.*{cause}'):
        query_file_in_duckdb(query, path)
    assert_bins_match_dashboard(query_file_in_duckdb(query, path, ", all_varchar = true"), dataset)


def test_sql_detects_misparsed_thousands_separator(run_query):
    dataset = bind_values(NUMBER_AXIS, ["2.174", "594"], decimal_separators={"x": ","})
    query = build_query(dataset)
    assert_bins_match_dashboard(run_query(query, dataset.frame), dataset)
    assert_bins_match_dashboard(run_query(query, dataset.frame.assign(x=[2174, 594])), dataset)
    with pytest.raises(DATABASE_ERRORS, match=r"value 2\.174 may have had its thousands separator"):
        run_query(query, dataset.frame.assign(x=[2.174, 594]))
