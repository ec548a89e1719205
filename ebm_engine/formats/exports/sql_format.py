"""The SQL export: one query that scores a table."""

from collections.abc import Iterable, Sequence

import pandas as pd
from msgspec import Struct

from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.dataset_options import DatasetOptions, build_scoring_binding
from ebm_engine.evaluation.datasets.mapping_file import MappingFile
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.exports.export_format import ExportFormat
from ebm_engine.formats.exports.offset_source import resolve_offset_source
from ebm_engine.formats.exports.sql.query import build_select_statement
from ebm_engine.formats.exports.threshold_flag import ThresholdFlag
from ebm_engine.model import Model


class SqlOptions(Struct, frozen=True):
    table: str
    keep: Sequence[str]
    data: Dataset | None
    flag: ThresholdFlag | None
    exposure: str | None
    offset: str | None
    per_unit: bool
    mapping_file: MappingFile | None


def _bind_mapping_file(model: Model, mapping_file: MappingFile) -> Binding:
    """Build the binding for a table that has the columns of `mapping_file`, and otherwise the features' names."""
    feature_names = [feature.name for feature in model.features if feature.name not in mapping_file.columns]
    header = pd.DataFrame(columns=list(dict.fromkeys([*feature_names, *mapping_file.column_names])))
    return build_scoring_binding(model, header, DatasetOptions(mapping_file=mapping_file))


def write_sql(document: Document, options: SqlOptions) -> Iterable[bytes]:
    model, dataset, mapping_file = document.model, options.data, options.mapping_file
    settings = mapping_file or (None if dataset is None else dataset.binding)
    offset_source = resolve_offset_source(model, options.exposure, options.offset, options.per_unit, settings)
    if offset_source is not None and dataset is not None:
        offset_source = offset_source.match_column(dataset.frame)
    binding = None if mapping_file is None else _bind_mapping_file(model, mapping_file)
    query = build_select_statement(
        model, options.table, options.keep, dataset, options.flag, offset_source, binding, options.per_unit
    )
    return [query.encode()]


SQL_FORMAT = ExportFormat(
    "sql",
    ".sql",
    SqlOptions,
    write_sql,
    title="A query (SQL)",
    description="One SELECT that scores a table in SQLite, DuckDB or PostgreSQL.",
)
